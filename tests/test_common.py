"""The contract that every public estimator keeps. New estimators join by being exported."""

import pickle
from importlib.util import find_spec

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn import config_context
from sklearn.base import clone, is_classifier
from sklearn.callback import FitCallback
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import estimator_checks as checks
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import ca_learn as ca
from tests.helpers import ESTIMATORS, assert_close, name_of, output, small, small_problem

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
TRANSFORMERS = [cls for cls in ESTIMATORS if hasattr(cls, "transform")]
ITERATIVE = [cls for cls in ESTIMATORS if "max_iter" in cls().get_params()]
WEIGHTED = [cls for cls in ESTIMATORS if has_fit_parameter(cls(), "sample_weight")]
# The checks fit one factor to two features, and eight clusters to fewer distinct rows.
degenerate_data = pytest.mark.filterwarnings(
    "ignore:.*do not identify", "ignore:Number of distinct clusters"
)
TIME_STEPS = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "rows are time steps",
)


def fitted(cls, **params):
    estimator = small(cls, **params)
    X, y = small_problem(estimator)
    return estimator.fit(X, y), X, y


@degenerate_data
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@every_estimator
def test_check_estimator(cls, monkeypatch):
    if find_spec("torch"):
        import torch

        # The checks take a build for CUDA to mean that there is a GPU to put their data on.
        has_gpu = torch.cuda.is_available()
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: has_gpu)
    results = checks.check_estimator(
        cls(), on_fail=None, expected_failed_checks=TIME_STEPS if cls is ca.KalmanFilter else None
    )
    assert len(results) > 30
    assert not [
        f"{r['check_name']}: {r['exception']!r}" for r in results if r["status"] == "failed"
    ]


@degenerate_data
@every_estimator
def test_feature_names_in(cls):
    checks.check_dataframe_column_names_consistency(cls.__name__, cls())


@degenerate_data
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
@pytest.mark.parametrize("cls", TRANSFORMERS, ids=name_of)
@pytest.mark.parametrize(
    "check",
    [
        checks.check_get_feature_names_out_error,
        checks.check_transformer_get_feature_names_out,
        checks.check_transformer_get_feature_names_out_pandas,
        checks.check_set_output_transform,
        checks.check_set_output_transform_pandas,
        checks.check_global_output_transform_pandas,
        checks.check_set_output_transform_polars,
        checks.check_global_set_output_transform_polars,
    ],
    ids=name_of,
)
def test_feature_names_out_and_set_output(cls, check):
    # Under the bare name "CCA", some of these expect both views from transform.
    check(f"ca_learn.{cls.__name__}", cls())


@every_estimator
def test_grid_search_in_a_pipeline(cls):
    estimator = small(cls)
    X, y = small_problem(estimator)
    steps = [MinMaxScaler(clip=True), estimator]
    if hasattr(estimator, "transform"):
        steps.append(Ridge())
    pipeline = make_pipeline(*steps)
    size = next((p for p in ("n_clusters", "n_components") if p in estimator.get_params()), None)
    grid = {f"{pipeline.steps[1][0]}__{size}": [1, 2]} if size else {}
    scoring = None if hasattr(pipeline, "score") else "adjusted_rand_score"
    search = GridSearchCV(pipeline, grid, cv=2, scoring=scoring, error_score="raise").fit(X, y)
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


@pytest.mark.parametrize("cls", TRANSFORMERS, ids=name_of)
def test_fit_transform_is_fit_then_transform(cls):
    estimator, X, y = fitted(cls)
    assert_close(clone(estimator).fit_transform(X, y), estimator.transform(X), 1e-7)


@pytest.mark.parametrize(
    "cls", [c for c in ESTIMATORS if c.__name__ != "KalmanFilter"], ids=name_of
)
def test_each_row_is_treated_alone(cls):
    estimator, X, _ = fitted(cls)
    rows = X[:5] * 1.01
    assert_close(
        output(estimator, np.vstack([rows, 1e6 * X[5:6]]))[:5], output(estimator, rows), 1e-7
    )
    assert_close(output(estimator, rows[:1]), output(estimator, rows)[:1], 1e-7)


@every_estimator
def test_fitted_state_is_plain_and_survives_storage(cls, tmp_path):
    estimator, X, _ = fitted(cls)
    joblib.dump(estimator, tmp_path / "model")
    trusted = [f"{cls.__module__}.{cls.__name__}", "scipy.sparse._csr.csr_array"]  # and no other
    for twin in (
        pickle.loads(pickle.dumps(estimator)),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        skops.io.loads(skops.io.dumps(estimator), trusted=trusted),
    ):
        assert_close(output(twin, X), output(estimator, X), 1e-12)


@every_estimator
def test_frames_lists_and_nullable_columns_give_the_array_result(cls):
    estimator = small(cls)
    X, y = small_problem(estimator)
    X, names = np.round(10 * X), list("abcdefg")
    expected = output(clone(estimator).fit(X, y), X)
    for table in (
        X.tolist(),
        pd.DataFrame(X, columns=names).astype({"a": "Int64", "b": "Float64", "c": "int16"}),
        pd.DataFrame(X, columns=names, dtype=object),
        pl.DataFrame(X, schema=names).cast({"a": pl.Int32}),
        np.ma.masked_array(X),
    ):
        assert_close(output(clone(estimator).fit(table, y), table), expected, 1e-6)


@pytest.mark.parametrize("cls", [c for c in ESTIMATORS if is_classifier(c())], ids=name_of)
@pytest.mark.parametrize("holder", [list, pd.Series, pl.Series, pd.Categorical], ids=name_of)
def test_text_labels(cls, holder):
    estimator, X, y = fitted(cls)
    names = np.array(["ant", "bee", "cat"])
    with_text = clone(estimator).fit(X, holder(names[y].tolist()))
    assert list(with_text.predict(X)) == list(names[estimator.predict(X)])


@pytest.mark.parametrize("cls", WEIGHTED, ids=name_of)
def test_weights_are_repeats_and_shares_work(cls):
    estimator, X, y = fitted(cls)
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = clone(estimator).fit(X.repeat(counts, axis=0), y.repeat(counts, axis=0))
    weighted = clone(estimator).fit(X, y, sample_weight=counts)
    assert_close(output(weighted, X), output(repeated, X), 1e-6)
    if cls.__name__ != "LinearSVM":  # whose weights multiply C
        shares = clone(estimator).fit(X, y, sample_weight=np.full(len(X), 1 / len(X)))
        assert_close(output(shares, X), output(estimator, X), 1e-6)


@pytest.mark.parametrize("cls", WEIGHTED, ids=name_of)
def test_weights_are_routed(cls):
    estimator, X, y = fitted(cls)
    weights = np.random.default_rng(0).uniform(0.1, 3, len(X))
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(clone(estimator).set_fit_request(sample_weight=True))
        routed.fit(X, y, sample_weight=weights)
    assert_close(output(routed[-1], X), output(estimator.fit(X, y, sample_weight=weights), X))


@pytest.mark.parametrize(
    "cls", [c for c in ESTIMATORS if "random_state" in c().get_params()], ids=name_of
)
@pytest.mark.parametrize("make", [int, np.random.RandomState, np.random.default_rng], ids=name_of)
def test_every_kind_of_seed_repeats(cls, make):
    (first, X, _), (second, _, _) = (fitted(cls, random_state=make(3)) for _ in range(2))
    assert_close(output(first, X), output(second, X), 1e-12)


def iterating(cls, **params):
    """An instance and data on which it takes several iterations."""
    estimator = small(cls, **params)
    X, y = small_problem(estimator)
    X = X + np.random.default_rng(0).exponential(6, X.shape)
    if get_tags(estimator).input_tags.allow_nan:
        X[np.arange(60), np.arange(60) % 7] = np.nan
    if cls.__name__ == "ReducedRankRegression":
        estimator.set_params(solver="als")
    if "init" in estimator.get_params() and "n_clusters" in estimator.get_params():
        estimator.set_params(init="random", n_init=1)
    return estimator, X, y


class Recorder(FitCallback):
    def __init__(self):
        self.iterations = 0

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        self.iterations += context.task_name == "iteration"


class Stopper(Recorder):
    def on_fit_task_end(self, estimator, context, *, X, y, fitted_estimator):
        super().on_fit_task_end(estimator, context)
        if context.task_name == "iteration":
            self.score = fitted_estimator.score(X, y)
        return self.iterations == 3


@pytest.mark.parametrize("cls", ITERATIVE, ids=name_of)
def test_iterations_are_reported(cls, capsys):
    estimator, X, y = iterating(cls)
    recorder = Recorder()
    estimator.set_callbacks(recorder).fit(X, y)
    assert recorder.iterations >= estimator.n_iter_ == len(estimator.loss_curve_) > 1
    assert capsys.readouterr() == ("", "")
    estimator.set_callbacks().set_params(verbose=True).fit(X, y)
    assert f"iteration {estimator.n_iter_}," in capsys.readouterr().out


@pytest.mark.parametrize("cls", ITERATIVE, ids=name_of)
def test_stopping_short_warns(cls):
    estimator, X, y = iterating(cls, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert estimator.fit(X, y).n_iter_ == 1


def test_a_callback_can_stop_a_fit_and_score_it_on_the_way():
    estimator, X, y = iterating(next(c for c in ESTIMATORS if c.__name__ == "LinearSVM"))
    estimator.set_callbacks(stopper := Stopper()).fit(X, y)
    assert estimator.n_iter_ == 3
    assert stopper.score == estimator.score(X, y)

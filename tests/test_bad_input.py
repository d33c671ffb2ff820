"""Bad input is refused in words that name the cause, and a fitted estimator stays as it was."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from ca_learn import CCA, OCA, PCA, PLS, PPCA, KMeans, LinearDiscriminantAnalysis
from tests.helpers import ESTIMATORS, name_of, output, small, small_problem


@pytest.fixture(params=ESTIMATORS, ids=name_of)
def case(request):
    estimator = small(request.param)
    X, y = small_problem(estimator)
    return estimator.fit(X, y), X, y


def assert_refused(estimator, match, *arguments, **keywords):
    before = pickle.dumps(estimator)
    with pytest.raises((ValueError, TypeError), match=match):
        estimator.fit(*arguments, **keywords)
    assert pickle.dumps(estimator) == before


def spoiled(X, value):
    X = X.astype(object if isinstance(value, str) else float)
    X[3, 2] = value
    return X


def test_bad_data(case):
    estimator, X, y = case
    assert_refused(estimator, "infinity", spoiled(X, np.inf), y)
    assert_refused(estimator, "numbers only.*Encode", spoiled(X, "tall"), y)
    assert_refused(
        estimator,
        "numbers only",
        pd.DataFrame(X).assign(when=pd.Timestamp(0)).rename(columns=str),
        y,
    )
    assert_refused(estimator, "0 sample", X[:0], y[:0])
    assert_refused(estimator, "0 feature", X[:, :0], y)
    assert_refused(estimator, "Reshape your data", X[:, 0], y)
    assert_refused(estimator, "too large.*Rescale", X * 1e160, y)
    assert_refused(estimator, "too small.*Rescale", X * 1e-170, y)
    if not get_tags(estimator).input_tags.allow_nan:
        assert_refused(estimator, "NaN.*estimators that can: .*PPCA", spoiled(X, np.nan), y)


def test_bad_targets_and_weights(case):
    estimator, X, y = case
    if get_tags(estimator).target_tags.required:
        assert_refused(estimator, "requires y", X, None)
        assert_refused(estimator, "inconsistent numbers of samples", X, y[1:])
    if is_classifier(estimator):
        assert_refused(estimator, "one class", X, 0 * y)
        assert_refused(estimator, "missing labels", X, [None, *map(str, y[1:])])
    if has_fit_parameter(estimator, "sample_weight"):
        for bad in (-1, np.nan, np.inf):
            assert_refused(
                estimator, "sample_weight", X, y, sample_weight=[bad] + [1] * (len(X) - 1)
            )
    with pytest.raises(ValueError, match=r"has 6 features.*expecting 7"):
        output(estimator, X[:, 1:])


def test_every_parameter_is_checked(case):
    estimator, X, y = case
    for name, good in estimator.get_params().items():
        bad_values = ["no such option", np.nan] + [True] * (type(good) in (int, float))
        for bad in bad_values:
            assert_refused(estimator.set_params(**{name: bad}), name, X, y)
        estimator.set_params(**{name: good})


def test_too_many_components(case):
    estimator, X, y = case
    sizes = [p for p in ("n_clusters", "n_components") if p in estimator.get_params()]
    if type(estimator).__name__ in ("NMF", "SparseCoding"):  # these may be overcomplete
        assert estimator.set_params(n_components=9).fit_transform(X[:20]).shape == (20, 9)
    elif sizes:
        assert_refused(estimator.set_params(**{sizes[0]: 500}), f"{sizes[0]}.*[Ff]ewer", X, y)
    else:
        assert type(estimator).__name__ in ("LinearSVM", "Tucker", "TensorFaces")


@pytest.mark.parametrize("shape", [(3000, 24), (30, 2400)], ids=str)
@pytest.mark.parametrize(
    "cls", [PCA, PPCA, LinearDiscriminantAnalysis, OCA, CCA, PLS, KMeans], ids=name_of
)
def test_large_input_is_checked_as_well_by_its_result(cls, shape):
    estimator = small(cls)
    X, y = small_problem(estimator, *shape)
    X[:, 2] = 0  # a column without weight, and a row without any, must not hide a bad value
    without_row = np.arange(len(X)) != 3
    estimator.fit(X, y)
    bad_values = {np.inf: "infinity", 1e170: "too large"}
    if get_tags(estimator).input_tags.allow_nan:
        assert np.isfinite(estimator.transform(spoiled(X, np.nan))).all()
    else:
        bad_values[np.nan] = "NaN"
    for value, match in bad_values.items():
        assert_refused(estimator, match, spoiled(X, value), y)
        assert_refused(estimator, match, spoiled(X, value), y, sample_weight=without_row)
    for value in set(bad_values) - {1e170}:
        for method in "transform", "predict", "score", "partial_fit":
            arguments = (y,) * (method in ("score", "partial_fit"))
            if hasattr(estimator, method):
                with pytest.raises(ValueError, match=bad_values[value]):
                    getattr(estimator, method)(spoiled(X, value), *arguments)
    assert_refused(estimator, "too small", X * 1e-170, y)

"""The contract that every public estimator keeps. New estimators join by being exported."""

import pytest
from sklearn.utils import estimator_checks as checks
from sklearn.utils.validation import has_fit_parameter

from tests.helpers import ESTIMATORS, name_of, small, small_problem

every_estimator = pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
TRANSFORMERS = [cls for cls in ESTIMATORS if hasattr(cls, "transform")]
ITERATIVE = [cls for cls in ESTIMATORS if "max_iter" in cls().get_params()]
WEIGHTED = [cls for cls in ESTIMATORS if has_fit_parameter(cls(), "sample_weight")]
# The checks fit one factor to two features, and eight clusters to fewer distinct rows.
degenerate_data = pytest.mark.filterwarnings(
    "ignore:.*do not identify", "ignore:Number of distinct clusters"
)


def fitted(cls, **params):
    estimator = small(cls, **params)
    X, y = small_problem(estimator)
    return estimator.fit(X, y), X, y


@degenerate_data
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@every_estimator
def test_check_estimator(cls):
    results = checks.check_estimator(
        cls(), on_fail=None, expected_failed_checks=getattr(cls, "_checks_that_cannot_hold", None)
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

"""Small data sets with a planted truth, and comparisons that the tests share."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import get_tags

import ca_learn

ESTIMATORS = [
    cls
    for cls in (getattr(ca_learn, name) for name in ca_learn.__all__)
    if isinstance(cls, type) and issubclass(cls, BaseEstimator)
]


def taking(kind):
    return [cls for cls in ESTIMATORS if kind in cls._takes]


def name_of(thing):
    return getattr(thing, "__name__", None) or "".join(str(thing).split())


def low_rank(n, d, rank, noise=0.1, seed=0):
    """Factors of decreasing strength, plus white noise."""
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(n, rank)) * np.linspace(3, 1, rank)
    return scores @ rng.normal(size=(rank, d)) + noise * rng.normal(size=(n, d))


def blobs(n, d, k, separation=8.0, seed=0):
    """Unit-variance clusters of unequal size, and their labels."""
    rng = np.random.default_rng(seed)
    centres = np.linalg.qr(rng.normal(size=(d, d if d < 200 else k)))[0].T[:k]
    centres *= separation * np.linspace(1, 1.5, k)[:, None]
    y = rng.permutation(
        np.r_[
            np.arange(k),
            np.arange(k),
            rng.choice(k, n - 2 * k, p=np.arange(k, 2 * k) / sum(range(k, 2 * k))),
        ]
    )
    return centres[y] + rng.normal(size=(n, d)), y


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def small_problem(estimator, n=90, d=7, seed=0):
    """X and a y that suit any estimator, as its tags say."""
    X, y = blobs(n, d, 3, seed=seed)
    tags = get_tags(estimator)
    if tags.target_tags.multi_output and not is_classifier(estimator):
        y = X[:, :3] @ np.triu(np.ones((3, 3))) + np.random.default_rng(seed).normal(
            size=(n, 3)
        ) * [1, 2, 4]
    return (X - X.min() + 0.1 if tags.input_tags.positive_only else X), y


def small(cls, **params):
    """An instance that asks for what `small_problem` holds."""
    estimator = cls()
    wanted = {"n_components": 2, "n_clusters": 3, "random_state": 0}
    if cls.__name__ == "SpectralClustering":
        del wanted["n_components"]
    known = estimator.get_params()
    return estimator.set_params(**{k: v for k, v in wanted.items() if k in known} | params)


def output(estimator, X):
    """The richest result that an estimator gives for each row."""
    for method in ("transform", "decision_function", "predict"):
        if hasattr(estimator, method):
            return getattr(estimator, method)(X)
    raise AssertionError(f"{estimator} maps no new rows")


def assert_close(actual, expected, tol=1e-9):
    """Within `tol` of the largest expected entry."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(
        actual, expected, rtol=0, atol=tol * np.abs(expected).max(), equal_nan=False
    )


def assert_columns_match(actual, expected, tol=1e-9):
    """Column by column, up to sign."""
    for a, e in zip(np.asarray(actual).T, np.asarray(expected).T, strict=True):
        assert_close(a * np.sign(a @ e), e, tol)


def assert_same_span(A, B, tol=1e-7):
    assert subspace_angles(A, B).max() < tol


def assert_never_rises(losses, slack=1e-10):
    assert np.all(np.diff(losses) <= slack * np.abs(losses).max())


def correlation(a, b):
    return np.corrcoef(a, b)[0, 1]


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def reference(case):
    """The input and R's answers for a case, with lists of numbers as arrays."""

    def arrays(value):
        if isinstance(value, dict):
            return {key: arrays(item) for key, item in value.items()}
        return np.array(value, float) if isinstance(value, list) else value

    content = json.loads((Path(__file__).parent / "data" / "r" / f"{case}.json").read_text())
    return arrays(content["input"]), arrays(content["expected"])

"""Each estimator's result must not change under the changes that its model ignores.

An estimator joins by a line in `MODELS`. Results are compared up to one overall factor,
since they may carry the data's units.
"""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import ca_learn as ca
from tests.helpers import ESTIMATORS, assert_close, name_of, output, small_problem

SHIFT, UNITS, COLUMN_UNITS = "shift", "units", "column units"
ORDER, ROWS_TWICE = "row order", "duplicated rows"
CONSTANT, COLUMNS_TWICE = "constant columns", "duplicated columns"
EUCLIDEAN = {SHIFT, UNITS, ORDER, ROWS_TWICE, CONSTANT, COLUMNS_TWICE}
AFFINE = EUCLIDEAN | {COLUMN_UNITS}

SMALL, WIDE = (90, 7), (30, 80)
BLOCKS = (9000, 32)  # several blocks, threads, and the compiled loops
KRYLOV = (700, 600)


class Model(NamedTuple):
    estimator: object
    invariances: set
    shapes: tuple = (SMALL, WIDE, BLOCKS)
    tol: float = 1e-6


MODELS = [
    Model(ca.PCA(2), EUCLIDEAN, (SMALL, WIDE, BLOCKS, KRYLOV)),
    Model(ca.PCA(2, svd_solver="arpack"), EUCLIDEAN, (KRYLOV,)),
    Model(ca.PCA(2, svd_solver="full"), EUCLIDEAN, (SMALL,)),
    Model(ca.PCA(2, scale=True, whiten=True), AFFINE),
    Model(ca.PPCA(2), {SHIFT, UNITS, ORDER, ROWS_TWICE}),
    Model(ca.FactorAnalysis(2, tol=1e-12), AFFINE - {COLUMNS_TWICE}, tol=1e-4),
    Model(ca.FastICA(2, tol=1e-12, random_state=0), EUCLIDEAN, tol=1e-4),
    Model(ca.NMF(3, tol=1e-6), {UNITS, ORDER}, tol=2e-2),
    Model(ca.NMF(3, beta_loss="kullback-leibler"), {UNITS, ORDER}, (SMALL,), tol=2e-2),
    Model(ca.KMeans(3, random_state=0), EUCLIDEAN, (SMALL, WIDE, BLOCKS, KRYLOV)),
    Model(ca.SpectralClustering(3, n_neighbors=6, random_state=0), EUCLIDEAN, (SMALL, (1200, 20))),
    Model(ca.ClassicalMDS(), EUCLIDEAN),
    Model(ca.ClassicalMDS(metric="cityblock"), EUCLIDEAN, (SMALL, WIDE, (700, 7))),
    Model(ca.LinearDiscriminantAnalysis(), AFFINE, (SMALL, BLOCKS)),
    Model(ca.LinearDiscriminantAnalysis(), AFFINE - {ROWS_TWICE, COLUMNS_TWICE}, (WIDE,)),
    Model(ca.LinearSVM(0.1, tol=1e-9), {SHIFT, ORDER, CONSTANT}, tol=1e-3),
    Model(ca.OCA(), AFFINE - {COLUMNS_TWICE}, (SMALL, BLOCKS)),
    Model(ca.OCA(noise="within"), AFFINE - {ROWS_TWICE, COLUMNS_TWICE}),
    Model(ca.OCA(noise="differences"), {SHIFT, UNITS, COLUMN_UNITS, CONSTANT}),
    Model(ca.CCA(2), AFFINE, (SMALL, BLOCKS)),
    Model(ca.CCA(2), AFFINE - {ROWS_TWICE, COLUMNS_TWICE}, (WIDE,)),
    Model(ca.KernelPCA(2), EUCLIDEAN),
    Model(ca.KernelPCA(2, kernel="rbf", gamma="median"), EUCLIDEAN, (SMALL, WIDE)),
    Model(ca.KernelPCA(2, kernel="rbf", gamma="median"), {SHIFT, UNITS, ORDER}, ((700, 7),)),
    Model(
        ca.KernelPCA(2, kernel="rbf", gamma="median", n_landmarks=40, random_state=0),
        {UNITS, ORDER},
        (SMALL, BLOCKS),
        1e-5,
    ),
    Model(ca.ReducedRankRegression(), AFFINE, (SMALL, BLOCKS)),
    Model(
        ca.ReducedRankRegression(alpha=0.1, kernel="rbf"), EUCLIDEAN - {ROWS_TWICE}, (SMALL, WIDE)
    ),
    Model(ca.KernelLDA(), EUCLIDEAN - {ROWS_TWICE}, (SMALL, WIDE)),
    Model(ca.KernelLDA(n_landmarks=40, random_state=0), {UNITS, ORDER}, (BLOCKS,)),
    Model(ca.KernelCCA(), EUCLIDEAN, (SMALL, WIDE), 1e-5),
    Model(ca.KernelKMeans(3, random_state=0), EUCLIDEAN, (SMALL, WIDE, (700, 7))),
    Model(ca.PLS(), AFFINE),
    Model(ca.PLS(method="svd", scale=False), EUCLIDEAN, (SMALL, WIDE)),
    Model(ca.LaplacianEigenmaps(n_neighbors=40), EUCLIDEAN, (SMALL, WIDE), 1e-5),
    Model(ca.LPP(n_neighbors=40), EUCLIDEAN, (SMALL, WIDE), 1e-5),
    Model(ca.MDS(eps=1e-12), EUCLIDEAN, (SMALL,), 1e-3),
    Model(ca.ProbabilisticCCA(), AFFINE, (SMALL, BLOCKS)),
    Model(ca.ProbabilisticCCA(), AFFINE - {ROWS_TWICE, COLUMNS_TWICE}, (WIDE,)),
    Model(ca.MixturePPCA(3, 1, random_state=0), {SHIFT, UNITS, ORDER, ROWS_TWICE}, (SMALL, BLOCKS)),
    Model(ca.ExponentialFamilyPCA(), EUCLIDEAN, (SMALL, WIDE)),
    Model(ca.KalmanFilter(1, tol=1e-9), {SHIFT, UNITS}, ((200, 3),), 2e-2),
    Model(ca.TensorFaces(), EUCLIDEAN, (SMALL, WIDE)),
    Model(ca.SparsePCA(2), {SHIFT, ORDER, CONSTANT}, tol=1e-3),
    Model(
        ca.SparseCoding(3, tol=1e-9, random_state=0),
        {UNITS, ORDER, ROWS_TWICE},
        (SMALL, WIDE),
        1e-3,
    ),
    Model(ca.RobustPCA(2), {UNITS, ORDER}, (SMALL, WIDE), 1e-2),
    Model(ca.Tucker((2, None)), {UNITS, ROWS_TWICE, COLUMNS_TWICE}),
    Model(ca.Tucker((None, 2)), {UNITS, ORDER, ROWS_TWICE}),
]


def changed(X, y, change, amount, rng):
    """The new X and y, and where the old rows went. `amount` runs from -1 to 1."""
    n, d = X.shape
    rows, single = np.arange(n), X.dtype == np.float32
    if change == SHIFT:
        X = X + (rng.choice([-1, 1], d) * (1e4 if single else 1e8) ** abs(amount)).astype(X.dtype)
    elif change == UNITS:
        X = X * X.dtype.type(1e12**amount)
    elif change == COLUMN_UNITS:
        X = X * (1e6 ** (amount * rng.permutation(np.linspace(-1, 1, d)))).astype(X.dtype)
    elif change == ORDER:
        order = rng.permutation(n)
        X, y, rows = X[order], y[order], np.argsort(order)
    elif change == ROWS_TWICE:
        X, y = np.vstack([X, X]), np.concatenate([y, y])
    elif change == CONSTANT:
        X = np.hstack([X, np.full((n, 2), [0, 0.1 * 1e6**amount], X.dtype)])
    else:
        X = np.hstack([X, X])
    return X, y, rows


def assert_same_result(estimator, new, old, tol):
    if hasattr(estimator, "labels_") and old.ndim == 1:
        assert adjusted_rand_score(new, old) == 1
        return
    if hasattr(estimator, "labels_"):  # distances to clusters, in no particular order
        new, old = np.sort(new), np.sort(old)
    new, old = new.astype(float), old.astype(float)
    assert_close(new / np.linalg.norm(new), old / np.linalg.norm(old), tol)


def result(estimator, X, y):
    fitted = clone(estimator).fit(X, y)
    return fitted, output(fitted, X)


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def test_every_estimator_has_declared_its_invariances():
    assert {type(model.estimator) for model in MODELS} == set(ESTIMATORS)


CASES = [
    pytest.param(model, shape, id=f"{name_of(model.estimator)}-{shape[0]}x{shape[1]}")
    for model in MODELS
    for shape in model.shapes
]


@pytest.mark.parametrize("dtype", [np.float64, np.float32], ids=name_of)
@pytest.mark.parametrize(("model", "shape"), CASES)
def test_invariances(model, shape, dtype):
    # Hypothesis begins with the first of each list, so the extremes are always tried.
    @seeded(3 if shape == SMALL else 1)
    @given(st.sampled_from([1.0, -1.0]) | st.floats(-1, 1), st.integers(0, 20))
    def check(amount, seed):
        X, y = small_problem(model.estimator, *shape, seed)
        X, rng = X.astype(dtype), np.random.default_rng(seed)
        old = result(model.estimator, X, y)[1]
        assert old.dtype == dtype or old.ndim == 1
        for change in sorted(model.invariances):
            for sign in (1, -1) if change == UNITS else (1,):
                new_X, new_y, rows = changed(X, y, change, sign * amount, rng)
                fitted, new = result(model.estimator, new_X, new_y)
                tol = (
                    model.tol
                    if dtype == np.float64
                    else max(model.tol, 1e-2 if change == SHIFT else 1e-3)
                )
                try:
                    assert_same_result(fitted, new[rows], old, tol)
                except AssertionError as error:
                    error.add_note(f"under {change}, amount {sign * amount}")
                    raise

    check()


@pytest.mark.parametrize(("model", "shape"), CASES)
def test_storage_does_not_matter(model, shape):
    X, y = small_problem(model.estimator, *shape)
    X = np.round((X - X.min()) / np.ptp(X) * 255)  # products of these overflow uint8
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    old = result(model.estimator, X, y)[1]
    for stored in X.astype(np.uint8), frozen, X.repeat(2, axis=1)[:, ::2]:
        before = stored.copy()
        assert_same_result(*result(model.estimator, stored, y), old, model.tol)
        assert np.array_equal(stored, before)


@pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
def test_booleans_are_zeros_and_ones(cls):
    estimator = next(model.estimator for model in MODELS if type(model.estimator) is cls)
    X, y = small_problem(estimator, 90, 12)
    X = np.median(X, axis=0) < X
    assert_close(result(estimator, X, y)[1], result(estimator, X.astype(float), y)[1], 1e-12)

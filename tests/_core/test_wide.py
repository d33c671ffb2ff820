import numpy as np
import pytest

from ca_learn import PCA
from ca_learn._core.sample import describe
from tests.helpers import assert_close, assert_columns_match, low_rank, peak_bytes


@pytest.mark.parametrize("offset", [0, 1, 12, 1e6])
@pytest.mark.parametrize("extras", ["none", "weights", "classes", "second view"])
@pytest.mark.parametrize("holder", [np.ascontiguousarray, np.asfortranarray, np.float32])
def test_every_product_is_that_of_the_centred_rows(offset, extras, holder):
    rng, n = np.random.default_rng(0), 60
    X = holder(low_rank(n, 30_000, 3, noise=2) + offset)
    weights = rng.integers(0, 3, n).astype(float) if extras == "weights" else None
    labels = np.arange(n) % 3 if extras == "classes" else None
    Y = rng.normal(size=(n, 4)) if extras == "second view" else None
    rows = np.hstack([X.astype(float) - offset] + ([] if Y is None else [Y]))
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    rows -= shares @ rows if labels is None else rows.reshape(-1, 3, 30_000).mean(axis=0)[labels]
    factors = rng.uniform(0.5, 2, rows.shape[1])
    F = np.sqrt(shares)[:, None] * rows * factors
    left, right = rng.normal(size=(2, n)), rng.normal(size=(2, F.shape[1]))

    S = describe(X, weights, labels, Y).covariance.scaled(factors)
    assert_close(S.diagonal(), np.sum(F**2, axis=0), 1e-12)
    assert_close(S.row_products(), F @ F.T, 1e-12)
    assert_close(S.combine(left), left @ F, 1e-12)
    assert_close(S.along(right), right @ F.T, 1e-12)
    assert_close(S.rows, F, 1e-12)
    assert_close(S.columns(slice(None, 30_000)).combine(left), left @ F[:, :30_000], 1e-12)


@pytest.mark.parametrize("offset", [0, 1e4])
def test_wide_pca_is_the_svd_and_makes_no_copy(offset):
    X = low_rank(150, 60_000, 3) + offset
    X[:, 5] = 7
    pca = PCA(3, svd_solver="snapshot")
    assert peak_bytes(lambda: pca.fit(X)) < X.nbytes / 2
    assert_columns_match(pca.components_.T, np.linalg.svd(X - X.mean(axis=0), False)[2][:3].T)
    assert not pca.components_[:, 5].any()


@pytest.mark.parametrize(("dtype", "offset"), [(float, 0), (float, 1e8), ("f", 0), ("f", 2)])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_the_rounding_of_the_mean_is_no_component(dtype, offset, solver):
    X = (np.random.default_rng(0).normal(size=(200, 3000)) + offset).astype(dtype)
    assert np.count_nonzero(PCA(svd_solver=solver).fit(X).explained_variance_) == 199
    copies = np.repeat(X[:20], 10, axis=0)
    assert np.count_nonzero(PCA(25, svd_solver=solver).fit(copies).explained_variance_) == 19


@pytest.mark.parametrize("solver", ["snapshot", "full"])
@pytest.mark.parametrize(("dtype", "tol"), [(float, 1e-9), (np.float32, 1e-4)])
def test_uncentred_wide_pca_is_the_truncated_svd(solver, dtype, tol):
    X = (low_rank(30, 800, 3) + 1).astype(dtype)
    pca = PCA(3, center=False, svd_solver=solver).fit(X)
    assert_close(pca.singular_values_, np.linalg.svdvals(X.astype(float))[:3], tol)


@pytest.mark.parametrize("copies", [1, 10])
@pytest.mark.parametrize("decay", [1, 1.5, 3], ids=["one pass", "measured again", "in float64"])
def test_a_steep_spectrum_in_float32_keeps_its_small_variances(decay, copies):
    rng, n = np.random.default_rng(0), 300 // copies
    rows = rng.normal(size=(n, n)) / np.arange(1, n + 1) ** decay @ rng.normal(size=(n, 900))
    X = rows.repeat(copies, axis=0).astype(np.float32)
    model = PCA(12, svd_solver="snapshot").fit(X)
    _, singular, axes = np.linalg.svd(X - X.mean(axis=0, dtype=float), full_matrices=False)
    np.testing.assert_allclose(model.singular_values_, singular[:12], rtol=1e-5)
    assert_close(np.abs(model.components_ @ axes[:12].T), np.eye(12), 1e-4)

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg.lapack import dgejsv

from ca_learn import PCA
from ca_learn._core import covariance, sample
from tests.helpers import assert_close, low_rank

ROUTES = [
    ("covariance_eigh", (400, 40)),
    ("snapshot", (40, 400)),
    ("arpack", (900, 500)),
    ("arpack", (500, 900)),
]


def jacobi(X):
    """Jacobi's SVD keeps the digits of small singular values, whatever the columns' units."""
    centred, tall = X - X.mean(axis=0, dtype=float), len(X) >= X.shape[1]
    singular, left, right, *_ = dgejsv(centred if tall else centred.T, joba=2, jobp=0)
    return singular, (right if tall else left).T


def exact_noise(X, k):
    return np.mean(jacobi(X)[0][k:] ** 2) / (len(X) - 1)


def assert_matches_jacobi(model, X):
    (singular, axes), k = jacobi(X), model.n_components_
    axes, tol = axes[:k], 1e-8 if X.dtype == float else 5e-5
    np.testing.assert_allclose(model.singular_values_, singular[:k], rtol=tol)
    assert_close(np.abs(model.components_), np.abs(axes), tol)
    assert_close(np.dot(found := model.components_.astype(float), found.T), np.eye(k), tol / 100)


@pytest.mark.parametrize(("route", "shape"), ROUTES)
@pytest.mark.parametrize(
    ("dtype", "units"), [(float, [1e5, 1e4]), (float, [1e9, 1e4]), (np.float32, [1e5, 1e3])]
)
def test_columns_in_large_units_drown_nothing(route, shape, dtype, units):
    X = low_rank(*shape, 6)
    X[:, [3, 20]] *= units
    X[:, 7] = 2.0
    X = X.astype(dtype)
    assert_matches_jacobi(PCA(6, svd_solver=route).fit(X), X)


@pytest.mark.parametrize(("route", "shape"), [ROUTES[0], *ROUTES[2:]])
def test_they_need_no_slower_route(monkeypatch, route, shape):
    X = low_rank(*shape, 4, noise=1)
    X[:, 3] *= 1e4
    monkeypatch.delattr(covariance, "_refine")
    if route == "arpack":
        monkeypatch.delattr(sample, "_remeasurable")
        monkeypatch.delattr(sample, "_centred")
    assert_matches_jacobi(PCA(4, svd_solver=route).fit(X), X)


@pytest.mark.parametrize(("route", "shape"), ROUTES)
def test_a_small_difference_of_large_columns_keeps_its_digits(route, shape):
    X = low_rank(*shape, 6)
    X[:, 3] *= 1e6
    X[:, 20] = X[:, 3] + 30 * X[:, 20]
    assert_matches_jacobi(PCA(6, svd_solver=route).fit(X), X)


@pytest.mark.parametrize("route", ["covariance_eigh", "arpack"])
@pytest.mark.parametrize("seed", range(12))
def test_float32_rounding_hides_no_component(route, seed):
    X = low_rank(500, 240, 8, seed=seed)
    X[:, 20] = 1e5 * X[:, 3] + 3 * X[:, 20]
    X[:, 3] *= 1e7
    X = X.astype(np.float32)
    exact = PCA(6, svd_solver="full").fit(X.astype(float)).singular_values_
    np.testing.assert_allclose(PCA(6, svd_solver=route).fit(X).singular_values_, exact, rtol=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_float32_lanczos_keeps_four_digits_beside_a_larger_variance(seed):
    X = low_rank(1200, 240, 3, seed=seed)
    X[:, 3] *= 3000 / X[:, 3].std()
    X = X.astype(np.float32)
    exact = np.linalg.eigvalsh(np.cov(X.T.astype(float)))[:-3:-1]
    np.testing.assert_allclose(PCA(2, svd_solver="arpack").fit(X).explained_variance_, exact, 1e-4)


@pytest.mark.parametrize(("route", "shape"), ROUTES)
@pytest.mark.parametrize(("dtype", "units"), [(float, [1e9, 1e4]), (np.float32, [1e5, 1e3])])
def test_the_noise_beside_large_units_needs_no_other_pass(monkeypatch, route, shape, dtype, units):
    X = low_rank(*shape, 6, noise=1)
    X[:, [3, 20]] = (X[:, [3, 20]] + 2) * units
    X = X.astype(dtype)
    monkeypatch.delattr(covariance.Covariance, "variance_past")
    monkeypatch.setattr(sample.Sample, "variance_outside", lambda *_: pytest.fail)
    found = PCA(4, svd_solver=route).fit(X).noise_variance_
    assert found == pytest.approx(exact_noise(X, 4), rel=1e-8 if dtype is float else 1e-5)


def with_timestamps(shape, delays):
    rng = np.random.default_rng(1)
    X = low_rank(*shape, 6, noise=1) * (rng.random(shape) < 0.1)
    X[:, 3] = rng.uniform(1e9, 1.7e9, len(X))
    X[:, 20] += delays * (X[:, 3] + rng.uniform(0, 1e4, len(X)))
    return X


@pytest.mark.parametrize("shape", [(600, 300), (300, 900)])
@pytest.mark.parametrize("delays", [False, True])
def test_timestamps_drown_nothing_in_a_sparse_table(shape, delays):
    X = with_timestamps(shape, delays)
    model = PCA(4, svd_solver="arpack").fit(sparse.csr_array(X))
    np.testing.assert_allclose(model.singular_values_, jacobi(X)[0][:4], rtol=1e-8)
    assert model.noise_variance_ == pytest.approx(exact_noise(X, 4), rel=1e-8)


@pytest.mark.parametrize("shape", [(600, 300), (300, 900)])
def test_deflation_stops_at_the_rank_of_a_sparse_table(shape):
    X = with_timestamps(shape, False)[np.arange(shape[0]) % 4]
    found = PCA(6, svd_solver="arpack").fit(sparse.csr_array(X)).singular_values_
    np.testing.assert_allclose(found, [*jacobi(X)[0][:3], 0, 0, 0], rtol=1e-8)


def test_every_component_of_graded_columns():
    X = low_rank(300, 30, 6, noise=1) * np.logspace(0, -10, 30)
    assert_matches_jacobi(PCA().fit(X), X)

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from ca_learn._core.distances import Anchors
from ca_learn._core.kernel_loops import decay
from ca_learn._core.kernels import Kernel, kernel_matrix
from ca_learn._core.products import sparse_if_cheaper
from tests.helpers import assert_close


def test_the_compiled_exponential_loses_only_the_rounding_of_its_argument():
    x = np.r_[0, np.geomspace(1e-18, 230, 100_001)]
    decay(found := x.copy(), 3.0)
    assert found[0] == 1
    assert np.all(np.abs(found / np.exp(-3 * x) - 1) < 3e-16 * (2 + 3 * x))


def test_the_compiled_exponential_underflows_and_keeps_nan():
    decay(found := np.array([720, 1e300, np.inf, np.nan]), 1.0)
    np.testing.assert_array_equal(found, [0, 0, 0, np.nan])


@pytest.mark.parametrize("order", "CF")
def test_a_large_rbf_kernel_equals_its_definition(order):
    rng = np.random.default_rng(0)
    X, rows = np.asarray(rng.normal(size=(3100, 4)), order=order), rng.normal(size=(5, 3100))
    kernel, expected = Kernel("rbf", 0.3), np.exp(-0.3 * cdist(X, X, "sqeuclidean"))
    assert_close(kernel.against(X)(X[:200]), expected[:200], 1e-13)
    assert_close(kernel_matrix(kernel, X).times(rows), rows @ expected, 1e-13)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_distances_that_skip_the_zeros_of_dense_rows(order, dtype):
    rng = np.random.default_rng(0)
    X = np.asarray(rng.normal(size=(1500, 600)) * (rng.random((1500, 600)) < 0.1), dtype, order)
    X[[0, 77, 699]] = 0
    rows, points = X[:700], X[700:]
    assert sparse.issparse(sparse_if_cheaper(rows, len(points)))
    assert not sparse.issparse(sparse_if_cheaper(rows + 1, len(points)))
    found = Anchors(points).squared_distances(rows)
    assert_close(found, cdist(rows, points, "sqeuclidean"), 20 * np.finfo(dtype).eps)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [float, np.float32])
def test_many_plain_differences_keep_the_digits_beside_a_timestamp(order, dtype):
    X = np.random.default_rng(0).normal(size=(1003, 201))
    X[:, 0] = 1e7 * (np.arange(1003) % 100)
    X = np.asarray(X, dtype, order)
    found = Anchors(X, resolution=1e-5).squared_distances(X[:301])
    np.testing.assert_allclose(found, cdist(X[:301], X, "sqeuclidean"), rtol=1e-13)

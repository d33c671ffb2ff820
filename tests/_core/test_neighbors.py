import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from ca_learn._core.distinct import distinct_rows
from ca_learn._core.neighbors import nearest_neighbors
from tests.helpers import assert_close


@pytest.mark.parametrize("d", [2, 40])
@pytest.mark.parametrize("far", [0, 1e5], ids=["compact", "too spread for float32"])
@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n", [701, 2001], ids=["float64", "float32 and a check"])
def test_neighbours_are_exact(d, far, holder, n):
    X = np.random.default_rng(0).normal(size=(n, d))
    X[::2] += far
    distances, indices = nearest_neighbors(holder(X[:300]), holder(X), 6)
    assert np.array_equal(indices, np.argsort(cdist(X[:300], X))[:, :6])
    assert_close(distances, np.sort(cdist(X[:300], X))[:, :6])


@pytest.mark.parametrize(
    "far", [0, 1e5, 1e8], ids=["compact", "too spread for float32", "and for float64"]
)
@pytest.mark.parametrize("n", [703, 2303])
@pytest.mark.parametrize("order", "CF")
def test_neighbours_among_the_points_themselves_are_exact(far, n, order):
    X = np.asarray(np.random.default_rng(0).normal(size=(n, 40)) + 1e3, order=order)
    X[::2] += far
    distances, indices = nearest_neighbors(X, X, 6)
    assert np.array_equal(indices, np.argsort(cdist(X, X))[:, :6])
    assert_close(distances, np.sort(cdist(X, X))[:, :6])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_rows_that_differ_in_the_last_digit_are_distinct(dtype):
    X = np.random.default_rng(0).normal(size=(50, 37)).astype(dtype)
    near = X[:10].copy()
    near[:, 5] = np.nextafter(near[:, 5], np.inf)
    first, inverse = distinct_rows(np.vstack([X, near, X[::-1]]))
    assert (first.tolist(), inverse.tolist()) == ([*range(60)], [*range(60), *range(49, -1, -1)])


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_distinct_rows_keep_their_order(holder):
    first, inverse = distinct_rows(holder(np.array([[2, 0.0], [1, 1], [2, -0.0], [0, 0], [1, 1]])))
    assert (first.tolist(), inverse.tolist()) == ([0, 1, 3], [0, 1, 0, 2, 1])


@pytest.mark.parametrize("far", [0, 1e8], ids=["compact", "too spread for products"])
def test_neighbours_among_wide_points_are_exact(far):
    X = np.random.default_rng(0).normal(size=(80, 500)) + 1e3
    X[::2] += far
    distances, indices = nearest_neighbors(X, X, 6)
    assert np.array_equal(indices, np.argsort(cdist(X, X))[:, :6])
    assert_close(distances, np.sort(cdist(X, X))[:, :6])

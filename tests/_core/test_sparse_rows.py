import numpy as np
import pytest
from scipy import sparse

from ca_learn._core import products
from ca_learn._core.backend import group_sums, rows_of
from ca_learn._core.products import dense_product, times_gram
from ca_learn._core.projection import centre
from tests.helpers import assert_close


def with_empty_rows(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.2)
    X[:2] = X[-2:] = 0
    return X


@pytest.mark.parametrize("compiled", [False, True])
def test_products_are_those_of_the_dense_arrays(monkeypatch, compiled):
    monkeypatch.setattr(products, "worth_compiling", lambda X, entries: compiled)
    X, Y = with_empty_rows(101, 30), with_empty_rows(57, 30, seed=1)
    S = sparse.csr_array(X)
    assert_close(dense_product(S, sparse.csr_array(Y).T), X @ Y.T, 1e-14)
    for k in 1, 2, 5:
        assert_close(times_gram(S)(Y[2 : 2 + k]), Y[2 : 2 + k] @ X.T @ X, 1e-14)


def test_runs_of_rows_and_their_sums():
    X, labels, weights = with_empty_rows(40, 9), np.arange(40) % 3, np.arange(40.0)
    for rows in slice(0, 2), slice(5, 21), slice(30, 40):
        run = rows_of(sparse.csr_array(X), rows)
        run.check_format()
        sums = group_sums(run, labels[rows], 4, weights[rows])[0]
        assert_close(sums, (labels[rows] == np.arange(4)[:, None]) * weights[rows] @ X[rows])


@pytest.mark.parametrize("gap", [None, 7], ids=["full", "with a zero"])
def test_only_a_column_whose_mean_would_cancel_is_shifted(gap):
    X = with_empty_rows(500, 6)
    X[:, 1] += 1e8
    X[:, 2] = np.linspace(1, 3, 500)
    if gap:
        X[gap, 1] = 0
    S, mean = sparse.csr_array(X), X.mean(axis=0)
    Y, rest = centre(S, mean)
    assert np.array_equal(rest == 0, np.arange(6) == 1)
    assert np.array_equal(Y.toarray() - rest, X - mean)
    assert np.array_equal(S.toarray(), X)


def test_a_column_that_is_full_only_where_it_was_looked_at_stays_sparse():
    X = sparse.csr_array(1e8 * (np.arange(3199)[:, None] % 100 == 0))
    assert centre(X, np.array([1e8]))[0].nnz == X.nnz

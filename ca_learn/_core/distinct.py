"""Finding the rows that are copies of others."""

import numpy as np
from scipy import sparse

from ca_learn._core.backend import EPS, Array


def distinct_rows(X: Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and which of those each row is."""
    if sparse.issparse(X):
        X = X.copy()
        X.eliminate_zeros()
        spans = map(slice, X.indptr[:-1], X.indptr[1:], strict=True)
        keys = np.array([X.indices[s].tobytes() + X.data[s].tobytes() for s in spans], object)
        suspects = np.arange(len(keys))
    else:
        suspects = _maybe_repeated(X)
        rows = np.add(X[suspects], 0.0, order="C")  # -0 is 0
        keys = rows.view(f"V{X.shape[1] * X.itemsize}")[:, 0]
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    original = np.arange(X.shape[0])
    original[suspects] = suspects[first[inverse]]
    is_first = original == np.arange(X.shape[0])
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]


def _maybe_repeated(X: np.ndarray) -> np.ndarray:
    """The rows that tie with another, to rounding, along one direction: sorting rows is slow."""
    X = X[:, :: X.shape[1] // 1024 + 1]  # copies tie on any columns
    d = X.shape[1]
    along = np.einsum("ij,j", X, np.random.default_rng(0).uniform(-1, 1, d))
    order = np.argsort(along)
    tied = np.diff(along[order]) <= 4 * EPS * d * d * float(max(X.max(), -X.min()))
    return np.sort(order[np.r_[tied, False] | np.r_[False, tied]])

"""Exact nearest neighbours: a tree in low dimensions, else float32 products and a check."""

import math
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ca_learn._core.backend import Array, cast, dense, double, squared_norms
from ca_learn._core.distances import Anchors
from ca_learn._core.threads import even_slices, n_threads, parallel_map

Neighbors = tuple[np.ndarray, np.ndarray]


def distinct_rows(X: Array) -> tuple[np.ndarray, np.ndarray]:
    """Where each distinct row first occurs, and which of those each row is."""
    if sparse.issparse(X):
        X = X.copy()
        X.eliminate_zeros()
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        keys = np.array([X.indices[s].tobytes() + X.data[s].tobytes() for s in spans], object)
    else:
        keys = np.add(X, 0.0, order="C").view(f"V{X.shape[1] * X.itemsize}")[:, 0]  # -0 is 0
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse]


def nearest_neighbors(queries: Array, points: Array, k: int) -> Neighbors:
    """Distances to the k nearest points, ascending, and their indices."""
    (n, d), m = points.shape, queries.shape[0]
    # A tree visits about 2^d leaves a query, and must first be built.
    if (
        not sparse.issparse(points)
        and not sparse.issparse(queries)
        and 2.0 ** min(d, 64) < n / 8
        and m > 32
    ):
        workers = n_threads() if m > 2000 else 1
        return KDTree(points).query(queries, range(1, k + 1), workers=workers)
    if sparse.issparse(points) and not sparse.issparse(queries):
        queries = sparse.csr_array(queries)
    # Checking float32 candidates costs more than float64 products with few points do.
    few = n < 200 * (k + 4) and not sparse.issparse(points)
    find = (
        partial(_by_products, Anchors(double(points)), k)
        if few
        else _Search(points, k, np.float32).find
    )
    parts = even_slices(m, 2 * -(-m // (2 * max(32, min(512, 2**22 // n)))) if m > 256 else 1)
    found = parallel_map(lambda part: find(queries[part]), parts)
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])


def _by_products(anchors: Anchors, k: int, queries: Array) -> Neighbors:
    distances = anchors.distances(double(dense(queries)))
    candidates = _smallest(distances, k)
    return _closest_first(np.take_along_axis(distances, candidates, axis=1), candidates, k)


def _closest_first(distances: Array, candidates: Array, k: int) -> Neighbors:
    order = np.lexsort((candidates, distances))[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(
        candidates, order, axis=1
    )


class _Search:
    def __init__(self, points: Array, k: int, dtype: type) -> None:
        self.points, self.k, self.dtype = points, k, dtype
        exact = Anchors(double(points))
        self.origin, self.scale = exact.origin, 1 / math.sqrt(exact.radius2 or 1.0)
        self.anchors = Anchors(self._shrink(points)) if dtype is np.float32 else exact
        self._careful: _Search | None = None

    def _shrink(self, rows: Array) -> Array:
        """Into the range of float32, and near the origin before any digit is dropped."""
        if self.dtype is not np.float32:
            return rows
        if not sparse.issparse(self.points):
            rows = rows - self.origin
        return cast(rows * self.scale, np.float32)

    def find(self, queries: Array) -> Neighbors:
        n, k = self.points.shape[0], self.k
        centred = self.anchors.centred(shrunk := self._shrink(queries))
        scores = self.anchors.scores(shrunk, centred)
        candidates = _smallest(scores, min(k + 4, n))
        squares = np.column_stack(
            [squared_norms(double(self.points[column]) - queries) for column in candidates.T]
        )
        distances, indices = _closest_first(np.sqrt(squares), candidates, k)
        if self.dtype is np.float32 and k + 4 < n:
            # A point left out could be nearer only if the spare candidates nearly tie.
            near = np.sort(np.take_along_axis(scores, candidates, axis=1))
            reach = (
                squared_norms(shrunk)
                + squared_norms(centred[0])
                + (distances[:, -1] * self.scale) ** 2
            )
            (unsure,) = np.nonzero(~(near[:, -1] - near[:, k - 1] > 4e-6 * reach))
            if len(unsure):
                self._careful = self._careful or _Search(self.points, k, np.float64)
                distances[unsure], indices[unsure] = self._careful.find(queries[unsure])
        return distances, indices


def _smallest(scores: np.ndarray, k: int) -> np.ndarray:
    """The columns of each row's k smallest entries, in no order.

    They lie in the k groups of columns with the smallest minima, and minima vectorise
    where selection does not.
    """
    m, n = scores.shape
    size = math.isqrt(n // k)
    if size < 4:
        return np.argpartition(scores, k - 1, axis=1)[:, :k]
    n_groups = n // size
    minima = scores[:, : size * n_groups].reshape(m, size, n_groups).min(axis=1)
    groups = np.argpartition(minima, k - 1, axis=1)[:, :k]
    members = (groups[:, None, :] + n_groups * np.arange(size)[:, None]).reshape(m, -1)
    ungrouped = np.broadcast_to(np.arange(size * n_groups, n), (m, n - size * n_groups))
    members = np.hstack([members, ungrouped])
    best = np.argpartition(np.take_along_axis(scores, members, axis=1), k - 1, axis=1)
    return np.take_along_axis(members, best[:, :k], axis=1)

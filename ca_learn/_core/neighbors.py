"""Exact nearest neighbours: a tree in low dimensions, else float32 products and a check."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ca_learn._core.backend import Array, cast, dense, double, read_only, squared_norms
from ca_learn._core.blocks import map_rows, row_major
from ca_learn._core.distances import Anchors
from ca_learn._core.sample import wide_covariance
from ca_learn._core.threads import even_slices, n_threads, parallel_map, serial_blas

Neighbors = tuple[np.ndarray, np.ndarray]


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
    # Among the points themselves each product serves two, which pays sooner if they are long.
    dense_own = queries is points and not sparse.issparse(points)
    halved = dense_own and n * n * d >= 2**29
    few = n < (60 if halved else 200) * max(k + 4, 10)
    if few and dense_own and d > n and (found := _among_wide_rows(points, k)):
        return found
    if few:
        return _in_parts(partial(_by_products, Anchors(double(points)), k), n, queries)
    search = _Search(points, k, np.float32)
    if dense_own:
        return _in_parts(search.checked, n, search.points, *search.own_candidates())
    return _in_parts(search.find, n, queries)


def _in_parts(find: Callable[..., Neighbors], n_points: int, *arrays: Array) -> Neighbors:
    entries = 2**22 if n_points > 4096 else 2**18  # of a block of scores, in cache if it can be
    m, size = arrays[0].shape[0], max(32, min(512, entries // n_points))
    parts = even_slices(m, 2 * -(-m // (2 * size)) if m > 256 else 1)
    found = parallel_map(lambda part: find(*(a[part] for a in arrays)), parts)
    return np.concatenate([f[0] for f in found]), np.concatenate([f[1] for f in found])


def _by_products(anchors: Anchors, k: int, queries: Array) -> Neighbors:
    queries = double(queries if sparse.issparse(anchors.points) else dense(queries))
    squares = anchors.squared_distances(queries)
    candidates = _smallest(squares, k)
    squares = np.take_along_axis(squares, candidates, axis=1)
    if np.any(squares.max(axis=1) < anchors.cancelled):  # their order is lost too
        if sparse.issparse(queries):
            return _Search(anchors.points, k, np.float64).find(queries)
        distances = anchors.distances(queries)
        candidates = _smallest(distances, k)
        return _closest_first(np.take_along_axis(distances, candidates, axis=1), candidates, k)
    rows, columns = np.nonzero(squares < anchors.cancelled)
    squares[rows, columns] = squared_norms(
        queries[rows] - anchors.points[candidates[rows, columns]]
    )
    return _closest_first(np.sqrt(squares), candidates, k)


def _among_wide_rows(points: np.ndarray, k: int) -> Neighbors | None:
    """From half the products, and with no centred copy; None if some cancel too far."""
    products = len(points) * wide_covariance(points, np.float64).row_products()
    norms = products.diagonal()
    squares = norms + norms[:, None] - 2 * products
    if np.count_nonzero(squares <= 1e-7 * norms.max()) > len(points):
        return None
    candidates = _smallest(squares, k)
    return _closest_first(np.sqrt(np.take_along_axis(squares, candidates, axis=1)), candidates, k)


def _closest_first(distances: Array, candidates: Array, k: int) -> Neighbors:
    order = np.lexsort((candidates, distances))[:, :k]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(
        candidates, order, axis=1
    )


class _Search:
    """Find a few spare candidates by products in `dtype`, and rank them by plain differences.

    Where the products' error leaves a doubt, float32 gives way to float64, and that to None:
    differences throughout.
    """

    def __init__(self, points: Array, k: int, dtype: type | None) -> None:
        points = double(points if sparse.issparse(points) else row_major(points))
        self.points, self.k, self.dtype = points, k, dtype
        self.n_candidates = min(k + 4, points.shape[0])
        self.origin = None if sparse.issparse(points) else points.mean(axis=0)
        size = float(abs(points).max() if self.origin is None else _reach(points, self.origin))
        self.scale = 1 / (size or 1.0) if dtype is np.float32 else 1.0

    @cached_property
    def anchors(self) -> Anchors:
        return Anchors(self._shrink(self.points), math.inf if self.dtype else 0)

    @cached_property
    def _careful(self) -> _Search:
        return _Search(self.points, self.k, np.float64 if self.dtype is np.float32 else None)

    def _shrink(self, rows: Array) -> Array:
        """Into the range of float32, and near the origin before any digit is dropped."""
        if self.dtype is not np.float32:
            return double(rows)
        if self.origin is None:
            return cast(rows * self.scale, np.float32)
        return map_rows(lambda block: cast((block - self.origin) * self.scale, np.float32), rows)

    def find(self, queries: Array) -> Neighbors:
        centred = self.anchors.centred(shrunk := self._shrink(queries))
        scores = self.anchors.scores(shrunk, centred)
        candidates = _smallest(scores, self.n_candidates)
        near = np.take_along_axis(scores, candidates, axis=1)
        sizes = squared_norms(centred[0])
        if self.dtype is np.float32:
            sizes += squared_norms(shrunk)  # which was rounded before it was centred
        return self.checked(queries, candidates, near, sizes)

    def own_candidates(self) -> tuple[Array, Array, Array]:
        """What `checked` needs for the points themselves. Each product serves two of them."""
        from ca_learn._core.neighbor_loops import keep_nearest

        rows = self._shrink(self.points)
        n, norms = len(rows), squared_norms(rows)
        squares = np.full((n, self.n_candidates), np.inf, np.float32)
        indices, parts = np.zeros(squares.shape, np.int32), even_slices(n, -(-n // 600))

        def of_tile(pair: tuple[slice, slice]) -> None:
            i, j = pair
            keep_nearest(rows[i] @ rows[j].T, i.start, j.start, norms, squares, indices)

        with serial_blas():
            for turn in range(len(parts)):  # the tiles of one turn share no point
                partners = enumerate((turn - np.arange(len(parts))) % len(parts))
                parallel_map(of_tile, [(parts[i], parts[j]) for i, j in partners if i <= j])
        return indices, squares, 2 * norms

    def checked(self, queries: Array, candidates: Array, near: Array, sizes: Array) -> Neighbors:
        """`near` ranks the candidates, with an error that follows the queries' `sizes`."""
        k, points = self.k, self.points
        if sparse.issparse(points):
            squares = np.column_stack([squared_norms(points[j] - queries) for j in candidates.T])
        else:
            from ca_learn._core.neighbor_loops import squares_to

            rows = np.array(dense(queries), float, order="C")
            squares = squares_to(rows, read_only(points), candidates.astype(np.intp))
        distances, indices = _closest_first(np.sqrt(squares), candidates, k)
        if self.dtype is None or self.n_candidates == points.shape[0]:
            return distances, indices
        # A point left out could be nearer only if the spare candidates nearly tie.
        near, last = np.sort(near), (distances[:, -1] * self.scale) ** 2
        error = 32 * np.finfo(self.dtype).eps * (sizes + last)
        (unsure,) = np.nonzero(~(near[:, -1] - near[:, k - 1] > error) & ~(error <= 1e-10 * last))
        if len(unsure) and (self.dtype is np.float32 or not sparse.issparse(points)):
            distances[unsure], indices[unsure] = self._careful.find(queries[unsure])
        return distances, indices


def _reach(points: np.ndarray, origin: np.ndarray) -> float:
    return np.maximum(points.max(axis=0) - origin, origin - points.min(axis=0)).max()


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

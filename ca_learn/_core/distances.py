"""Squared distances by matrix products, in a precision that the points' layout allows."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ca_learn._core.backend import (
    EPS,
    Array,
    add_row,
    at_least,
    cast,
    double,
    float_type,
    namespace,
    on_device,
    precision,
    read_only,
    reciprocal,
    scale_rows,
    squared_norms,
)
from ca_learn._core.products import (
    dense_product,
    sparse_if_cheaper,
    stacked_product,
    times_transpose,
)
from ca_learn._core.projection import centre
from ca_learn._core.thin import (
    MOST_VECTORS,
    in_tiles,
    outgrows_cache,
    threaded_product,
    wants_own_loops,
)
from ca_learn._core.threads import even_slices


def unit_rows(X: Array) -> Array:
    """Rows scaled to length one; zero rows stay zero."""
    return scale_rows(X, reciprocal(namespace(X).sqrt(squared_norms(X))))


def too_few_for_products(X: Array) -> bool:
    """Whether plain differences take less time than preparing `Anchors` would."""
    return isinstance(X, np.ndarray) and len(X) <= 2


def _by_differences(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Squared distances in float64, with nothing cancelled."""
    if len(rows) < 32 or not outgrows_cache(points, len(rows) * points.size / 16):
        return cdist(rows, points, "sqeuclidean")
    from ca_learn._core.tile_loops import add_squared_distances

    rows, squares = read_only(double(rows)), np.empty((len(rows), len(points)))
    for some in even_slices(len(points), -(-len(points) // max(2**15 // rows.shape[1], 64))):
        columns = in_tiles(points[some], rows)  # few enough to stay in cache
        part = np.zeros((len(rows), columns.shape[1]))
        add_squared_distances(part, rows, columns)
        squares[:, some] = part[:, : some.stop - some.start]
    return squares


class Anchors:
    """Points to measure from, as |x|^2 - 2 x'p + |p|^2 about their own mean.

    That sum cancels to eps * radius^2. Where `resolution`, the error allowed, is smaller,
    the products are taken in float64, or else given up for plain differences.
    """

    def __init__(self, points: Array, resolution: float = math.inf) -> None:
        self._prepare(points)
        if precision(points) > EPS and precision(points) * self.radius2 > resolution:
            del self.radius2
            self._prepare(double(points))
        self.by_differences = isinstance(points, np.ndarray) and EPS * self.radius2 > resolution

    def _prepare(self, points: Array) -> None:
        xp, self.points = namespace(points), points
        mean = points.sum(axis=0) if sparse.issparse(points) else xp.sum(points, axis=0)
        mean = mean / points.shape[0]
        self._rows, self.origin, self.norms = points, 0 * mean, squared_norms(points)
        # Points that lie about zero anyway spare every block a centred copy.
        self.as_given = False
        if isinstance(points, np.ndarray):
            allowed = 100 if precision(points) == EPS else 5  # float64 can spare two digits
            spread = float(self.norms.sum()) / len(points) - (offset := float((mean * mean).sum()))
            self.as_given = offset <= allowed * spread
        if not self.as_given:
            self._rows, rest = centre(points, mean)
            self.as_given = self._rows is points  # sparse, and no column is distant
        if not self.as_given:
            self.origin = mean if rest is None else mean - rest
            self.norms = squared_norms(self._rows)

    @cached_property
    def radius2(self) -> float:
        return float(namespace(self.norms).max(self.norms))

    @property
    def cancelled(self) -> float:
        """A square under this has few digits left."""
        return max(1e-7, 1e3 * precision(self.points)) * self.radius2

    @cached_property
    def _used(self) -> np.ndarray | None:
        """The columns to keep, if many are zero in every point."""
        rows = self._rows
        many = isinstance(rows, np.ndarray) and len(rows) >= 256
        return np.flatnonzero(used) if many and (used := rows.any(axis=0)).mean() < 0.85 else None

    def _in_used(self, rows: Array) -> Array:
        return rows if self._used is None else rows.take(self._used, axis=1, mode="clip")

    @cached_property
    def _weights(self) -> Array:
        weights = -2 * self._in_used(self._rows).T
        return weights.tocsr() if sparse.issparse(weights) else weights

    @cached_property
    def _columns(self) -> np.ndarray:
        """As a sparse product reads them."""
        return np.multiply(self._rows.T, -2, order="C")

    @cached_property
    def _with_norms(self) -> np.ndarray:
        return np.vstack([-2 * self._rows.T, np.ones_like(self.norms), self.norms])

    def _is_narrow(self, Y: Array) -> bool:
        """Whether copies of Y and of the points are small beside their distances."""
        if self.by_differences or not type(Y) is type(self._rows) is np.ndarray:
            return False
        return Y.shape[1] + 2 < min(len(Y), len(self._rows) / 2)

    def _products(self, Y: Array) -> Array:
        """-2 Y points', where a few rows do not repay a copy of the points."""
        if Y is self._rows and isinstance(Y, np.ndarray) and Y.shape[1] > 64:
            Y = self._in_used(Y)
            products = Y @ Y.T  # symmetric, and so at half the cost
            return np.multiply(products, -2, out=products)
        if not sparse.issparse(self._rows):
            Y = sparse_if_cheaper(Y, self._rows.shape[0])
            if sparse.issparse(Y):
                return times_transpose(Y)(self._columns.T).T
        if Y.shape[0] < min(self._rows.shape[0], 128) and not sparse.issparse(self._rows):
            if Y.shape[0] > MOST_VECTORS:  # row-major, as the callers go on by rows
                return stacked_product(-2 * Y, self._rows.T[None, ...])[0, ...]
            return threaded_product(-2 * Y, self._rows.T, wants_own_loops(self._rows))
        return dense_product(self._in_used(Y), self._weights)

    def centred(self, block: Array) -> tuple[Array, Array]:
        if block is self.points and not sparse.issparse(block):
            return self._rows, None
        block = cast(block, float_type(self.points))
        return (block, None) if self.as_given else centre(block, self.origin)

    def scores(self, block: Array, centred: tuple[Array, Array] | None = None) -> Array:
        """Squared distances less a constant per row: enough to rank the anchors."""
        if self.by_differences and not sparse.issparse(block):
            return _by_differences(block, self.points)
        Y, rest = centred or self.centred(block)
        norms = self.norms if rest is None else self.norms + 2 * (self._rows @ rest)
        return add_row(self._products(Y), norms)

    def squared_distances(self, block: Array, centred: tuple[Array, Array] | None = None) -> Array:
        Y, rest = centred or self.centred(block)
        if self._is_narrow(Y):  # as two more columns, the norms cost no pass over the result
            wider = np.column_stack([Y, squared_norms(Y), np.ones(len(Y), Y.dtype)])
            distances = stacked_product(wider, self._with_norms[None])[0]
            return np.maximum(distances, 0, out=distances)
        distances = self.scores(block, (Y, rest))
        if rest is not None:
            distances += (squared_norms(Y) - 2 * (Y @ rest) + rest @ rest)[:, None]
        elif sparse.issparse(Y) or not self.by_differences:
            distances += (self.norms if Y is self._rows else squared_norms(Y))[:, None]
        if on_device(distances):
            return at_least(distances, 0.0)
        return np.maximum(distances, 0, out=distances)

    def distances(self, block: Array) -> Array:
        """Not squared. A root magnifies what cancelled, so the smallest are taken again."""
        squares = self.squared_distances(block)
        if not isinstance(block, np.ndarray):
            return namespace(squares).sqrt(squares)
        if squares.min() < self.cancelled:
            rows, columns = np.nonzero(squares < self.cancelled)
            if len(rows) > 10 * len(block):
                return cdist(block, self.points)
            squares[rows, columns] = squared_norms(block[rows] - self.points[columns])
        return np.sqrt(squares, out=squares)

"""Weighted means and centred cross-products, by class, that merge exactly."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    EPS,
    Array,
    beside,
    cast,
    column_sums,
    count,
    dense,
    double,
    group_sums,
    is_dask,
    less_row,
    namespace,
    precision,
    rows_of,
    scale_rows,
    squared_norms,
    stack,
    sum_type,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import reduce_rows
from ca_learn._core.gram import cross_products
from ca_learn._core.memory import require_square
from ca_learn._core.projection import centre

ONE_CLASS = np.zeros(1, dtype=np.intp)


class Moments(NamedTuple):
    """Float64 moments of some rows. Rows without labels are one class."""

    n_rows: int  # those with weight
    classes: np.ndarray  # sorted labels
    weights: Array  # (c,) the total of each class
    origin: Array  # (d,) a point among the data, so that no large number is summed
    offsets: Array  # (c, d) class means less the origin
    scatter: Array  # (d, d) about the class means; or its diagonal alone
    eps: float  # the precision in which the rows were stored

    @property
    def weight(self) -> float:
        return math.fsum(to_numpy(self.weights).tolist())

    @property
    def mean(self) -> Array:
        if len(self.classes) == 1:
            return self.origin + self.offsets[0, :]
        return self.origin + self.weights @ self.offsets / self.weight

    @property
    def variances(self) -> Array:
        """About the class means."""
        xp, scatter = namespace(self.scatter), self.scatter
        return (scatter if scatter.ndim == 1 else xp.linalg.diagonal(scatter)) / self.weight


def effective_size(weight: float, n_rows: int) -> float:
    """The n of the formulas: whole weights count rows, and so do shares of 1."""
    return max(weight, n_rows)


def can_stay_single(X: Array) -> bool:
    """Whether `single=True` multiplies these rows in float32."""
    return not sparse.issparse(X) and sum_type(X) == namespace(X).float32


def block_moments(
    X: Array,
    weights: Array = None,
    labels: np.ndarray | None = None,
    *,
    diagonal: bool = False,
    single: bool = False,
) -> Moments | None:
    """The moments of one block. `single` lets float32 rows be multiplied as such."""
    xp, eps = namespace(X), precision(X)
    if weights is not None and count(weights > 0) < X.shape[0]:
        (kept,) = xp.nonzero(weights > 0)
        X, weights, labels = (rows_of(a, kept) for a in (X, weights, labels))
    n = X.shape[0]
    if n == 0:
        return None
    if not (single and can_stay_single(X)):
        X = double(X)
    classes, codes = (
        (ONE_CLASS, ONE_CLASS) if labels is None else np.unique(labels, return_inverse=True)
    )
    # No copy is worth sparing, or it costs less than to correct the d x d products.
    few_rows = 4 * n < X.shape[1] and not diagonal
    small = (n * X.shape[1] < 2**14 or few_rows) and not sparse.issparse(X)
    # X'X - n mm' is safe only while the means are small beside the spread. Variances alone
    # have no null direction to keep, and can spare more digits.
    allowed = 100 if diagonal and precision(X) == EPS else 8

    def scatter_of(rows: Array) -> Array:
        weighted = rows if weights is None else scale_rows(rows, cast(xp.sqrt(weights), rows.dtype))
        return cross_products(weighted, diagonal)

    for Y, origin in _shifts(X, small, diagonal):
        if labels is None:
            sums = column_sums(Y, weights)[None, :]
            totals = double(zeros(1, Y)) + (n if weights is None else xp.sum(weights))
        else:
            sums, totals = group_sums(Y, codes, len(classes), weights)
        offsets = double(sums) / totals[:, None]
        if not small:
            between = cross_products(scale_rows(offsets, xp.sqrt(totals)), diagonal)
            scatter = scatter_of(Y)
            scatter -= between
            lost, spread = (a if diagonal else xp.linalg.diagonal(a) for a in (between, scatter))
            if sparse.issparse(Y) or not xp.any(lost > allowed * spread):
                return Moments(n, classes, totals, double(origin), offsets, scatter, eps)
    scatter = scatter_of(Y - rows_of(cast(offsets, Y.dtype), codes))
    return Moments(n, classes, totals, double(origin), offsets, scatter, eps)


def _shifts(X: Array, small: bool, diagonal: bool) -> Iterator[tuple[Array, Array]]:
    """X less an origin, and that origin; the cheapest first."""
    if sparse.issparse(X) or not (small or diagonal):
        yield near_zero(X)
        return
    if not small:
        yield X, zeros(X.shape[1], X)
    yield less_row(X, X[0, :]), X[0, :] + 0


def near_zero(X: Array) -> tuple[Array, Array]:
    """X less an origin among its rows, which leaves a constant column exactly zero.

    Data that already lie about zero are not copied.
    """
    if sparse.issparse(X):
        Y, rest = centre(X, first := dense(rows_of(X, slice(0, 1)))[0, :], spare=8)
        return Y, first - rest
    origin = _distant_origin(X)
    return (X, zeros(X.shape[1], X)) if origin is None else (less_row(X, origin), origin)


def glance(X: Array) -> tuple[Array, Array]:
    """The means and variances of a few rows, exact in a constant column."""
    first = X[0, :]
    some = X[:: max(X.shape[0] // 48, 8), :] - first
    offset = namespace(X).sum(some, axis=0) / some.shape[0]
    return first + offset, squared_norms((some - offset).T) / some.shape[0]


def _distant_origin(X: Array) -> Array:
    """The mean of a few rows; None if it is small beside their spread."""
    origin, spread = glance(X)
    return None if namespace(X).all(origin**2 <= 4 * spread) else origin


def merge(a: Moments, b: Moments) -> Moments:
    """Pool two sets of rows, by the pairwise update of Chan, Golub and LeVeque."""
    xp = namespace(a.origin)
    b_offsets = b.offsets + (b.origin - a.origin)
    classes, a_offsets, a_weights, b_weights = a.classes, a.offsets, a.weights, b.weights
    if not np.array_equal(a.classes, b.classes):
        if (a.classes.dtype.kind in "OU") != (b.classes.dtype.kind in "OU"):
            raise ValueError("y mixes text and numbers as labels. Use one type throughout.")
        classes = np.union1d(a.classes, b.classes)
        a_offsets, a_weights = _spread(a.offsets, a, classes)
        b_offsets, b_weights = _spread(b_offsets, b, classes)
    weights = a_weights + b_weights
    gaps = b_offsets - a_offsets
    between = scale_rows(gaps, xp.sqrt(a_weights * (b_weights / weights)))
    scatter = cross_products(between, a.scatter.ndim == 1)
    scatter += a.scatter
    scatter += b.scatter
    offsets = a_offsets + scale_rows(gaps, b_weights / weights)
    n_rows, eps = a.n_rows + b.n_rows, max(a.eps, b.eps)
    return Moments(n_rows, classes, weights, a.origin, offsets, scatter, eps)


def _spread(offsets: Array, part: Moments, classes: np.ndarray) -> tuple[Array, Array]:
    """A part's offsets and weights over more classes, zero for those that it lacks."""
    source = np.full(len(classes), len(part.classes))
    source[np.searchsorted(classes, part.classes)] = np.arange(len(part.classes))
    offsets, weights = (
        rows_of(stack([a, zeros((1, *a.shape[1:]), a)]), beside(source, a))
        for a in (offsets, part.weights)
    )
    return offsets, weights


def rows_per_block(d: int, X: Array, plain: bool = False) -> int:
    """Enough rows that multiplying them outweighs merging their d x d product.

    Two blocks' copies stay under half of X. `plain` rows are copied only to be shifted.
    """
    if is_dask(X):
        return 4096
    if isinstance(X, np.ndarray) and X.shape[0] * d <= 2**20:
        return X.shape[0]  # threads would mostly wait for each other's Python
    parts, entries = 12, 2**18
    if plain and type(X) is np.ndarray:
        parts, entries = 2 if _distant_origin(X) is None else 6, 2**19
    rows = min(max(3 * d, -(-X.shape[0] // parts), 512), max(4096, entries // d))
    return max(rows, d * d // 4) if sparse.issparse(X) else rows


def require_moments(d: int, X: Array) -> None:
    way_out = "Reduce the number of features first, for instance with PCA in a pipeline."
    require_square(d, 8, X, way_out)


def moments(
    X: Array,
    weights: Array = None,
    labels: Array = None,
    *,
    second_view: Array = None,
    diagonal: bool = False,
    single: bool = False,
) -> Moments | None:
    """One pass over X, with `second_view` as more columns; None if no row has weight."""
    of_block = partial(block_moments, diagonal=diagonal, single=single)
    d = X.shape[1] + (0 if second_view is None else second_view.shape[1])
    if not diagonal:
        require_moments(d, X)

    def statistic(x: Array, y: Array, w: Array, label: Array) -> Moments | None:
        label = None if label is None else to_numpy(label)
        if y is None:
            return of_block(x, w, label)
        part = of_block(stack([x, y], axis=1), w, label)
        return part and part._replace(eps=max(precision(x), precision(y)))

    plain = weights is labels is second_view is None and (single or precision(X) == EPS)
    min_rows = max(64, 2**19 // d) if diagonal else rows_per_block(d, X, plain)
    return reduce_rows(statistic, merge, X, second_view, weights, labels, min_rows=min_rows)

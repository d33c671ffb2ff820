"""One assignment of rows to centres, by matrix products or by compiled differences."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from ca_learn._core.backend import (
    Array,
    double,
    group_weights,
    is_dask,
    like,
    namespace,
    precision,
    read_only,
    squared_norms,
    stack,
)
from ca_learn._core.blocks import add, in_memory, row_blocks, row_major
from ca_learn._core.distances import too_few_for_products, unit_rows
from ca_learn._core.products import worth_compiling
from ca_learn._core.threads import even_slices, n_threads, parallel_map, serial_blas
from ca_learn._solvers.kmeans import Points, anchors_for, measured, nearest, own_distances

_MANY_FEATURES = 48  # from which a distance is a vectorised loop of its own
FEW_CENTRES = 16  # under which a matrix product spends its time copying the rows


def is_large(X: Array, k: int) -> bool:
    return in_memory(X) and worth_compiling(X, X.shape[0] * (X.shape[1] + k))


def has_few_features(k: int, d: int) -> bool:
    return d < max(_MANY_FEATURES, k / 2)


def by_differences(X: Array, k: int) -> bool:
    """Whether a row is too short, or the centres too few, to repay a matrix product."""
    return is_large(X, k) and (X.shape[1] < _MANY_FEATURES or k <= FEW_CENTRES)


def shares_of_rows(n: int, k: int, d: int) -> list[slice]:
    """Runs for our threads, if there is work enough; each short enough for Ctrl-C and the cache."""
    lanes = n_threads() if n * (d * k + 200) > 6e6 else 1
    return even_slices(n, lanes * -(-n // (lanes * max(2**24 // (d * k + 200), 4096))))


def contiguous_rows(points: Points, part: slice = slice(None)) -> np.ndarray:
    X = points.X[part]
    return read_only(row_major(unit_rows(X) if points.spherical else X))


def two_nearest(X: np.ndarray, rows: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each of `rows`, its nearest centre and its two least squared distances."""
    from ca_learn._solvers.nearest_loops import across_features, across_rows

    found = tuple(np.empty(len(rows), dtype) for dtype in (np.int32, X.dtype, X.dtype))
    (across_rows if has_few_features(*centres.shape) else across_features)(X, rows, centres, *found)
    return found


class _Scorer(NamedTuple):
    """`weights @ x + constants` is each |x - c|^2 - |x - m|^2, for m the mean of the centres.

    Only the centres are shifted, so an offset costs its digits once and not squared. A row
    whose best score leads by no more than `rounding` is measured by plain differences.
    """

    weights: np.ndarray
    constants: np.ndarray
    rounding: float


def _scorer(centres: np.ndarray) -> _Scorer:
    mean = np.full(len(centres), 1 / len(centres), centres.dtype) @ centres
    weights = centres - mean
    norms = squared_norms(weights)
    weights *= -2
    radius = float(norms.max()) ** 0.5
    rounding = 16 * precision(centres) * radius * (radius + float(mean @ mean) ** 0.5)
    return _Scorer(weights, norms - weights @ mean, rounding)


def last_true(mask: np.ndarray) -> np.ndarray:
    """In each column. NumPy's `argmax` starts anew for each, where `max` runs across them."""
    rows = np.arange(len(mask), dtype=np.min_scalar_type(len(mask)))
    return (mask.view(np.uint8) * rows[:, None]).max(axis=0).astype(np.intp)


def _few_labels(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    if too_few_for_products(X) or len(X) * centres.size < 2**15:
        return cdist(X, centres, "sqeuclidean").argmin(axis=1)
    weights, constants, rounding = _scorer(centres)
    scores = weights @ X.T
    scores += constants[:, None]
    near = scores <= scores.min(axis=0) + rounding
    labels = last_true(near)
    if np.count_nonzero(near) > len(X):
        unclear = near.sum(axis=0, dtype=np.int32) > 1
        labels[unclear] = cdist(X[unclear], centres, "sqeuclidean").argmin(axis=1)
    return labels


def _rows_and_centres(points: Points, centres: Array) -> tuple[np.ndarray, np.ndarray]:
    return unit_rows(points.X) if points.spherical else points.X, like(centres, points.X)


def measure(points: Points, centres: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre and its squared distance, for rows in memory."""
    (n, d), k = points.X.shape, len(centres)
    if not is_large(points.X, k):
        X, used = _rows_and_centres(points, centres)
        gaps = used.take(labels := _few_labels(X, used), axis=0)
        gaps -= X
        return labels, squared_norms(gaps)
    used = np.array(centres, points.X.dtype, order="C")
    labels, squares = np.empty(n, np.int32), np.empty(n, used.dtype)

    def by_loops(part: slice) -> None:
        X = contiguous_rows(points, part)
        labels[part], squares[part], _ = two_nearest(X, np.arange(len(X)), used)

    def by_products(part: slice) -> None:
        from ca_learn._solvers.nearest_loops import by_scores

        X = contiguous_rows(points, part)
        best, least, leads = by_scores(X, used, scorer.weights @ X.T, scorer.constants)
        if len(unclear := np.flatnonzero(leads <= scorer.rounding)):
            best[unclear], least[unclear], _ = two_nearest(X, unclear, used)
        labels[part], squares[part] = best, least

    if by_differences(points.X, k):
        parallel_map(by_loops, shares_of_rows(n, k, d))
    else:
        with serial_blas():
            scorer = _scorer(used)
            parallel_map(by_products, row_blocks(points.X, k, max(256, 2**18 // (k + d))))
    return labels, squares


def labels_of(points: Points, centres: Array) -> Array:
    """Lazy for a Dask array."""
    if is_large(points.X, centres.shape[0]):
        return measure(points, centres)[0]
    if in_memory(points.X):
        return _few_labels(*_rows_and_centres(points, centres))
    anchors = anchors_for(centres, points.X)
    return points.map(lambda block: nearest(anchors, block), centres.shape[0])


def distance_to_nearest(points: Points, centres: Array) -> Array:
    """Squared, and in float64."""
    if in_memory(points.X):
        return double(measure(points, centres)[1])
    anchors = anchors_for(centres, points.X)
    return points.map(lambda block: own_distances(anchors, block)[1], centres.shape[0])


def label_and_weigh(points: Points, centres: Array) -> tuple[Array, Array, float]:
    """The labels of `labels_of`, by the same arithmetic; each cluster's weight; the inertia."""
    k, lazy = centres.shape[0], is_dask(points.X)

    def totals(labels: Array, squares: Array, w: Array) -> tuple[Array, Array, list[Array]]:
        xp, kept = namespace(squares), [] if lazy else [labels]
        inertia = xp.sum(squares if w is None else squares * w, dtype=xp.float64)
        return group_weights(labels, k, w), inertia, kept

    if in_memory(points.X):
        weights, inertia, runs = totals(*measure(points, centres), points.weights)
    else:
        anchors = anchors_for(centres, points.X)
        weights, inertia, runs = points.reduce(
            lambda block, w: totals(*measured(anchors, block)[:2], w), add, k
        )
    return labels_of(points, centres) if lazy else stack(runs), weights, float(inertia)

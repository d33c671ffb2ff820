"""One assignment of rows to centres, by matrix products or by compiled differences."""

import numpy as np

from ca_learn._core.backend import (
    Array,
    double,
    group_weights,
    is_dask,
    namespace,
    read_only,
    squared_norms,
    stack,
)
from ca_learn._core.blocks import add, in_memory, row_blocks, row_major
from ca_learn._core.distances import unit_rows
from ca_learn._core.products import worth_compiling
from ca_learn._core.threads import even_slices, n_threads, parallel_map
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


def _measure(points: Points, centres: Array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's nearest centre, and its squared distance."""
    n, used = len(points.X), np.array(centres, points.X.dtype, order="C")
    labels, squares = np.empty(n, np.int32), np.empty(n, used.dtype)

    def by_loops(part: slice) -> None:
        X = contiguous_rows(points, part)
        labels[part], squares[part], _ = two_nearest(X, np.arange(len(X)), used)

    def by_products(part: slice) -> None:
        from ca_learn._solvers.nearest_loops import by_scores

        X = contiguous_rows(points, part)
        products = weights @ anchors.centred(X)[0].T
        by_scores(X, used, products, anchors.norms, labels[part], squares[part])

    k, d = used.shape
    if by_differences(points.X, k) or (anchors := anchors_for(used, points.X)).by_differences:
        parallel_map(by_loops, shares_of_rows(n, k, d))
    else:
        weights = -2 * anchors.centred(anchors.points)[0]
        parallel_map(by_products, row_blocks(points.X, k, max(256, 2**18 // (k + d))))
    return labels, squares


def labels_of(points: Points, centres: Array) -> Array:
    """Lazy for a Dask array."""
    if is_large(points.X, centres.shape[0]):
        return _measure(points, centres)[0]
    if in_memory(points.X) and len(points.X) == 1:  # preparing the products would take longer
        return squared_norms(centres - contiguous_rows(points)).argmin(keepdims=True)
    anchors = anchors_for(centres, points.X)
    return points.map(lambda block: nearest(anchors, block), centres.shape[0])


def distance_to_nearest(points: Points, centres: Array) -> Array:
    """Squared, and in float64."""
    if is_large(points.X, centres.shape[0]):
        return double(_measure(points, centres)[1])
    anchors = anchors_for(centres, points.X)
    return points.map(lambda block: own_distances(anchors, block)[1], centres.shape[0])


def label_and_weigh(points: Points, centres: Array) -> tuple[Array, Array, float]:
    """The labels of `labels_of`, by the same arithmetic; each cluster's weight; the inertia."""
    k, lazy = centres.shape[0], is_dask(points.X)

    def totals(labels: Array, squares: Array, w: Array) -> tuple[Array, Array, list[Array]]:
        xp, kept = namespace(squares), [] if lazy else [labels]
        inertia = xp.sum(squares if w is None else squares * w, dtype=xp.float64)
        return group_weights(labels, k, w), inertia, kept

    if is_large(points.X, k):
        weights, inertia, runs = totals(*_measure(points, centres), points.weights)
    else:
        anchors = anchors_for(centres, points.X)
        weights, inertia, runs = points.reduce(
            lambda block, w: totals(*measured(anchors, block)[:2], w), add, k
        )
    return labels_of(points, centres) if lazy else stack(runs), weights, float(inertia)

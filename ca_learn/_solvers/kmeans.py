"""Lloyd's alternation: assign each row to its nearest centre, then move the centres."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from scipy import sparse
from scipy.spatial.distance import cdist

from ca_learn._core.backend import (
    EPS,
    Array,
    copy,
    dense,
    double,
    eye,
    group_sums,
    inner,
    like,
    namespace,
    on_device,
    precision,
    rows_of,
    squared_norms,
    to_floats,
)
from ca_learn._core.blocks import add, map_rows, reduce_rows
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.threads import n_threads, on_own_threads, serial_blas

_MOMENTUM = 0.85  # anything from 0.7 to 1 does about as well


class Clusters(NamedTuple):
    """The result of one assignment."""

    pulls: Array  # (k, d) the weighted sum of (row - centre) over each cluster
    weights: Array  # (k,)
    inertia: Any  # a scalar, which may be on a device

    def inertia_about(self, shifts: Array) -> Any:
        return self.inertia - (2 * inner(shifts, self.pulls) - self.weights @ squared_norms(shifts))

    def about(self, shifts: Array) -> Clusters:
        """The same clusters, measured from centres moved by `shifts`."""
        pulls = -self.weights[:, None] * shifts
        pulls += self.pulls
        return Clusters(pulls, self.weights, self.inertia_about(shifts))


class Points(NamedTuple):
    X: Array
    weights: Array = None
    spherical: bool = False  # rows count by their direction alone

    def reduce(self, statistic: Callable[..., Any], merge: Any, k: int) -> Any:
        def of_block(block: Array, w: Array) -> Any:
            return statistic(unit_rows(block) if self.spherical else block, w)

        return reduce_rows(of_block, merge, self.X, self.weights, width=k, min_rows=self._rows(k))

    def map(self, function: Callable[[Array], Array], k: int) -> Array:
        def of_block(block: Array) -> Array:
            return function(unit_rows(block) if self.spherical else block)

        return map_rows(of_block, self.X, width=k, min_rows=self._rows(k))

    def _rows(self, k: int) -> int:
        """Each block pays for some dense k x d arrays, which many sparse rows must share."""
        if not sparse.issparse(self.X):
            return min(1024, max(4 * k, 2**24 // max(k, 32) // self.X.shape[1]))
        return max(1024, min(self.X.shape[0] // n_threads() + 1, 2**22 // k))


def centre_gaps(centres: Array) -> Array:
    """Squared distances between the centres, huge on the diagonal."""
    centres, (k, d) = double(centres), centres.shape
    if k * k * d < 2**17 and not on_device(centres):
        gaps = cdist(centres, centres, "sqeuclidean")
        gaps.flat[:: k + 1] = 1e300
        return gaps
    anchors, diagonal = Anchors(centres), 1e300 * eye(k, centres)
    with serial_blas():  # or its threads would spin through the pass that follows
        gaps = anchors.squared_distances(centres) + diagonal
    if namespace(gaps).min(gaps) > 1e-8 * anchors.radius2:
        return gaps
    return Anchors(centres, resolution=0).squared_distances(centres) + diagonal


def anchors_for(centres: Array, X: Array) -> Anchors:
    """Precise enough to tell the two closest centres apart."""
    # Sparse rows have no plain differences to fall back on, and a device would have to stop
    # and tell the host whether float32 will do.
    if sparse.issparse(X) or on_device(X):
        return Anchors(double(like(centres, X)))
    resolution = 1e-4 * float(namespace(centres).min(centre_gaps(centres)))
    return Anchors(like(centres, X), resolution)


def nearest(anchors: Anchors, block: Array) -> Array:
    return namespace(block).argmin(anchors.scores(block), axis=1)


def own_distances(anchors: Anchors, block: Array) -> tuple[Array, Array]:
    """Each row's nearest centre, and its squared distance by plain differences."""
    if sparse.issparse(block):
        distances = anchors.squared_distances(double(block))
        return distances.argmin(axis=1), double(distances.min(axis=1))
    labels = nearest(anchors, block)
    gaps = rows_of(anchors.points, labels)
    gaps -= like(block, gaps)
    return labels, double(squared_norms(gaps))


def measured(anchors: Anchors, block: Array) -> tuple[Array, Array, Array, Array]:
    """Each row's nearest centre and squared distance; the rows and centres about one point."""
    xp, centres = namespace(anchors.points), double(anchors.points)
    if sparse.issparse(block):
        return *own_distances(anchors, block), double(block), centres
    block = like(block, anchors.points)
    rows = anchors.centred(block)[0]
    scores = anchors.scores(block, (rows, None))
    labels = xp.argmin(scores, axis=1)
    if not (anchors.by_differences or on_device(block)):
        lengths, least = squared_norms(rows), 1e-3 if precision(rows) == EPS else 0.1
        distances = double(xp.take_along_axis(scores, labels[:, None], axis=1)[:, 0] + lengths)
        if xp.sum(distances) >= least * xp.sum(lengths):  # or the sum may have cancelled
            return labels, distances, rows, centres - double(anchors.origin)
    rows = block - rows_of(anchors.points, labels)
    return labels, double(squared_norms(rows)), rows, 0.0


def assign(points: Points, centres: Array) -> Clusters:
    """One pass of matrix products."""
    xp, k, anchors = namespace(centres), centres.shape[0], anchors_for(centres, points.X)

    def of_block(block: Array, w: Array) -> tuple[Array, Array, Array]:
        labels, distances, rows, origins = measured(anchors, block)
        sums, weights = group_sums(rows, labels, k, w)
        pulls = double(sums) - weights[:, None] * origins
        return pulls, weights, xp.sum(distances) if w is None else distances @ w

    found = Clusters(*points.reduce(of_block, add, k))
    return found if anchors.points is centres else found.about(centres - double(anchors.points))


def move_centres(centres: Array, found: Clusters, spherical: bool) -> Array:
    xp = namespace(centres)
    means = found.pulls / xp.where(found.weights > 0, found.weights, 1.0)[:, None]
    means += centres
    if not spherical:
        return means
    return xp.where(squared_norms(means)[:, None] > 0, unit_rows(means), centres)


def _refill(points: Points, centres: Array, empty: Array) -> Array:
    """Move each empty cluster's centre to the row that is then farthest from any."""
    xp, centres = namespace(centres), copy(centres)

    def farthest(block: Array, w: Array) -> tuple[float, Array]:
        distances = own_distances(anchors, block)[1]
        if w is not None:
            distances = xp.where(w > 0, distances, 0.0)
        if points.spherical:
            distances = xp.where(squared_norms(block) > 0, distances, 0.0)
        i = int(xp.argmax(distances))
        return float(distances[i]), double(dense(block[i : i + 1, :]))[0, :]

    for j in map(int, xp.nonzero(empty)[0]):
        anchors = anchors_for(centres, points.X)
        distance, row = points.reduce(
            farthest, lambda a, b: a if a[0] >= b[0] else b, empty.shape[0]
        )
        if distance <= 1e-13 * anchors.radius2 * sparse.issparse(points.X) + 1e-28 * float(
            row @ row
        ):
            break  # fewer distinct rows than clusters
        centres[j, :] = row
    return centres


@on_own_threads
def lloyd(
    points: Points,
    centres: Array,
    tol: float,
    assign_to: Callable[[Array], Clusters],
    extrapolate: bool = False,
) -> Steps:
    """The state is the centres, in float64, and the loss their inertia after the move.

    It has converged when a plain move lowers the inertia by less than `tol` of itself. Centres
    creep the same way for many steps, so to `extrapolate` is to assign the rows to points ahead
    of them. A step that this spoils is dropped.
    """
    xp, centres = namespace(centres), double(centres)
    ahead, loss = centres, math.inf
    while True:
        found, plain = assign_to(ahead), ahead is centres
        moved = move_centres(ahead, found, points.spherical)
        before, after, size, lightest = to_floats(
            found.inertia,
            found.inertia_about(moved - ahead),
            found.weights @ squared_norms(moved),
            xp.min(found.weights),
        )
        after = max(after, 0.0)
        if not plain and (after > loss or lightest <= 0):
            ahead = centres
            yield Step(centres, loss, False)
            continue
        # Below the last two terms, a move is the rounding of the sums or of the centres.
        least = tol * after + 1e-13 * after + 1e-30 * size
        converged, ahead = plain and before - after <= least, moved
        if lightest <= 0:
            refilled = _refill(points, moved, found.weights <= 0)
            converged = converged and bool(xp.all(refilled == moved))
            ahead = moved = refilled
        elif extrapolate and least < loss - after < math.inf:
            ahead = moved - centres  # in place from here: on text, the centres outweigh the rows
            ahead *= _MOMENTUM
            ahead += moved
            ahead = unit_rows(ahead) if points.spherical else ahead
        centres, loss = moved, after
        yield Step(centres, loss, converged)

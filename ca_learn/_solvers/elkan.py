"""Lloyd's assignment with the distances that the triangle inequality makes needless left out."""

from functools import partial

import numpy as np

from ca_learn._core.backend import Array, double, like, squared_norms
from ca_learn._core.blocks import add, in_memory
from ca_learn._core.iteration import Steps
from ca_learn._core.threads import parallel_fold
from ca_learn._solvers.kmeans import Clusters, Points, assign, centre_gaps, lloyd, move_centres
from ca_learn._solvers.nearest import (
    FEW_CENTRES,
    by_differences,
    contiguous_rows,
    has_few_features,
    is_large,
    label_and_weigh,
    shares_of_rows,
    two_nearest,
)


def k_means(points: Points, centres: Array, tol: float, algorithm: str = "auto") -> Steps:
    """Lloyd's iteration, by bounds where they pay; both routes take the same steps."""
    X, k = points.X, centres.shape[0]
    if (algorithm == "elkan" and in_memory(X)) or (algorithm == "auto" and is_large(X, k)):
        return lloyd(points, centres, tol, BoundedAssignment(points, k))
    return lloyd(points, centres, tol, partial(assign, points))


def online_step(points: Points, centres: Array, seen: Array) -> tuple[Array, Array, Array, float]:
    """Move each centre to the mean of its new rows and of the weight that it has `seen`.

    Returns the centres as they will be stored, their weights, and the labels and inertia then.
    """
    k = centres.shape[0]
    bounded = BoundedAssignment(points, k) if by_differences(points.X, k) else None
    found = bounded(centres) if bounded else assign(points, centres)
    found = found._replace(weights=found.weights + seen)
    moved = like(move_centres(centres, found, points.spherical), points.X)
    # An inertia found by updating keeps its digits only if the move took little of it.
    if bounded and (inertia := bounded(double(moved)).inertia) > found.inertia / 2:
        return moved, found.weights, bounded.labels, float(inertia)
    labels, _, inertia = label_and_weigh(points, moved)
    return moved, found.weights, labels, inertia


class BoundedAssignment:
    """Call it with each new set of centres; it remembers the rows' labels and bounds.

    A bound is stored plus the distance that its centre had travelled by then, so that
    none needs updating. Sums change only for the rows that change cluster. Each row has one
    lower bound (Hamerly), and one for every centre (Elkan) where a distance costs much more
    than a test and the bounds are no larger than twice the data.
    """

    def __init__(self, points: Points, k: int) -> None:
        self.X = contiguous_rows(points)
        n, d = self.X.shape
        self.weights = np.ones(n) if points.weights is None else np.array(points.weights)
        self.labels, self.upper, self.lower = np.zeros(n, np.int32), np.full(n, np.inf), np.zeros(n)
        each_bound = k > FEW_CENTRES and not has_few_features(k, d)
        self.each_lower = np.zeros((n, k), self.X.dtype) if each_bound else None
        self.travel, self.fastest_travel = np.zeros(k), 0.0
        self.centres: Array = None
        self.found, self.members = Clusters(np.zeros((k, d)), np.zeros(k), 0.0), np.zeros(k)

    def __call__(self, centres: Array) -> Clusters:
        from ca_learn._solvers import elkan_loops as loops

        X, used, first = self.X, centres.astype(self.X.dtype, order="C"), self.centres is None
        if not first:
            shifts = used - self.centres
            self.found, lengths = self.found.about(shifts), np.sqrt(squared_norms(shifts))
            self.travel += lengths
            self.fastest_travel += lengths.max()
        self.centres = double(used)
        state = self.travel, self.fastest_travel, self.labels, self.upper, self.lower
        (doubtful,) = loops.in_doubt(*state).nonzero()
        if self.each_lower is not None:
            half_gaps = np.sqrt(centre_gaps(self.centres)) * (0.5 - 1e-6)

        def of_part(part: slice) -> tuple[Array, Array]:
            rows = doubtful[part]
            old = self.labels[rows] - first  # at first -1, for none
            if self.each_lower is None:
                loops.relabel(rows, *two_nearest(X, rows, used), *state)
            else:
                loops.relabel_by_each_bound(X, rows, used, *state, half_gaps, self.each_lower)
            change = np.zeros(used.shape), np.zeros((3, len(used)))
            loops.move_rows(X, rows, old, self.labels, self.weights, used, *change)
            return change

        pulls, totals = parallel_fold(of_part, add, shares_of_rows(len(doubtful), *used.shape))
        pulls += self.found.pulls
        weights, self.members = self.found.weights + totals[0], self.members + totals[2]
        if not self.members.all():  # an emptied cluster's sums are rounding noise
            pulls[self.members == 0] = weights[self.members == 0] = 0
        self.found = Clusters(pulls, weights, self.found.inertia + totals[1].sum())
        rounded = centres - self.centres
        return self.found.about(rounded) if rounded.any() else self.found

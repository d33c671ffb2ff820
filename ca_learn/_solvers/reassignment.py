"""Lloyd's assignment for rows in memory, which redoes only what can have changed."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ca_learn._core.backend import (
    EPS,
    Array,
    double,
    group_sums,
    group_weights,
    less_row,
    like,
    squared_norms,
)
from ca_learn._core.blocks import add, in_memory
from ca_learn._core.distances import unit_rows
from ca_learn._core.iteration import Steps
from ca_learn._core.moments import near_zero
from ca_learn._core.threads import even_slices, parallel_fold, parallel_map
from ca_learn._solvers.kmeans import (
    Clusters,
    Points,
    assign,
    centre_gaps,
    lloyd,
    move_centres,
)
from ca_learn._solvers.nearest import (
    FEW_CENTRES,
    by_differences,
    contiguous_rows,
    has_few_features,
    is_large,
    label_and_weigh,
    labels_of,
    last_true,
    shares_of_rows,
    two_nearest,
)

Changes = tuple[Array, Array, float, Array]
"""In the clusters' pulls, weights, inertia and numbers of rows."""


def k_means(
    points: Points, centres: Array, tol: float, algorithm: str = "auto", extrapolate: bool = False
) -> Steps:
    """Lloyd's iteration, by bounds where X is in memory; every route takes the same steps."""
    return lloyd(points, centres, tol, _route(points, centres.shape[0], algorithm), extrapolate)


def _route(points: Points, k: int, algorithm: str) -> Callable[[Array], Clusters]:
    X = points.X
    if (algorithm == "elkan" and in_memory(X)) or (algorithm == "auto" and is_large(X, k)):
        return BoundedAssignment(points, k)
    if algorithm == "auto" and in_memory(X):
        return MarginAssignment(points, k)
    if algorithm == "auto" and sparse.issparse(X):
        return SparseAssignment(points, k)
    return partial(assign, points)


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


class SparseAssignment:
    """Every row is ranked anew, but sums change only for those that change cluster."""

    def __init__(self, points: Points, k: int) -> None:
        X, self.origin = near_zero(double(unit_rows(points.X) if points.spherical else points.X))
        weights = np.ones(X.shape[0]) if points.weights is None else points.weights
        self.points, self.squares = Points(X, weights), weights @ squared_norms(X)
        self.labels, self.sums = np.full(X.shape[0], -1), np.zeros((k, X.shape[1]))

    def __call__(self, centres: Array) -> Clusters:
        (X, weights, _), k = self.points, len(centres)
        centres = centres - self.origin if self.origin.any() else centres
        old, new = self.labels, labels_of(self.points, centres)
        moved = np.flatnonzero(old != new)
        if 3 * len(moved) > len(new):
            self.sums = group_sums(X, new, k, weights)[0]
        elif len(moved):  # a row that moves joins one cluster, and leaves another
            rows = X[np.concatenate([moved, moved])]
            clusters = np.concatenate([new[moved], old[moved]])
            self.sums += group_sums(
                rows, clusters, k, np.concatenate([weights[moved], -weights[moved]])
            )[0]
        self.labels, totals = new, group_weights(new, k, weights)
        self.sums[totals == 0] = 0  # an emptied cluster's sums are rounding noise
        return Clusters(self.sums, totals, self.squares).about(centres)


class Reassignment:
    """Call it with each new set of centres. Sums change only for the rows that change cluster.

    Bounds on a row's distances tell when it must be measured again. They are stored plus the
    distance that the centres had travelled by then, so that none needs updating.
    """

    def __init__(self, points: Points, k: int) -> None:
        self.X = contiguous_rows(points)
        n, d = self.X.shape
        self.weights = np.ones(n) if points.weights is None else np.array(points.weights)
        self.labels = np.zeros(n, np.int32)
        self.centres: Array = None
        self.travel, self.fastest_travel = np.zeros(k), 0.0
        self.found, self.members = Clusters(np.zeros((k, d)), np.zeros(k), 0.0), np.zeros(k)

    def __call__(self, centres: Array) -> Clusters:
        used = centres.astype(self.X.dtype, order="C")
        found, first = self.found, self.centres is None
        if not first:
            shifts = used - self.centres
            found, lengths = found.about(shifts), np.sqrt(squared_norms(shifts))
            self.travel += lengths
            self.fastest_travel += lengths.max()
        self.centres = double(used)
        pulls, weights, inertia, members = self._relabel(used, first)
        pulls += found.pulls
        weights, self.members = found.weights + weights, self.members + members
        if not self.members.all():  # an emptied cluster's sums are rounding noise
            pulls[self.members == 0] = weights[self.members == 0] = 0
        self.found = Clusters(pulls, weights, found.inertia + inertia)
        rounded = centres - self.centres
        return self.found.about(rounded) if rounded.any() else self.found

    def _relabel(self, centres: Array, first: bool) -> Changes:
        raise NotImplementedError


class MarginAssignment(Reassignment):
    """For small data, in NumPy: a row's bound is the margin between its two nearest centres."""

    def __init__(self, points: Points, k: int) -> None:
        super().__init__(points, k)
        self.origin = np.full(len(self.X), 1 / len(self.X)) @ self.X
        self.centred = less_row(self.X, self.origin)
        self.norms, self.margins = squared_norms(self.centred), np.zeros(len(self.X))

    def _measure(self, rows: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, and at most its margin."""
        centres, norms = self.centres - self.origin, self.norms[rows]
        lengths = squared_norms(centres)
        scores = -2 * centres @ self.centred.take(rows, axis=0).T
        scores += lengths[:, None]
        least = scores.min(axis=0)
        labels = last_true(scores == least)
        scores.reshape(-1)[labels * len(rows) + np.arange(len(rows))] = np.inf
        rounding = 2 * (centres.shape[1] + 4) * EPS * (norms + lengths.max())
        second = np.maximum(scores.min(axis=0) + norms - rounding, 0)
        margins = np.sqrt(second) - np.sqrt(least + norms + rounding)
        if (unclear := margins <= 0).any():
            exact = cdist(self.X[rows[unclear]], self.centres, "sqeuclidean")
            labels[unclear] = exact.argmin(axis=1)
        return labels, margins

    def _relabel(self, centres: Array, first: bool) -> Changes:
        spent = self.travel + self.fastest_travel
        (doubtful,) = (self.margins <= spent.take(self.labels)).nonzero()
        old, (new, margins) = self.labels[doubtful], self._measure(doubtful)
        self.labels[doubtful], self.margins[doubtful] = new, margins + spent[new]
        rows, clusters, weights = self.X, new, self.weights
        if not first:  # a row that moves joins one cluster, and leaves another
            moved = doubtful[changed := old != new]
            rows = self.X.take(np.concatenate([moved, moved]), axis=0)
            clusters = np.concatenate([new[changed], old[changed]])
            weights = np.concatenate([weights[moved], -weights[moved]])
        gaps, k = double(rows - centres.take(clusters, axis=0)), len(centres)
        members = group_weights(clusters, k, np.sign(weights))
        return *group_sums(gaps, clusters, k, weights), squared_norms(gaps) @ weights, members


class BoundedAssignment(Reassignment):
    """In compiled loops. Each row has an upper bound and one lower bound (Hamerly).

    It has one for every centre too (Elkan) where a distance costs much more than a test and the
    bounds are no larger than twice the data.
    """

    def __init__(self, points: Points, k: int) -> None:
        super().__init__(points, k)
        n, d = self.X.shape
        self.upper, self.lower = np.full(n, np.inf), np.zeros(n)
        self.runs = even_slices(n, n // 2**16)  # to look at the bounds on all threads
        each_bound = k > FEW_CENTRES and not has_few_features(k, d)
        self.each_lower = np.zeros((n, k), self.X.dtype) if each_bound else None

    def _relabel(self, centres: Array, first: bool) -> Changes:
        from ca_learn._solvers import reassignment_loops as loops

        X, travels = self.X, (self.travel, self.fastest_travel)
        state = *travels, self.labels, self.upper, self.lower

        def in_doubt(run: slice) -> Array:
            mask = loops.in_doubt(*travels, self.labels[run], self.upper[run], self.lower[run])
            return mask.nonzero()[0] + run.start

        doubtful = np.concatenate(parallel_map(in_doubt, self.runs))
        if self.each_lower is not None:
            half_gaps = np.sqrt(centre_gaps(self.centres)) * (0.5 - 1e-6)

        def of_part(part: slice) -> tuple[Array, Array]:
            rows = doubtful[part]
            old = self.labels[rows] - first  # at first -1, for none
            if self.each_lower is None:
                loops.relabel(rows, *two_nearest(X, rows, centres), *state)
            else:
                loops.relabel_by_each_bound(X, rows, centres, *state, half_gaps, self.each_lower)
            change = np.zeros(centres.shape), np.zeros((3, len(centres)))
            loops.move_rows(X, rows, old, self.labels, self.weights, centres, *change)
            return change

        pulls, totals = parallel_fold(of_part, add, shares_of_rows(len(doubtful), *centres.shape))
        return pulls, totals[0], totals[1].sum(), totals[2]

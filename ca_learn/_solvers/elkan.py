"""Lloyd's assignment with the distances that the triangle inequality makes needless left out."""

import numpy as np

from ca_learn._core.backend import Array, double, is_dask, squared_norms, stack
from ca_learn._core.blocks import add, is_streamed
from ca_learn._core.distances import unit_rows
from ca_learn._core.iteration import Steps
from ca_learn._core.products import worth_compiling
from ca_learn._core.threads import even_slices, n_threads, parallel_fold
from ca_learn._solvers.kmeans import Clusters, Points, assign, centre_gaps, label_rows, lloyd

_MANY = 48  # features, from which a distance costs much more than a test of its bound


def k_means(points: Points, centres: Array, tol: float, algorithm: str = "auto") -> Steps:
    """Lloyd's iteration, by bounds where they pay; both routes take the same steps."""
    X, k = points.X, centres.shape[0]
    in_memory = _in_memory(X)
    large = in_memory and worth_compiling(X, X.shape[0] * (X.shape[1] + k))
    bounded = in_memory and k > 1 and (algorithm == "elkan" or (algorithm == "auto" and large))
    return lloyd(points, centres, tol, BoundedAssignment(points, k) if bounded else None)


def _products_do_not_pay(X: Array, k: int) -> bool:
    return X.shape[1] < _MANY and _in_memory(X) and worth_compiling(X, len(X) * (X.shape[1] + k))


def label_and_sum(points: Points, centres: Array) -> tuple[Clusters, Array]:
    """One assignment, and its labels, which are lazy for a Dask array."""
    if _products_do_not_pay(points.X, centres.shape[0]):
        assignment = BoundedAssignment(points, centres.shape[0])
        return assignment(double(centres)), assignment.labels
    found, labels = assign(points, double(centres), keep_labels=not is_dask(points.X))
    return found, label_rows(points, centres) if is_dask(points.X) else stack(labels)


def labels_of(points: Points, centres: Array) -> Array:
    """The labels of `label_and_sum`, by the same arithmetic."""
    if not _products_do_not_pay(points.X, centres.shape[0]):
        return label_rows(points, centres)
    assignment = BoundedAssignment(points, centres.shape[0])
    assignment(double(centres), with_sums=False)
    return assignment.labels


def _in_memory(X: Array) -> bool:
    return isinstance(X, np.ndarray) and not is_streamed(X)


class BoundedAssignment:
    """Call it with each new set of centres; it remembers the rows' labels and bounds.

    A bound is stored plus the distance that its centre had travelled by then, so that
    none needs updating. Sums change only for the rows that change cluster.
    """

    def __init__(self, points: Points, k: int) -> None:
        self.X = np.ascontiguousarray(unit_rows(points.X) if points.spherical else points.X)
        (n, d), dtype = self.X.shape, self.X.dtype
        self.weights = np.ones(n) if points.weights is None else np.array(points.weights)
        self.labels = np.full(n, -1, np.int32)
        self.upper, self.lower = np.zeros(n), np.zeros(n)
        # A bound per centre (Elkan) pays once a distance costs much more than a test, and
        # while the bounds are no larger than the data; else one bound per row (Hamerly).
        self.each_lower = np.zeros((n, k if d >= _MANY and k <= 2 * d else 0), dtype)
        self.travel, self.fastest_travel = np.zeros(k), 0.0
        self.parts = even_slices(
            n, n_threads() * -(-n * d * k // 2**30) if n * (d * k + 100) > 2**24 else 1
        )
        self.centres: Array = None
        self.found = Clusters(np.zeros((k, d)), np.zeros(k), 0.0)
        self.members = np.zeros(k, np.int64)

    def __call__(self, centres: Array, with_sums: bool = True) -> Clusters:
        from ca_learn._solvers import elkan_loops as loops

        used = centres.astype(self.X.dtype)
        if self.centres is not None:
            shifts = used.astype(np.float64) - self.centres
            self.found = _about(self.found, shifts)
            lengths = np.sqrt(squared_norms(shifts))
            self.travel, self.fastest_travel = (
                self.travel + lengths,
                self.fastest_travel + lengths.max(),
            )
        self.centres = used.astype(np.float64)
        half_gaps = np.sqrt(centre_gaps(used)) * (0.5 - 1e-6)
        (k, d), shared = used.shape, (used, half_gaps.min(axis=1), self.travel, self.fastest_travel)

        def of_part(rows: slice) -> tuple[Array, ...]:
            X, old = self.X[rows], self.labels[rows].copy()
            state = self.labels[rows], self.upper[rows], self.lower[rows]
            if self.each_lower.size:
                loops.relabel_by_each_bound(X, *shared, *state, half_gaps, self.each_lower[rows])
            else:
                loops.relabel_by_all_distances(X, *shared, *state)
            sums = np.zeros((k, d)), np.zeros(k), np.zeros(k, np.int64)
            inertia = with_sums and loops.move_rows(
                X, self.weights[rows], used, old, self.labels[rows], *sums
            )
            return sums[0], sums[1], inertia, sums[2]

        *change, members = parallel_fold(of_part, add, self.parts)
        self.members += members
        pulls, weights, inertia = add(tuple(self.found), tuple(change))
        alive = self.members > 0  # an emptied cluster's sums are rounding noise
        self.found = Clusters(pulls * alive[:, None], weights * alive, inertia)
        return _about(self.found, centres - self.centres)


def _about(found: Clusters, shifts: Array) -> Clusters:
    """The same clusters, measured from centres moved by `shifts`."""
    inertia = (
        found.inertia - 2 * np.vdot(shifts, found.pulls) + found.weights @ squared_norms(shifts)
    )
    return Clusters(found.pulls - found.weights[:, None] * shifts, found.weights, inertia)

"""Lloyd's assignment with the distances that the triangle inequality makes needless left out."""

import numpy as np

from ca_learn._core.backend import Array, squared_norms
from ca_learn._core.blocks import add, is_streamed
from ca_learn._core.distances import unit_rows
from ca_learn._core.iteration import Steps
from ca_learn._core.products import worth_compiling
from ca_learn._core.threads import even_slices, n_threads, parallel_fold
from ca_learn._solvers.kmeans import Clusters, Points, centre_gaps, lloyd


def k_means(points: Points, centres: Array, tol: float, algorithm: str = "auto") -> Steps:
    """Lloyd's iteration, by bounds where they pay; both routes take the same steps."""
    X, k = points.X, centres.shape[0]
    in_memory = isinstance(X, np.ndarray) and not is_streamed(X)
    large = in_memory and worth_compiling(X, X.shape[0] * (X.shape[1] + k))
    bounded = in_memory and k > 1 and (algorithm == "elkan" or (algorithm == "auto" and large))
    return lloyd(points, centres, tol, BoundedAssignment(points, k) if bounded else None)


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
        self.each_lower = np.zeros((n, k if d >= 48 and k <= 2 * d else 0), dtype)
        self.travel, self.fastest_travel = np.zeros(k), 0.0
        self.parts = even_slices(
            n, n_threads() * -(-n * d * k // 2**30) if n * d * k > 2**24 else 1
        )
        self.centres: Array = None
        self.found = Clusters(np.zeros((k, d)), np.zeros(k), 0.0)
        self.members = np.zeros(k, np.int64)

    def __call__(self, centres: Array) -> Clusters:
        from ca_learn._solvers.elkan_loops import reassign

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
        half_gaps = np.sqrt(centre_gaps(used).clip(max=1e36)) * (0.5 - 1e-6)
        k, d = used.shape
        columns = np.full((d, k + -k % 8), 1e18, used.dtype)  # padded to whole vectors
        columns[:, :k] = used.T
        shared = (
            used,
            columns,
            half_gaps.astype(used.dtype),
            half_gaps.min(axis=1),
            self.travel,
            self.fastest_travel,
        )

        def of_part(rows: slice) -> tuple[Array, ...]:
            changes = np.zeros((k, d)), np.zeros(k), np.zeros(k, np.int64)
            state = self.labels[rows], self.upper[rows], self.lower[rows], self.each_lower[rows]
            inertia = reassign(self.X[rows], self.weights[rows], *shared, *state, *changes)
            return changes[0], changes[1], inertia, changes[2]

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

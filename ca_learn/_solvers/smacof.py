"""Stress MDS by majorisation (de Leeuw's SMACOF)."""

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial.distance import cdist, pdist, squareform

from ca_learn._core.backend import Array, positive_solver, squared_norms
from ca_learn._core.blocks import add
from ca_learn._core.iteration import Steps, accelerate, settle_rows
from ca_learn._core.products import split_gaps
from ca_learn._core.threads import even_slices, parallel_fold
from ca_learn._solvers.reweighted import solve_rows


def _ratios(targets: Array, distances: Array) -> Array:
    """targets / distances, and zero where points coincide."""
    distances[distances == 0] = np.inf
    return np.divide(targets, distances, out=distances)


def _guttman(Z: Array, targets: Array, weights: Array) -> tuple[Array, float]:
    """C Z and the stress, over the tiles of one triangle."""
    n = len(Z)
    parts, with_ones = even_slices(n, -(-n // 256)), np.column_stack([Z, np.ones(n)])

    def of_tile(pair: tuple[slice, slice]) -> tuple[Array, float]:
        (i, j), pull = pair, np.zeros_like(with_ones)
        distances, wanted = cdist(Z[i], Z[j]), targets[i, j]
        errors = distances - wanted
        if weights is not None:
            wanted = wanted * weights[i, j]
        stress = np.vdot(errors, errors if weights is None else errors * weights[i, j])
        ratios = _ratios(wanted, distances)
        pull[i] = ratios @ with_ones[j]
        if i != j:
            pull[j] = ratios.T @ with_ones[i]
        return pull, stress / 2 if i == j else stress

    pull, stress = parallel_fold(
        of_tile, add, [(i, j) for at, i in enumerate(parts) for j in parts[at:]]
    )
    return pull[:, -1:] * Z - pull[:, :-1], float(stress)


class Monotone:
    """The non-decreasing function of the dissimilarities that is nearest the distances.

    Tied dissimilarities share a value, and the result has a mean square of one.
    """

    def __init__(self, dissimilarities: Array, weights: Array) -> None:
        pairs = squareform(dissimilarities, checks=False)
        self.weights = np.ones(len(pairs)) if weights is None else squareform(weights, checks=False)
        self.levels, level_of = np.unique(pairs[self.weights > 0], return_inverse=True)
        self.level_of = np.zeros(len(pairs), np.intp)
        self.level_of[self.weights > 0] = level_of
        self.totals = np.bincount(self.level_of, self.weights)

    def values(self, Z: Array) -> Array:
        means = np.bincount(self.level_of, self.weights * pdist(Z)) / self.totals
        fitted = isotonic_regression(means, weights=self.totals).x
        return fitted * np.sqrt(self.totals.sum() / (self.totals @ fitted**2 or 1.0))

    def knots(self, Z: Array, most: int = 512) -> tuple[Array, Array]:
        kept = np.unique(np.linspace(0, len(self.levels) - 1, most).astype(int))
        return self.levels[kept], self.values(Z)[kept]


def smacof(
    start: Array, dissimilarities: Array, weights: Array, monotone: Monotone | None, eps: float
) -> Steps:
    """The state is the points, and the loss their raw stress, over pairs i < j."""
    n = len(start)
    if weights is not None:  # the constant fills the Laplacian's null space
        solve = positive_solver(np.diag(weights.sum(axis=1)) - weights + weights.mean())
    if monotone is None:
        weighted = dissimilarities if weights is None else dissimilarities * weights
        size = np.vecdot(dissimilarities, weighted).sum() / 2  # by rows, so no BLAS thread wakes
    else:
        size = monotone.totals.sum()

    def update(Z: Array) -> tuple[Array, float]:
        targets = (
            dissimilarities
            if monotone is None
            else squareform(monotone.values(Z)[monotone.level_of])
        )
        pulled, stress = _guttman(Z, targets, weights)
        return pulled / n if weights is None else solve(pulled), stress

    return accelerate(update, start, lambda before, after: before - after <= eps * size)


def place(targets: Array, Z: Array) -> Array:
    """Minimise each new point's own stress, from two starts; NaN targets are left out."""
    targets, seen = split_gaps(targets)
    shares = seen / np.maximum(seen.sum(axis=1, keepdims=True), 1)
    pulls, middles, allowed = targets * shares, shares @ Z, 1e-14 * squared_norms(Z).mean()

    def update(points: Array, pull: Array, middle: Array) -> tuple[Array, Array]:
        ratios = _ratios(pull, cdist(points, Z))
        moved = middle + ratios.sum(axis=1, keepdims=True) * points - ratios @ Z
        return moved, squared_norms(moved - points) > allowed

    def from_start(start: Array) -> tuple[Array, Array]:
        points = settle_rows(update, start, pulls, middles, max_iter=1000)
        return points, np.vecdot(shares, (cdist(points, Z) - targets) ** 2)[:, None]

    near, near_stress = from_start(_among_the_closest(targets, shares, Z))
    other, other_stress = from_start(_trilaterated(targets, shares, Z))
    return np.where(other_stress < (1 - 1e-6) * near_stress, other, near)


def _among_the_closest(targets: Array, shares: Array, Z: Array) -> Array:
    closeness = shares / (targets**2 + 1e-300 + 1e-24 * targets.max(axis=1, keepdims=True) ** 2)
    closeness = (closeness / (closeness.max(axis=1, keepdims=True) + 1e-300)) ** 2
    return closeness @ Z / (closeness.sum(axis=1, keepdims=True) + 1e-300)


def _trilaterated(targets: Array, shares: Array, Z: Array) -> Array:
    """Squared distances are linear in z and |z|^2.

    Their fit finds the right side of a thin embedding, which the steps could not cross.
    """
    design = np.vstack([Z.T, np.ones(len(Z))])
    right = shares * (squared_norms(Z) - targets**2) @ design.T / 2
    return solve_rows(shares, design, right)[:, :-1]

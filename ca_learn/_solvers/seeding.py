"""Starts for k-means, found on a small sample of the rows."""

import math

import numpy as np

from ca_learn._core.backend import (
    Array,
    beside,
    dense,
    double,
    group_sums,
    namespace,
    rows_of,
    stack,
    to_numpy,
)
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.iteration import run
from ca_learn._core.sampling import draw_rows
from ca_learn._core.threads import serial_blas
from ca_learn._solvers.elkan import assignment, k_means
from ca_learn._solvers.kmeans import (
    Points,
    centre_gaps,
    move_centres,
)
from ca_learn._solvers.nearest import distance_to_nearest


def _sample(points: Points, k: int, rng: np.random.Generator, seeds: Array = None) -> Points:
    """Rows far from all `seeds` are drawn more often, and weighted less for it."""

    def importance(rows: Array) -> Array:
        return distance_to_nearest(Points(rows, None, points.spherical), seeds)

    size = max(1024, 24 * k)
    drawn = draw_rows(points.X, points.weights, size, rng, None if seeds is None else importance)
    return Points(unit_rows(drawn.rows) if points.spherical else drawn.rows, drawn.weights)


def _pick(masses: Array, chances: np.ndarray) -> Array:
    xp = namespace(masses)
    cumulative = xp.cumulative_sum(masses)
    return xp.searchsorted(cumulative, beside(chances, masses) * cumulative[-1])


def _greedy_seeds(sample: Points, k: int, rng: np.random.Generator, seeds: Array = None) -> Array:
    """Add k seeds by greedy k-means++ (Arthur and Vassilvitskii, 2007)."""
    xp, rows, weights = namespace(sample.weights), sample.X, sample.weights
    if seeds is None:
        seeds, k = dense(rows_of(rows, _pick(weights, rng.uniform(size=1)))), k - 1
    closest = distance_to_nearest(sample, seeds)
    small = float(xp.sort(closest)[closest.shape[0] // 50])
    anchors, chosen = Anchors(rows, 1e-3 * small or math.inf), [double(seeds)]
    for chances in rng.uniform(size=(k, 2 + int(math.log(k + seeds.shape[0])))):
        candidates = dense(rows_of(rows, _pick(weights * closest, chances)))
        distances = xp.minimum(double(anchors.squared_distances(candidates)), closest)
        potentials = distances @ weights
        # Two candidates often tie exactly; rounding must not choose between them.
        best = int(xp.argmax(xp.astype(potentials <= xp.min(potentials) * (1 + 1e-7), xp.int8)))
        closest = distances[best, :]
        chosen.append(double(candidates[best : best + 1, :]))
    return stack(chosen)


def merge_down(centres: Array, weights: Array, k: int) -> tuple[Array, np.ndarray]:
    """Join the clusters that Ward's criterion finds cheapest until k are left.

    Returns their centres, and the one that each original cluster went to.
    """
    xp, went_to = namespace(centres), np.arange(centres.shape[0])
    weights = weights + 1e-30 * xp.max(weights)
    while (surplus := centres.shape[0] - k) > 0:
        shares = weights / xp.max(weights)
        costs = centre_gaps(centres) * (shares * shares[:, None] / (shares + shares[:, None]))
        costs = costs + costs.T
        partner, cost = to_numpy(xp.argmin(costs, axis=1)), to_numpy(xp.min(costs, axis=1))
        # Whole clusters in too many pieces account for this many of the cheapest.
        cheap = np.argsort(cost, kind="stable")[: surplus + 1]
        mutual = cheap[(partner[partner[cheap]] == cheap) & (cheap < partner[cheap])]
        mutual = mutual[:surplus] if len(mutual) else cheap[:1]
        target = np.arange(len(partner))
        target[partner[mutual]] = mutual
        target = np.unique(target, return_inverse=True)[1]
        origin = centres[0, :]
        sums, weights = group_sums(
            centres - origin, beside(target, centres), int(target.max()) + 1, weights
        )
        centres, went_to = origin + sums / weights[:, None], target[went_to]
    return centres, went_to


@serial_blas()
def careful_start(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Seed too many clusters, let them settle, and merge back down to k.

    k-means++ alone often leaves two seeds in one cluster and none in another, which
    Lloyd's steps cannot mend. The spare seeds are drawn with all the rows in view, so
    that a small distant cluster is not missed.
    """
    seeds = _greedy_seeds(_sample(points, k, rng), k, rng)
    sample = _sample(points, k, rng, seeds)
    seeds = _greedy_seeds(sample, k // 2 + 1, rng, seeds)
    assign_to = assignment(sample, seeds.shape[0])
    for _ in range(3):
        found = assign_to(seeds)
        seeds = move_centres(seeds, found, False)
    centres = run(k_means(sample, merge_down(seeds, found.weights, k)[0], 1e-3), 5).state
    return unit_rows(centres) if points.spherical else centres


def random_start(points: Points, k: int, rng: np.random.Generator) -> Array:
    """k rows drawn by weight, each at most once if there are enough."""
    sample = _sample(points, k, rng)
    chances = to_numpy(sample.weights) / float(namespace(sample.weights).sum(sample.weights))
    chosen = rng.choice(len(chances), k, replace=len(chances) < k, p=chances)
    return double(dense(rows_of(sample.X, chosen)))

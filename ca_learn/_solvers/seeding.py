"""Starts for k-means, found on a small sample of the rows."""

import math
from functools import partial

import numpy as np

from ca_learn._core.backend import (
    Array,
    at_least,
    beside,
    dense,
    double,
    group_sums,
    namespace,
    reciprocal,
    rows_of,
    scale_rows,
    stack,
    to_numpy,
    zeros,
)
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.iteration import run
from ca_learn._core.moments import effective_size
from ca_learn._core.sampling import draw_rows
from ca_learn._core.threads import serial_blas
from ca_learn._solvers.elkan import k_means
from ca_learn._solvers.kmeans import Points, anchors_for, centre_gaps
from ca_learn._solvers.nearest import distance_to_nearest


def _sample_size(k: int) -> int:
    return max(1024, 24 * k)


def _sample(points: Points, k: int, rng: np.random.Generator, seeds: Array = None) -> Points:
    """Rows far from all `seeds` are drawn more often, and weighted less for it."""

    def importance(rows: Array) -> Array:
        return distance_to_nearest(Points(rows, None, points.spherical), seeds)

    size = _sample_size(k)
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


def _settle(sample: Points, seeds: Array, k: int) -> tuple[Array, Array]:
    """A few steps in which a row joins the cluster whose inertia it raises least (Hartigan).

    That is m / (m + 1) of its squared distance, for m rows. In many dimensions the plain
    distance to a mean of few rows is mostly their noise, and small clusters would starve.
    """
    xp, total = namespace(seeds), float(namespace(seeds).sum(sample.weights))
    one_row = total / min(_sample_size(k), effective_size(total, sample.X.shape[0]))
    weights = zeros(seeds.shape[0], seeds)
    for step in range(8):
        anchors, members = anchors_for(seeds, sample.X), at_least(weights / one_row, 1.0)
        labels = sample.map(partial(_cheapest, anchors, members / (members + 1)), seeds.shape[0])
        rows, rest = anchors.centred(sample.X)
        sums, weights = group_sums(rows, labels, seeds.shape[0], sample.weights)
        origin = double(anchors.origin if rest is None else anchors.origin - rest)
        means = origin + scale_rows(double(sums), reciprocal(weights))
        seeds = xp.where(weights[:, None] > 0, means, seeds)
        if step >= 2 and xp.max(weights) < 2.5 * xp.mean(weights):
            break  # no cluster is hoarding the rows
    return seeds, weights


def _cheapest(anchors: Anchors, shares: Array, block: Array) -> Array:
    return namespace(shares).argmin(double(anchors.squared_distances(block)) * shares, axis=1)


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
    centres = run(k_means(sample, merge_down(*_settle(sample, seeds, k), k)[0], 1e-3), 5).state
    return unit_rows(centres) if points.spherical else centres


def random_start(points: Points, k: int, rng: np.random.Generator) -> Array:
    """k rows drawn by weight, each at most once if there are enough."""
    sample = _sample(points, k, rng)
    chances = to_numpy(sample.weights) / float(namespace(sample.weights).sum(sample.weights))
    chosen = rng.choice(len(chances), k, replace=len(chances) < k, p=chances)
    return double(dense(rows_of(sample.X, chosen)))

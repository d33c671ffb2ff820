"""Starts for k-means, found on a small sample of the rows."""

import math
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ca_learn._core.backend import (
    Array,
    at_least,
    beside,
    cast,
    count,
    dense,
    double,
    float_type,
    group_sums,
    is_dask,
    less_row,
    like,
    namespace,
    reciprocal,
    rows_of,
    scale_rows,
    squared_norms,
    stack,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import add, in_memory, map_rows
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.eigen import ONE_VECTOR
from ca_learn._core.iteration import run
from ca_learn._core.moments import effective_size
from ca_learn._core.sample import wide_covariance
from ca_learn._core.sampling import draw_rows
from ca_learn._core.threads import serial_blas
from ca_learn._solvers.kmeans import Points, anchors_for, centre_gaps
from ca_learn._solvers.nearest import distance_to_nearest
from ca_learn._solvers.reassignment import k_means

_STEPS_AT_ONCE = 12


def _sample_size(k: int) -> int:
    return max(1024, 24 * k)


def _sample(
    points: Points, k: int, rng: np.random.Generator, seeds: Array = None, order: Array = None
) -> Points:
    """Rows far from all `seeds` are drawn more often, and weighted less for it."""

    def importance(rows: Array) -> Array:
        return distance_to_nearest(Points(rows, None, points.spherical), seeds)

    size, favour = _sample_size(k), None if seeds is None else importance
    drawn = draw_rows(points.X, points.weights, size, rng, favour, order)
    return Points(unit_rows(drawn.rows) if points.spherical else drawn.rows, drawn.weights)


def _is_whole(sample: Points, points: Points, k: int) -> bool:
    """Whether every row was drawn, and would be if its weight stood for copies."""
    n, total = sample.X.shape[0], float(namespace(sample.weights).sum(sample.weights))
    if total > _sample_size(k) + 0.5 or is_dask(points.weights):
        return False
    return n == (points.X.shape[0] if points.weights is None else count(points.weights > 0))


def _safe_origin(sample: Points) -> Array:
    """The mean, so that the sample is centred once and not in every product; or None."""
    rows, weights = sample.X, sample.weights
    if not isinstance(rows, np.ndarray):
        return None
    mean = cast(weights / weights.sum(), rows.dtype) @ rows
    costs_short_rows_digits = mean @ mean > 4 * squared_norms(rows).min()
    return None if costs_short_rows_digits else mean


def _about(origin: Array, sample: Points) -> Points:
    if origin is None:
        return sample
    return sample._replace(X=map_rows(partial(less_row, row=origin), sample.X))


def _pick(masses: Array, chances: np.ndarray) -> Array:
    xp = namespace(masses)
    cumulative = xp.cumulative_sum(masses)
    return xp.searchsorted(cumulative, beside(chances, masses) * cumulative[-1])


def _greedy_seeds(sample: Points, k: int, rng: np.random.Generator, seeds: Array = None) -> Array:
    """Add k seeds by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Candidates for many steps are drawn and measured at once. Each is later tried only with the
    chance by which its distance has shrunk, which is as if it had just been drawn.
    """
    xp, rows, weights = namespace(sample.weights), sample.X, sample.weights
    if seeds is None:
        seeds, k = dense(rows_of(rows, _pick(weights, rng.uniform(size=1)))), k - 1
    if k == 0:
        return double(seeds)
    closest = distance_to_nearest(sample, seeds)
    small = float(xp.sort(closest)[closest.shape[0] // 50])
    trials = 2 + int(math.log(k + seeds.shape[0]))
    chosen: list[int] = []
    anchors = Anchors(rows, 1e-3 * small or math.inf)
    while len(chosen) < k:
        size = trials * min(k - len(chosen), _STEPS_AT_ONCE) + trials
        pool = _pick(weights * closest, rng.uniform(size=size))
        bars = rows_of(closest, pool) * beside(rng.uniform(size=size), closest)
        from_pool = anchors.squared_distances(rows_of(rows, pool))
        while len(chosen) < k:
            # Negated, so that a NaN cannot refuse every candidate for ever.
            tried = to_numpy(~(bars > rows_of(closest, pool))).nonzero()[0][:trials]
            if len(tried) < trials:
                break
            bars[: int(tried[-1]) + 1] = math.inf
            distances = xp.minimum(rows_of(from_pool, tried), closest)
            potentials = to_numpy(distances @ weights)
            # Two candidates often tie exactly; rounding must not choose between them.
            best = int((potentials <= potentials.min() * (1 + 1e-7)).argmax())
            closest = distances[best, :]
            chosen.append(int(pool[int(tried[best])]))
    return stack([double(seeds), double(dense(rows_of(rows, np.array(chosen))))])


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
        join = partial(_join_cheapest, anchors, members / (members + 1))
        heaviest, (sums, weights) = xp.max(weights), sample.reduce(join, add, seeds.shape[0])
        means = double(anchors.origin) + scale_rows(sums, reciprocal(weights))
        seeds = xp.where(weights[:, None] > 0, means, seeds)
        if step >= 2 and not 2.5 * xp.mean(weights) <= xp.max(weights) <= 0.95 * heaviest:
            break  # no cluster is hoarding the rows, or it has a right to them
    return seeds, weights


def _join_cheapest(anchors: Anchors, shares: Array, block: Array, w: Array) -> tuple[Array, Array]:
    """Each cluster's sum about the anchors' origin, and its weight."""
    rows, rest = centred = anchors.centred(block)
    costs = anchors.squared_distances(block, centred)
    costs *= like(shares, costs)
    sums, weights = group_sums(rows, namespace(costs).argmin(costs, axis=1), shares.shape[0], w)
    return double(sums) if rest is None else sums - weights[:, None] * rest, weights


def merge_down(centres: Array, weights: Array, k: int) -> tuple[Array, np.ndarray]:
    """Join the clusters that Ward's criterion finds cheapest until k are left.

    Returns their centres, and the one that each original cluster went to.
    """
    xp, went_to = namespace(centres), np.arange(centres.shape[0])
    weights = weights + 1e-30 * xp.max(weights)
    gaps, shares = to_numpy(centre_gaps(centres)), to_numpy(weights / xp.max(weights))
    while (surplus := len(gaps) - k) > 0:
        np.fill_diagonal(gaps, np.inf)
        costs = (gaps + gaps.T) * (shares * shares[:, None] / (shares + shares[:, None]))
        partner, cost = costs.argmin(axis=1), costs.min(axis=1)
        # Whole clusters in too many pieces account for this many of the cheapest.
        cheap = np.argsort(cost, kind="stable")[: surplus + 1]
        mutual = cheap[(partner[partner[cheap]] == cheap) & (cheap < partner[cheap])]
        mutual = mutual[:surplus] if len(mutual) else cheap[:1]
        target = np.arange(len(partner))
        target[partner[mutual]] = mutual
        target = np.unique(target, return_inverse=True)[1]
        (gaps, shares), went_to = _joined_gaps(gaps, target, shares), target[went_to]
    origin = centres[0, :]
    sums, weights = group_sums(centres - origin, beside(went_to, centres), len(gaps), weights)
    return origin + sums / weights[:, None], went_to


def _joined_gaps(gaps: np.ndarray, groups: np.ndarray, weights: np.ndarray) -> tuple[Array, Array]:
    """Squared distances between the groups' means, from their members'; and their weights."""
    np.fill_diagonal(gaps, 0)
    for _ in range(2):
        sums, totals = group_sums(gaps.T, groups, groups.max() + 1, weights)
        gaps = sums / totals[:, None]
    spreads = gaps.diagonal() / 2
    return gaps - spreads - spreads[:, None], totals


@serial_blas()
def careful_start(points: Points, k: int, rng: np.random.Generator) -> Array:
    """Seed too many clusters, let them settle, and merge back down to k.

    k-means++ alone often leaves two seeds in one cluster and none in another, which
    Lloyd's steps cannot mend. The spare seeds are drawn with all the rows in view, so
    that a small distant cluster is not missed.
    """
    n, d = points.X.shape
    centres = None
    passes = 2 * k + 40  # over the rows, against which their products with each other may pay
    if in_memory(points.X) and d > 2 * n and n < passes * ONE_VECTOR:
        centres = _in_row_space(points, k, rng)
    if centres is None:
        centres = _seed_and_merge(points, k, rng)
    return unit_rows(centres) if points.spherical else centres


def _seed_and_merge(points: Points, k: int, rng: np.random.Generator, order: Array = None) -> Array:
    sample = _sample(points, k, rng, order=order)
    origin = _safe_origin(sample)
    shift = 0.0 if origin is None else origin
    seeds = _greedy_seeds(sample := _about(origin, sample), k, rng)
    if not _is_whole(sample, points, k):
        sample = _about(origin, _sample(points, k, rng, seeds + shift, order))
    seeds = _greedy_seeds(sample, k // 2 + 1, rng, seeds)
    return _refine(sample, seeds, k) + shift


def _refine(sample: Points, seeds: Array, k: int) -> Array:
    def refined(sample: Points, seeds: Array) -> Array:
        return run(k_means(sample, merge_down(*_settle(sample, seeds, k), k)[0], 1e-3), 5).state

    if not sparse.issparse(sample.X):
        return refined(sample, seeds)
    # The centres are dense, so each step pays for every column, and a sample leaves many empty.
    used, centres = seeds.any(axis=0), np.zeros((k, seeds.shape[1]))
    used[0] = used[sample.X.indices] = True
    centres[:, used] = refined(sample._replace(X=sample.X[:, used]), seeds.compress(used, axis=1))
    return centres


def _in_row_space(points: Points, k: int, rng: np.random.Generator) -> Array:
    """The same start, from n coordinates with the same distances; None if rounding blurs them."""
    X = unit_rows(points.X) if points.spherical else points.X
    S = wide_covariance(X, float_type(X))
    products = S.row_products()
    # One more coordinate, the same for every row, gives centred rows their full rank.
    products += products.trace() / len(X) ** 2
    Z, failed = lapack.dpotrf(products, lower=True)
    if failed or Z.diagonal().min() ** 2 <= S.eps**0.5 * products.diagonal().max():
        return None
    centres = _seed_and_merge(Points(np.ascontiguousarray(Z), points.weights), k, rng, points.X)
    shares = lapack.dtrtrs(Z, centres.T, lower=True, trans=1)[0].T
    return S.origin + S.offsets + S.combine(shares / S.row_scale)


def random_start(points: Points, k: int, rng: np.random.Generator) -> Array:
    """k rows drawn by weight, each at most once if there are enough."""
    sample = _sample(points, k, rng)
    chances = to_numpy(sample.weights) / float(namespace(sample.weights).sum(sample.weights))
    chosen = rng.choice(len(chances), k, replace=len(chances) < k, p=chances)
    return double(dense(rows_of(sample.X, chosen)))

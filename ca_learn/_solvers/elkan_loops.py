"""The compiled loops of `elkan.BoundedAssignment`. Distances are plain differences.

Both update labels and bounds in place. `upper` is less the travel of the row's own centre,
`lower` plus that of the fastest centre, and `each_lower` plus that of each.
"""

import numpy as np

from ca_learn._core.compiled import compiled

BATCH = 128


@compiled
def _distance(x: np.ndarray, centre: np.ndarray) -> float:
    total = x.dtype.type(0)
    for f in range(len(x)):
        total += (x[f] - centre[f]) * (x[f] - centre[f])
    return np.sqrt(total)


@compiled
def move_rows(
    X: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    pulls: np.ndarray,
    cluster_weights: np.ndarray,
    members: np.ndarray,
) -> float:
    """Add to the last three, and return for the inertia, what the changed labels change."""
    inertia = 0.0
    for i in range(len(X)):
        if old[i] != new[i] and weights[i] > 0:
            for j, sign in ((new[i], 1), (old[i], -1)):
                if j >= 0:
                    weight, total = sign * weights[i], 0.0
                    for f in range(X.shape[1]):
                        gap = np.float64(X[i, f] - centres[j, f])
                        pulls[j, f] += weight * gap
                        total += gap * gap
                    inertia += weight * total
                    cluster_weights[j] += weight
                    members[j] += sign
    return inertia


@compiled
def relabel_by_all_distances(
    X: np.ndarray,
    centres: np.ndarray,
    nearest_half_gap: np.ndarray,
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> None:
    """For few features: the rows in doubt are gathered, and the loops run across them."""
    (n, d), i = X.shape, 0
    rows, best = np.zeros(BATCH, np.uint64), np.zeros(BATCH, np.int32)
    columns, squares = np.zeros((d, BATCH), X.dtype), np.empty(BATCH, X.dtype)
    first, second = np.empty(BATCH, X.dtype), np.empty(BATCH, X.dtype)
    while i < n:
        m = 0
        while i < n and m < BATCH:
            j, rows[m] = np.uint64(max(labels[i], 0)), i
            m += (labels[i] < 0) | (
                upper[i] + travel[j] > max(lower[i] - fastest_travel, nearest_half_gap[j])
            )
            i += 1
        for s in range(m):
            for f in range(d):
                columns[f, s] = X[rows[s], f]
        for s in range(BATCH):
            first[s] = second[s] = np.inf
        for c in range(len(centres)):
            for s in range(BATCH):
                squares[s] = 0
            for f in range(d):
                value = centres[c, f]
                for s in range(BATCH):
                    squares[s] += (columns[f, s] - value) * (columns[f, s] - value)
            for s in range(BATCH):
                square, nearest = squares[s], first[s]
                loser = nearest if square < nearest else square
                second[s] = loser if loser < second[s] else second[s]
                best[s] = np.int32(c) if square < nearest else best[s]
                first[s] = square if square < nearest else nearest
        for s in range(m):
            labels[rows[s]] = best[s]
            upper[rows[s]] = np.sqrt(first[s]) - travel[best[s]]
            lower[rows[s]] = np.sqrt(second[s]) + fastest_travel


@compiled
def relabel_by_each_bound(
    X: np.ndarray,
    centres: np.ndarray,
    nearest_half_gap: np.ndarray,
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    half_gaps: np.ndarray,
    each_lower: np.ndarray,
) -> None:
    """For many features: a distance is computed only if its own bound leaves a doubt."""
    for i in range(len(X)):
        best, exact = max(labels[i], 0), labels[i] < 0
        distance = upper[i] + travel[best]
        if not exact and distance <= max(lower[i] - fastest_travel, nearest_half_gap[best]):
            continue
        x, bounds, gaps, second, doubtful = X[i], each_lower[i], half_gaps[best], np.inf, 0
        for j in range(len(centres)):  # one vectorised look usually settles it
            doubtful += (bounds[j] - travel[j] < distance) & (gaps[j] < distance)
        if doubtful == 0 and not exact:
            continue
        distance = _distance(x, centres[best])
        for j in range(len(centres)):
            if j != best:
                bound = max(bounds[j] - travel[j], 2 * half_gaps[best, j] - distance)
                if bound < distance:
                    bound = _distance(x, centres[j])
                    bounds[j] = bound + travel[j]
                    if bound < distance:
                        bounds[best] = distance + travel[best]
                        best, distance, bound = j, bound, distance
                second = min(second, bound)
        labels[i], upper[i], lower[i] = best, distance - travel[best], second + fastest_travel

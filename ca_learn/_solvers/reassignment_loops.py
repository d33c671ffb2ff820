"""The compiled loops of `reassignment.BoundedAssignment`. Distances are plain differences.

`upper` is less the travel of the row's own centre, `lower` plus that of the fastest centre,
and `each_lower` plus that of each. Relabelling updates them in place.
"""

import numpy as np

from ca_learn._core.compiled import compiled
from ca_learn._solvers.nearest_loops import squared_distance


@compiled
def in_doubt(
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> np.ndarray:
    """Which rows the bounds no longer tie to their centre, by more than rounding."""
    doubtful = np.empty(len(labels), np.bool_)
    for i in range(len(labels)):
        doubtful[i] = (
            1.00001 * (upper[i] + travel[np.uint64(labels[i])]) >= lower[i] - fastest_travel
        )
    return doubtful


@compiled
def relabel(
    rows: np.ndarray,
    best: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
) -> None:
    """For rows that were measured against every centre."""
    for s in range(len(rows)):
        i, j = np.uint64(rows[s]), np.uint64(best[s])
        labels[i], upper[i] = j, np.sqrt(first[s]) - travel[j]
        lower[i] = np.sqrt(second[s]) + fastest_travel


@compiled
def relabel_by_each_bound(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    half_gaps: np.ndarray,
    each_lower: np.ndarray,
) -> None:
    """A distance is computed only if its own bound leaves a doubt."""
    for i in rows:
        best = labels[i]
        distance = upper[i] + travel[best]
        x, bounds, gaps, second, doubtful = X[i], each_lower[i], half_gaps[best], np.inf, 0
        for j in range(len(centres)):  # one vectorised look usually settles it
            doubtful += (bounds[j] - travel[j] < distance) & (gaps[j] < distance)
        if doubtful == 0:
            continue
        distance = np.sqrt(squared_distance(x, centres[best]))
        for j in range(len(centres)):
            if j != best:
                bound = max(bounds[j] - travel[j], 2 * half_gaps[best, j] - distance)
                if bound < distance:
                    bound = np.sqrt(squared_distance(x, centres[j]))
                    bounds[j] = bound + travel[j]
                    if bound < distance:
                        bounds[best] = distance + travel[best]
                        best, distance, bound = j, bound, distance
                second = min(second, bound)
        labels[i], upper[i], lower[i] = best, distance - travel[best], second + fastest_travel


@compiled
def move_rows(
    X: np.ndarray,
    rows: np.ndarray,
    old: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    pulls: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add what the new labels of `rows` change. An old label of -1 means none.

    `totals` has each cluster's weight, inertia and number of rows.
    """
    for s in range(len(rows)):
        i = np.uint64(rows[s])
        if old[s] != labels[i] and weights[i] > 0:
            for j, sign in ((labels[i], 1), (old[s], -1)):
                if j >= 0:
                    weight, square, pull, centre = sign * weights[i], 0.0, pulls[j], centres[j]
                    for f in range(len(centre)):
                        gap = np.float64(X[i, f] - centre[f])
                        pull[f] += weight * gap
                        square += gap * gap
                    totals[0, j] += weight
                    totals[1, j] += weight * square
                    totals[2, j] += sign

"""The compiled loop of `elkan.BoundedAssignment`. Distances are plain differences."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def _distance(x: np.ndarray, centre: np.ndarray) -> float:
    total = x.dtype.type(0)
    for f in range(len(x)):
        total += (x[f] - centre[f]) * (x[f] - centre[f])
    return np.sqrt(total)


@compiled
def _two_nearest(
    x: np.ndarray, columns: np.ndarray, squares: np.ndarray
) -> tuple[int, float, float]:
    """All the distances at once, vectorised across the centres, for few features."""
    squares[:] = 0
    for f in range(len(x)):
        value, column = x[f], columns[f]
        for j in range(len(squares)):
            squares[j] += (value - column[j]) * (value - column[j])
    best, first, second = 0, squares[0], squares[0] + np.inf
    for j in range(1, len(squares)):
        second = min(second, max(first, squares[j]))
        best = j if squares[j] < first else best
        first = min(first, squares[j])
    return best, np.sqrt(first), np.sqrt(second)


@compiled
def _add_row(x: np.ndarray, weight: float, centre: np.ndarray, pull: np.ndarray) -> float:
    total = 0.0
    for f in range(len(x)):
        gap = np.float64(x[f] - centre[f])
        pull[f] += weight * gap
        total += gap * gap
    return weight * total


@compiled
def reassign(
    X: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    columns: np.ndarray,
    half_gaps: np.ndarray,
    nearest_half_gap: np.ndarray,
    travel: np.ndarray,
    fastest_travel: float,
    labels: np.ndarray,
    upper: np.ndarray,
    lower: np.ndarray,
    each_lower: np.ndarray,
    pulls: np.ndarray,
    cluster_weights: np.ndarray,
    members: np.ndarray,
) -> float:
    """Update labels and bounds; add to the last three, and return, what changed."""
    inertia, squares = 0.0, np.empty(columns.shape[1], X.dtype)
    for i in range(len(X)):
        old = labels[i]
        best = max(old, 0)
        distance, second = upper[i] + travel[best], lower[i] - fastest_travel
        if old >= 0 and distance <= max(second, nearest_half_gap[best]):
            continue
        x = X[i]
        if each_lower.shape[1] == 0:
            best, distance, second = _two_nearest(x, columns, squares)
        else:
            bounds, exact, second = each_lower[i], old < 0, np.inf
            if exact:
                distance = _distance(x, centres[best])
            # One vectorised look at all the bounds usually settles it.
            gaps, doubtful = half_gaps[best], 0
            for j in range(len(centres)):
                doubtful += (bounds[j] - travel[j] < distance) & (gaps[j] < distance)
            if doubtful == 0 and not exact:
                continue
            for j in range(len(centres)):
                if j == best:
                    continue
                bound = max(bounds[j] - travel[j], 2 * half_gaps[best, j] - distance)
                if bound < distance and not exact:
                    distance, exact = _distance(x, centres[best]), True
                if bound < distance:
                    bound = _distance(x, centres[j])
                    bounds[j] = bound + travel[j]
                    if bound < distance:
                        bounds[best] = distance + travel[best]
                        best, distance, bound = j, bound, distance
                second = min(second, bound)
        upper[i], lower[i] = distance - travel[best], second + fastest_travel
        labels[i] = best
        if best != old and weights[i] > 0:
            inertia += _add_row(x, weights[i], centres[best], pulls[best])
            cluster_weights[best] += weights[i]
            members[best] += 1
            if old >= 0:
                inertia += _add_row(x, -weights[i], centres[old], pulls[old])
                cluster_weights[old] -= weights[i]
                members[old] -= 1
    return inertia

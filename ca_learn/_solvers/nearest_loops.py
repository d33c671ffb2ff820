"""Each row's nearest centre. Distances are plain differences, which no offset can spoil.

The loops `across_` set, for each of `rows`, its nearest centre and its two least squares.
"""

from typing import Any

import numpy as np

from ca_learn._core.compiled import compiled
from ca_learn._core.tile_loops import add_squared_distances

BATCH = 64  # a whole number of tiles


@compiled
def _ranked(
    label: int, least: float, next_least: float, c: int, a: float, b: float
) -> tuple[Any, float, float]:
    """Take in the squares a and b, of the centres c and c + 1, without a branch.

    Later centres have higher labels, and `max` spares a masked store, which is slow.
    """
    low, high = (b if b < a else a), (a if b < a else b)
    loser = least if low < least else low
    loser = high if high < loser else loser
    return (
        max(np.int32(label), np.int32((c + (b < a)) * (low < least))),
        low if low < least else least,
        loser if loser < next_least else next_least,
    )


@compiled
def squared_distance(x: np.ndarray, centre: np.ndarray) -> float:
    total = x.dtype.type(0)
    for f in range(len(x)):
        total += (x[f] - centre[f]) * (x[f] - centre[f])
    return total


@compiled
def _rank_columns(
    scores: np.ndarray,
    constants: np.ndarray,
    best: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """For each column of scores + constants[:, None]: where its least is, and its two least."""
    for s in range(len(best)):
        best[s], first[s], second[s] = 0, np.inf, np.inf
    for c in range(0, len(scores), 2):
        after = min(c + 1, len(scores) - 1)
        even, odd, a = scores[c], scores[after], constants[c]
        b = scores.dtype.type(constants[after] if after > c else np.inf)
        for s in range(len(best)):
            best[s], first[s], second[s] = _ranked(
                best[s], first[s], second[s], c, even[s] + a, odd[s] + b
            )


@compiled
def by_scores(
    X: np.ndarray, centres: np.ndarray, products: np.ndarray, constants: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centre of least product (k, n) plus constant, its squared distance, and its lead."""
    n = len(X)
    best, first, second = np.empty(n, np.int32), np.empty(n, X.dtype), np.empty(n, X.dtype)
    _rank_columns(products, constants, best, first, second)
    for i in range(n):
        first[i], second[i] = squared_distance(X[i], centres[best[i]]), second[i] - first[i]
    return best, first, second


@compiled
def across_rows(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    best: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """For few features: a batch of rows is transposed, and the loops run across it."""
    k, d = centres.shape
    columns, squares = np.zeros((d, BATCH), X.dtype), np.empty((k, BATCH), X.dtype)
    none = np.zeros(k, X.dtype)
    for start in range(0, len(rows), BATCH):
        batch = slice(start, start + BATCH)
        some = rows[batch]
        for s in range(0, len(some), 2):  # a pair shares the cost of the short loop
            i, j = np.uint64(some[s]), np.uint64(some[min(s + 1, len(some) - 1)])
            for f in range(d):
                columns[f, np.uint64(s)], columns[f, np.uint64(s + 1)] = X[i, f], X[j, f]
        squares.fill(0)
        add_squared_distances(squares, centres, columns)
        _rank_columns(squares, none, best[batch], first[batch], second[batch])


@compiled
def across_features(
    X: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    best: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    """For many features: three rows by two centres at a time. At an edge, the last row repeats."""
    n, k = len(rows), len(centres)
    for i in range(n):
        best[i], first[i], second[i] = 0, np.inf, np.inf
    for i in range(0, n, 3):
        x, y, z = X[rows[i]], X[rows[min(i + 1, n - 1)]], X[rows[min(i + 2, n - 1)]]
        for c in range(0, k, 2):
            p, q = centres[c], centres[min(c + 1, k - 1)]
            xp = yp = zp = X.dtype.type(0)
            xq = yq = zq = X.dtype.type(0 if c + 1 < k else np.inf)
            for f in range(len(p)):
                xp, xq = xp + (x[f] - p[f]) ** 2, xq + (x[f] - q[f]) ** 2
                yp, yq = yp + (y[f] - p[f]) ** 2, yq + (y[f] - q[f]) ** 2
                zp, zq = zp + (z[f] - p[f]) ** 2, zq + (z[f] - q[f]) ** 2
            for s, a, b in ((i, xp, xq), (i + 1, yp, yq), (i + 2, zp, zq)):
                if s < n:
                    best[s], first[s], second[s] = _ranked(best[s], first[s], second[s], c, a, b)

"""Each row's nearest centre. Distances are plain differences, which no offset can spoil.

The loops `across_` set, for each of `rows`, its nearest centre and its two least squares.
"""

from typing import Any

import numpy as np

from ca_learn._core.compiled import compiled

BATCH = 128


@compiled
def _ranked(
    label: int, least: float, next_least: float, c: int, a: float, b: float
) -> tuple[Any, float, float]:
    """Take in the squares a and b, of the centres c and c + 1, without a branch."""
    low, high = (b if b < a else a), (a if b < a else b)
    loser = least if low < least else low
    loser = high if high < loser else loser
    return (
        np.int32(c + (b < a)) if low < least else label,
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
def by_scores(
    X: np.ndarray,
    centres: np.ndarray,
    products: np.ndarray,
    norms: np.ndarray,
    best: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Choose the centre of least product (k, n) plus norm, and measure that one."""
    least = np.full(len(X), np.inf, products.dtype)
    best[:] = 0
    for c in range(len(centres)):
        row, norm = products[c], norms[c]
        for i in range(len(row)):
            lower = row[i] + norm < least[i]
            best[i] = np.int32(c) if lower else best[i]
            least[i] = row[i] + norm if lower else least[i]
    for i in range(len(X)):
        squares[i] = squared_distance(X[i], centres[best[i]])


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
    width = d + -d % 4  # four features and two centres at a time
    padded, columns = np.zeros((k + k % 2, width), X.dtype), np.zeros((width, BATCH), X.dtype)
    for c in range(len(padded)):
        for f in range(d):
            padded[c, f] = centres[c, f] if c < k else np.inf
    even, odd = np.zeros(BATCH, X.dtype), np.zeros(BATCH, X.dtype)
    for start in range(0, len(rows), BATCH):
        m = min(BATCH, len(rows) - start)
        label, least, next_least = best[start:], first[start:], second[start:]
        for s in range(m):
            i = np.uint64(rows[start + s])
            for f in range(d):
                columns[f, s] = X[i, f]
            label[s], least[s], next_least[s] = 0, np.inf, np.inf
        for c in range(0, k, 2):
            for f in range(0, width, 4):
                p, q = padded[c, f:], padded[c + 1, f:]
                p0, p1, p2, p3, q0, q1, q2, q3 = p[0], p[1], p[2], p[3], q[0], q[1], q[2], q[3]
                x0, x1, x2, x3 = columns[f], columns[f + 1], columns[f + 2], columns[f + 3]
                for s in range(BATCH):
                    w, x, y, z = x0[s], x1[s], x2[s], x3[s]
                    even[s] += (w - p0) ** 2 + (x - p1) ** 2 + (y - p2) ** 2 + (z - p3) ** 2
                    odd[s] += (w - q0) ** 2 + (x - q1) ** 2 + (y - q2) ** 2 + (z - q3) ** 2
            for s in range(m):
                label[s], least[s], next_least[s] = _ranked(
                    label[s], least[s], next_least[s], c, even[s], odd[s]
                )
                even[s] = odd[s] = 0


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

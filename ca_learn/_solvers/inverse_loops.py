"""Inverting many small matrices at once; LAPACK spends its time on the calls."""

import numpy as np

from ca_learn._core.compiled import compiled

LANES = 32  # matrices worked on side by side, along the vectorised axis


@compiled
def _sweep(a: np.ndarray, pivots: np.ndarray) -> None:
    """Goodnight's sweep on every pivot turns the lower triangle into minus the inverse."""
    k, column, ratio = len(a), np.empty((len(a), LANES)), np.empty(LANES)
    for p in range(k):
        for i in range(k):
            source = a[max(i, p), min(i, p)]
            for s in range(LANES):
                column[i, s] = source[s]
        for s in range(LANES):
            pivots[p, s] = column[p, s]
        for i in range(k):
            for s in range(LANES):
                ratio[s] = column[i, s] / column[p, s]
            for j in range(i + 1):
                entry, other = a[i, j], column[j]
                for s in range(LANES):
                    entry[s] -= ratio[s] * other[s]
        for i in range(k):
            target = a[max(i, p), min(i, p)]
            for s in range(LANES):
                target[s] = (-1.0 if i == p else column[i, s]) / column[p, s]


@compiled
def _invert_into(
    matrices: np.ndarray, a: np.ndarray, pivots: np.ndarray, log_det: np.ndarray
) -> None:
    n, k, _ = matrices.shape
    for start in range(0, n, LANES):
        for s in range(LANES):
            matrix = matrices[min(start + s, n - 1)]
            for i in range(k):
                for j in range(i + 1):
                    a[i, j, s] = matrix[i, j]
        _sweep(a, pivots)
        for s in range(min(LANES, n - start)):
            matrix = matrices[start + s]
            for i in range(k):
                log_det[start + s] += np.log(pivots[i, s])
                for j in range(i + 1):
                    matrix[i, j] = matrix[j, i] = -a[i, j, s]


def invert_all(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Overwrite positive definite matrices by their inverses; add the log-determinants."""
    n, k, _ = matrices.shape
    log_det = np.zeros(n)
    _invert_into(matrices, np.empty((k, k, LANES)), np.empty((k, LANES)), log_det)
    return matrices, log_det

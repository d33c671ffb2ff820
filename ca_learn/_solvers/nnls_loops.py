"""The compiled sweep of `nnls`, on runs of columns that stay in the first-level cache."""

import numpy as np

from ca_learn._core.compiled import compiled

RUN = 128


@compiled
def sweep_columns(
    F: np.ndarray,
    G: np.ndarray,
    B: np.ndarray,
    gains: np.ndarray,
    start: int,
    stop: int,
    n_sweeps: int,
) -> None:
    """`gains` is one over the diagonal of G, whose rows are already multiplied by it."""
    k, step = len(F), np.empty(RUN, F.dtype)
    for first in range(start, stop, RUN):
        last = min(first + RUN, stop)
        width = last - first
        for _ in range(n_sweeps):
            for j in range(k):
                right, row, gain = B[j, first:last], F[j, first:last], gains[j]
                for s in range(width):
                    step[s] = gain * right[s] + row[s]
                for i in range(0, k - 3, 4):
                    a = F[i, first:last]
                    b = F[i + 1, first:last]
                    c = F[i + 2, first:last]
                    d = F[i + 3, first:last]
                    p, q, r, t = G[j, i], G[j, i + 1], G[j, i + 2], G[j, i + 3]
                    for s in range(width):
                        step[s] -= p * a[s] + q * b[s] + r * c[s] + t * d[s]
                for i in range(k - k % 4, k):
                    a, p = F[i, first:last], G[j, i]
                    for s in range(width):
                        step[s] -= p * a[s]
                for s in range(width):
                    row[s] = step[s] if step[s] > 0 else 0

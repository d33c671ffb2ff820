"""The lasso, min z'Gz / 2 - b'z + alpha |z|_1, for many right-hand sides."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def _move(z: np.ndarray, descent: np.ndarray, row: np.ndarray, j: int, value: float) -> None:
    change, z[j] = value - z[j], value
    for i in range(len(z)):
        descent[i] -= change * row[i]


@compiled
def _newton(G: np.ndarray, alpha: float, z: np.ndarray, descent: np.ndarray) -> None:
    """Solve exactly on the support, stopping short where a sign would change."""
    support = np.nonzero(z)[0]
    m = len(support)
    L, step = np.empty((m, m)), np.empty(m)
    for i in range(m):
        for j in range(i + 1):
            total = G[support[i], support[j]] * (1 + 1e-12 * (i == j))
            for s in range(j):
                total -= L[i, s] * L[j, s]
            if i == j and total <= 0:
                return
            L[i, j] = np.sqrt(total) if i == j else total / L[j, j]
        total = descent[support[i]] - (alpha if z[support[i]] > 0 else -alpha)
        for s in range(i):
            total -= L[i, s] * step[s]
        step[i] = total / L[i, i]
    length, blocked = 1.0, -1
    for i in range(m - 1, -1, -1):
        for s in range(i + 1, m):
            step[i] -= L[s, i] * step[s]
        step[i] /= L[i, i]
        if alpha > 0 and z[support[i]] * (z[support[i]] + length * step[i]) < 0:
            length, blocked = -z[support[i]] / step[i], i
    for i in range(m):
        j = support[i]
        _move(z, descent, G[j], j, 0.0 if i == blocked else z[j] + length * step[i])


@compiled
def solve_rows(G: np.ndarray, B: np.ndarray, alpha: float, max_sweeps: int, Z: np.ndarray) -> None:
    """Coordinate descent from Z, which finds the support, and Newton steps, which finish."""
    k = len(G)
    descent = np.empty(k)
    for row in range(len(Z)):
        z, size = Z[row], 0.0
        for j in range(k):
            descent[j], size = B[row, j], max(size, abs(B[row, j]))
        for j in range(k):
            if z[j] != 0:
                value, z[j] = z[j], 0.0
                _move(z, descent, G[j], j, value)
        for sweep in range(max_sweeps):
            worst, n_active = 0.0, 0
            for j in range(k):
                target = descent[j] + G[j, j] * z[j]
                shrunk = max(target - alpha, 0.0) + min(target + alpha, 0.0)
                if shrunk != 0 or z[j] != 0:
                    value = shrunk / G[j, j] if G[j, j] > 0 else 0.0
                    worst, n_active = max(worst, abs(value - z[j]) * G[j, j]), n_active + 1
                    _move(z, descent, G[j], j, value)
            if worst <= 1e-11 * size:
                break
            period = 3 + n_active * n_active // (6 * k)  # sweeps that cost as much as a step
            if sweep % period == period - 1:
                _newton(G, alpha, z, descent)

"""The compiled contrast of FastICA: NumPy's tanh takes longer than both matrix products."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def single_tanh(sources: np.ndarray, alpha: float) -> np.ndarray:
    """Overwrite float32 rows by tanh(alpha s), to a few ulps; return their sums of squares.

    Pade's approximant p / q is exact to rounding at an eighth of the argument, and
    tanh 2y = 2 p q / (p^2 + q^2) leads back with no further division.
    """
    f, sums = np.float32, np.empty(len(sources))
    eighth, saturated = f(alpha / 8), f(1.25)
    for i in range(len(sources)):
        row, total = sources[i], f(0)
        for j in range(len(row)):
            y = row[j] * eighth
            y = saturated if y > saturated else -saturated if y < -saturated else y
            p, q = y + y * y * y * f(1 / 15), f(1) + y * y * f(6 / 15)
            for _ in range(3):
                p, q = f(2) * p * q, p * p + q * q
            row[j] = p / q
            total += row[j] * row[j]
        sums[i] = total
    return sums

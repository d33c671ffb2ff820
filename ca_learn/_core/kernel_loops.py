"""The exponential in float64, which NumPy vectorises only on processors with AVX-512."""

import math

import numpy as np

from ca_learn._core.compiled import compiled

# Taylor's series of 2^r, highest power first. For |r| <= 1/2 the next term is under 5e-18.
_SERIES = tuple(math.log(2) ** p / math.factorial(p) for p in range(13, -1, -1))


@compiled
def decay(values: np.ndarray, rate: float) -> None:
    """values = exp(-rate * values), for values >= 0, as a power of two times 2^r."""
    halvings = rate / math.log(2)
    for i in range(len(values)):
        x = values[i] * halvings
        x = 1023.0 if x > 1023 else x  # where the exponent's bits spell zero; NaN stays
        whole = np.rint(x)
        r, series = whole - x, 0.0
        for coefficient in _SERIES:
            series = series * r + coefficient
        values[i] = series * np.int64((1023 - np.int32(whole)) << 52).view(np.float64)

"""The one reading of the rows from which `differences` takes both of its scatters."""

import math

import numpy as np

from ca_learn._core.compiled import compiled

_LARGE, _SMALL = math.cos(math.pi / 8) / math.sqrt(2), math.sin(math.pi / 8) / math.sqrt(2)


@compiled
def split_fours(X: np.ndarray, origin: np.ndarray, out: np.ndarray, total: np.ndarray) -> None:
    """The planes of `out` get the cosine transform of each four rows, and the step to the next.

    The transform is about `origin`, and so is the sum of the rows, which is added to `total`.
    """
    columns = range(X.shape[1])
    for i in range(out.shape[1]):
        a, b, c, d = X[4 * i], X[4 * i + 1], X[4 * i + 2], X[4 * i + 3]
        level, slow, middle, fast, onward = out[0, i], out[1, i], out[2, i], out[3, i], out[4, i]
        following = X[min(4 * i + 4, len(X) - 1)]
        for f in columns:  # loops of their own, so that the offset is gone before any sum
            level[f] = a[f] - origin[f]
        for f in columns:
            slow[f] = np.float64(b[f]) - a[f]
        for f in columns:
            middle[f] = np.float64(c[f]) - b[f]
        for f in columns:
            fast[f] = np.float64(d[f]) - c[f]
        for f in columns:
            onward[f] = np.float64(following[f]) - d[f]
        for f in columns:
            first, second, third = slow[f], middle[f], fast[f]
            across = first + second + third
            level[f] = 2 * level[f] + across + (first - third) / 2
            slow[f] = _LARGE * across + _SMALL * second
            middle[f] = (third - first) / 2
            fast[f] = _SMALL * across - _LARGE * second
            total[f] += 2 * level[f]

"""The one reading of the rows from which `differences` takes both of its scatters."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def split_pairs(X: np.ndarray, origin: np.ndarray, out: np.ndarray, total: np.ndarray) -> None:
    """For each pair of rows: the step within it, the step to the next, and its sum about `origin`.

    Those go to the three planes of `out`, and the sums are added to `total`.
    """
    for i in range(out.shape[1]):
        a, b, following = X[2 * i], X[2 * i + 1], X[min(2 * i + 2, len(X) - 1)]
        within, onward, sums = out[0, i], out[1, i], out[2, i]
        for f in range(len(a)):
            within[f] = np.float64(b[f]) - a[f]
        for f in range(len(a)):
            onward[f] = np.float64(following[f]) - b[f]
        for f in range(len(a)):
            sums[f] = a[f] - origin[f]
        for f in range(len(a)):  # a loop of its own, so that the offset is gone before the sum
            sums[f] += b[f] - origin[f]
            total[f] += sums[f]

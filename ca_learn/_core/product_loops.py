"""The compiled sparse product; SciPy's holds one core and is not vectorised."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def sparse_times_dense(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    matrix: np.ndarray,
    out: np.ndarray,
) -> None:
    width = matrix.shape[1]
    for i in range(len(out)):
        row = out[i]
        row[:] = 0
        p, end = indptr[i], indptr[i + 1]
        while p + 4 <= end:  # four at a time, so that `row` is stored less often
            a, b = matrix[indices[p]], matrix[indices[p + 1]]
            c, d = matrix[indices[p + 2]], matrix[indices[p + 3]]
            s, t, u, v = data[p], data[p + 1], data[p + 2], data[p + 3]
            for j in range(width):
                row[j] += s * a[j] + t * b[j] + u * c[j] + v * d[j]
            p += 4
        for q in range(p, end):
            a, s = matrix[indices[q]], data[q]
            for j in range(width):
                row[j] += s * a[j]


@compiled
def products_at(
    indptr: np.ndarray, indices: np.ndarray, left: np.ndarray, right: np.ndarray, out: np.ndarray
) -> None:
    """The entries of left @ right.T at a sparse matrix's stored positions."""
    for i in range(len(left)):
        row = left[i]
        for p in range(indptr[i], indptr[i + 1]):
            other = right[indices[p]]
            total = row[0] * other[0]
            for j in range(1, len(row)):
                total += row[j] * other[j]
            out[p] = total

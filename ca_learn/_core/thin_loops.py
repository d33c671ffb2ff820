"""Products of a row-major matrix with a few vectors.

BLAS first copies the matrix into panels, and with few vectors that takes longer than the
arithmetic. These loops read it once, in place, and keep their partial sums in registers.
The vectors are rows, or the columns of `tile_loops` if there are enough to fill its tiles.
"""

import numpy as np

from ca_learn._core.compiled import compiled
from ca_learn._core.tile_loops import add_product

STRIP = 18  # rows that stay in cache between two products


@compiled
def dots(V: np.ndarray, A: np.ndarray, out: np.ndarray) -> None:
    """out = V A', three rows by four vectors at a time. At an edge, the last one repeats."""
    n, k = len(A), len(V)
    for i in range(0, n, 3):
        i1, i2 = min(i + 1, n - 1), min(i + 2, n - 1)
        a, b, c = A[i], A[i1], A[i2]
        for j in range(0, k, 4):
            j1, j2, j3 = min(j + 1, k - 1), min(j + 2, k - 1), min(j + 3, k - 1)
            p, q, r, s = V[j], V[j1], V[j2], V[j3]
            pa = pb = pc = qa = qb = qc = ra = rb = rc = sa = sb = sc = A.dtype.type(0)
            for f in range(len(a)):
                x, y, z = a[f], b[f], c[f]
                pa, pb, pc = pa + p[f] * x, pb + p[f] * y, pc + p[f] * z
                qa, qb, qc = qa + q[f] * x, qb + q[f] * y, qc + q[f] * z
                ra, rb, rc = ra + r[f] * x, rb + r[f] * y, rc + r[f] * z
                sa, sb, sc = sa + s[f] * x, sb + s[f] * y, sc + s[f] * z
            out[j, i], out[j, i1], out[j, i2] = pa, pb, pc
            out[j1, i], out[j1, i1], out[j1, i2] = qa, qb, qc
            out[j2, i], out[j2, i1], out[j2, i2] = ra, rb, rc
            out[j3, i], out[j3, i1], out[j3, i2] = sa, sb, sc


@compiled
def add_combinations(U: np.ndarray, A: np.ndarray, out: np.ndarray) -> None:
    """out += U A, six rows by two vectors at a time, so U and out have an even number."""
    n, whole = len(A), len(A) - len(A) % 6
    for i in range(0, whole, 6):
        a0, a1, a2, a3, a4, a5 = A[i], A[i + 1], A[i + 2], A[i + 3], A[i + 4], A[i + 5]
        for j in range(0, len(U), 2):
            p, q, first, second = U[j, i:], U[j + 1, i:], out[j], out[j + 1]
            p0, p1, p2, p3, p4, p5 = p[0], p[1], p[2], p[3], p[4], p[5]
            q0, q1, q2, q3, q4, q5 = q[0], q[1], q[2], q[3], q[4], q[5]
            for f in range(len(a0)):
                x0, x1, x2, x3, x4, x5 = a0[f], a1[f], a2[f], a3[f], a4[f], a5[f]
                first[f] += p0 * x0 + p1 * x1 + p2 * x2 + p3 * x3 + p4 * x4 + p5 * x5
                second[f] += q0 * x0 + q1 * x1 + q2 * x2 + q3 * x3 + q4 * x4 + q5 * x5
    for i in range(whole, n):
        for j in range(len(U)):
            factor, row, total = U[j, i], A[i], out[j]
            for f in range(len(row)):
                total[f] += factor * row[f]


@compiled
def _shift_and_weigh(
    U: np.ndarray, shifts: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    """U = (U - shifts) * weights[:, None], and sums += its columns' sums; padding is left alone."""
    for i in range(len(weights)):
        for j in range(len(sums)):
            U[i, j] = (U[i, j] - shifts[j]) * weights[i]
            sums[j] += U[i, j]


@compiled
def there_and_back(
    V: np.ndarray,
    A: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """With U = (V A' - shifts) * weights: out += U A, and sums += the rows' sums of U."""
    U = np.zeros((len(out), STRIP), A.dtype)
    for start in range(0, len(A), STRIP):
        strip = A[start : start + STRIP]
        dots(V, strip, U)
        _shift_and_weigh(U.T, shifts, weights[start : start + STRIP], sums)
        add_combinations(U, strip, out)


@compiled
def columns_there_and_back(
    V: np.ndarray,
    A: np.ndarray,
    shifts: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    sums: np.ndarray,
) -> None:
    """`there_and_back`, with V and out transposed."""
    U = np.zeros((STRIP, V.shape[1]), A.dtype)
    for start in range(0, len(A), STRIP):
        strip = A[start : start + STRIP]
        U[:] = 0
        add_product(U, strip, V)
        _shift_and_weigh(U, shifts, weights[start : start + STRIP], sums)
        add_product(out, strip.T, U)


@compiled
def columns_both_ways(
    A: np.ndarray, U: np.ndarray, back: np.ndarray, V: np.ndarray | None, forth: np.ndarray
) -> None:
    """back += A'U, and forth += A V if there is a V."""
    for start in range(0, len(A), STRIP):
        strip = A[start : start + STRIP]
        if V is not None:
            add_product(forth[start:], strip, V)
        add_product(back, strip.T, U[start:])

"""A few leading eigenpairs of a matrix in memory, through a tridiagonal form of it.

Each route checks its answer, and returns None if a cluster of eigenvalues defeated it.
"""

import math

import numpy as np
from scipy.linalg import blas, lapack

from ca_learn._core.backend import EPS

Pairs = tuple[np.ndarray, np.ndarray]


def _leading(diagonal: np.ndarray, off: np.ndarray, k: int) -> Pairs | None:
    """The k largest eigenvalues, ascending, and as columns their vectors by inverse iteration."""
    size, unit = len(diagonal), max(np.abs(diagonal).max(), np.abs(off).max()) or 1.0
    diagonal, off, stalled = diagonal / unit, off / unit, True
    if 20 * k < size:  # bisection for a few costs less than QR for all
        _, values, *_, stalled = lapack.dstebz(diagonal, off, 2, 0, 0, size - k + 1, size, 0, "E")
        values = values[:k]
    if stalled:  # as bisection may among ties
        values, stalled = lapack.dsterf(diagonal, off)
    one_block = np.ones(size, np.int32), np.full(size, size, np.int32)
    V, failed = lapack.dstein(diagonal, off, values[-k:], *one_block)
    residuals = (diagonal[:, None] - values[-k:]) * V
    residuals[1:] += off[:, None] * V[:-1]
    residuals[:-1] += off[:, None] * V[1:]
    error = np.maximum(np.abs(residuals).max(), np.abs(V.T @ V - np.eye(k)).max())
    return None if stalled or failed or not error < 100 * EPS else (values[-k:] * unit, V)


def by_reflections(matrix: np.ndarray, k: int) -> Pairs | None:
    """Householder's reduction of the whole matrix."""
    size = len(matrix)
    reflectors, diagonal, off, tau, _ = lapack.dsytrd(matrix.T, lower=True, lwork=32 * size)
    if not (found := _leading(diagonal, off, k)):
        return None
    values, V = found
    V[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, V[1:], 64 * size)[0]
    return values[::-1].copy(), V.T[::-1].copy()


def by_recurrence(matrix: np.ndarray, k: int) -> Pairs | None:
    """Lanczos's reduction from one vector, stopped once k pairs are exact to rounding."""
    size, A = len(matrix), np.asfortranarray(matrix if matrix.flags.fnc else matrix.T, float)
    most, norm = size // 2, blas.dnrm2(A.ravel("K"))
    basis, diagonal, off = np.empty((most + 1, size)), np.empty(most), np.empty(most)
    start = np.random.default_rng(0).uniform(-1, 1, size)
    basis[0], next_test = start / np.linalg.norm(start), 2 * k + 12
    for m in range(1, most + 1):
        known, image = basis[:m], blas.dsymv(1 / (norm or 1), A, basis[m - 1], lower=True)
        overlap = known @ image
        image -= overlap @ known
        image -= (known @ image) @ known  # twice, to be orthogonal to rounding
        diagonal[m - 1], off[m - 1] = overlap[-1], math.sqrt(image @ image)
        exhausted = not off[m - 1] > 10 * EPS
        if exhausted or m >= next_test:
            if m <= k or not (found := _leading(diagonal[:m], off[: m - 1], k)):
                return None
            values, V = found
            if exhausted or np.all(off[m - 1] * np.abs(V[-1]) <= 1e-13 * np.abs(values) + 10 * EPS):
                unseen = 1 - diagonal[:m] @ diagonal[:m] - 2 * off[:m] @ off[:m]
                pairs = values[::-1] * norm, V.T[::-1] @ known
                # An eigenvalue that was missed would be part of the squared norm not yet seen.
                too_little = values[0] > math.sqrt(abs(unseen) + 1e-10)
                return pairs if too_little or _none_is_missed(A, *pairs, norm) else None
            next_test = m + 4 + m // 6
        np.divide(image, off[m - 1], out=basis[m])
    return None


def _none_is_missed(A: np.ndarray, values: np.ndarray, vectors: np.ndarray, norm: float) -> bool:
    """One vector sees only one copy of a repeated eigenvalue, so prove that the rest are lower.

    They are if, with these pairs taken out, the last value less A has a Cholesky factor.
    """
    rest = blas.dsyrk(2 * norm, vectors.T, beta=-1, c=A, lower=True)
    rest.flat[:: len(A) + 1] += values[-1] - 1e-12 * norm
    return not lapack.dpotrf(rest, lower=True, clean=False, overwrite_a=True)[1]

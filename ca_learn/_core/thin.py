"""Products of a dense matrix with a few vectors, as Krylov methods take them many times."""

import numpy as np

from ca_learn._core.backend import Array, on_device, read_only
from ca_learn._core.blocks import add
from ca_learn._core.threads import (
    blas_is_serial,
    even_slices,
    n_threads,
    parallel_fold,
    parallel_map,
)

MOST_VECTORS = 16  # with more, BLAS's copy of the matrix pays for itself


def outgrows_cache(X: Array, entries: float) -> bool:
    """Whether passes over this many numbers are bound by memory, and repay loading Numba."""
    if entries < 2**21 or not isinstance(X, np.ndarray):
        return False
    return X.flags.forc and X.dtype in (np.float32, np.float64)  # a memory map may be of any type


def wants_own_loops(A: Array) -> bool:
    """Whether A outgrows the cache while BLAS, held to one thread, leaves the cores to us."""
    return blas_is_serial() and outgrows_cache(A, A.shape[0] * A.shape[1])


def thin_product(rows: Array, A: Array, compiled: bool) -> Array:
    """rows @ A, on the calling thread."""
    if not compiled and isinstance(A, np.ndarray) and len(rows) <= 3 and A.size <= 2**22:
        return (rows[:, None] @ A)[:, 0]  # one at a time, for which BLAS does not copy A
    if not compiled or len(rows) > MOST_VECTORS:
        return (A.T @ rows.T).T  # the faster way round
    from ca_learn._core.thin_loops import add_combinations, dots

    (k, n), d = rows.shape, A.shape[1]
    if not A.flags.c_contiguous:
        out = np.empty((k, d), A.dtype)
        dots(np.array(rows, A.dtype, order="C"), read_only(A.T), out)
        return out
    U, out = np.zeros((k + k % 2, n), A.dtype), np.zeros((k + k % 2, d), A.dtype)
    U[:k] = rows
    add_combinations(U, read_only(A), out)
    return out[:k]


def threaded_product(rows: Array, A: Array, compiled: bool = False) -> Array:
    """rows @ A, on our threads where BLAS would not use its own."""
    compiled = compiled and len(rows) <= MOST_VECTORS
    small = A.shape[0] * A.shape[1] * max(rows.shape[0], MOST_VECTORS) < 2**23
    if small or (not compiled and (on_device(A) or not blas_is_serial())):
        return thin_product(rows, A, compiled)
    if compiled and A.flags.c_contiguous:
        parts = even_slices(len(A), n_threads())
        return parallel_fold(lambda part: thin_product(rows[:, part], A[part], True), add, parts)
    parts = even_slices(A.shape[1], n_threads())
    return np.hstack(parallel_map(lambda part: thin_product(rows, A[:, part], compiled), parts))


def scatter_product(rows: Array, X: np.ndarray, mean: Array, weights: Array) -> Array:
    """rows @ the weighted scatter of a row-major X about `mean`, reading X once."""
    from ca_learn._core.thin_loops import there_and_back

    (k, d), V = rows.shape, np.array(rows, X.dtype, order="C")

    def of_part(part: slice) -> Array:
        out, sums = np.zeros((k + k % 2, d), X.dtype), np.zeros(k)
        there_and_back(V, read_only(X[part]), V @ mean, weights[part], out, sums)
        return out[:k] - sums[:, None] * mean

    # Short runs keep a float32 sum accurate.
    return parallel_fold(of_part, add, even_slices(len(X), n_threads() * -(-len(X) // 2**14)))

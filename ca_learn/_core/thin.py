"""Products of a dense matrix with a few vectors, as Krylov methods take them many times."""

import numpy as np

from ca_learn._core.backend import Array, long_product, on_device, read_only
from ca_learn._core.blocks import add
from ca_learn._core.threads import (
    blas_is_serial,
    even_slices,
    n_threads,
    parallel_fold,
    parallel_map,
)

REGISTER_BYTES = 32
MOST_REGISTERS = 8  # for a row of sums; a wider one is better read from end to end
TILE_BYTES = 2 * REGISTER_BYTES  # the width of a tile in `tile_loops`
MOST_VECTORS = 16  # with more, BLAS's copy of the matrix pays for itself


def outgrows_cache(X: Array, entries: float) -> bool:
    """Whether passes over this many numbers are bound by memory, and repay loading Numba."""
    if entries < 2**21 or not isinstance(X, np.ndarray):
        return False
    return X.flags.forc and X.dtype in (np.float32, np.float64)  # a memory map may be of any type


def wants_own_loops(A: Array) -> bool:
    """Whether A outgrows the cache while BLAS, held to one thread, leaves the cores to us."""
    return blas_is_serial() and outgrows_cache(A, A.shape[0] * A.shape[1])


def _fill_tiles(rows: Array, A: np.ndarray) -> bool:
    """Whether these vectors, as columns, would use over half of their tiles."""
    return 2 * len(rows) * A.itemsize > TILE_BYTES and len(rows) <= MOST_VECTORS


def in_tiles(rows: Array, A: np.ndarray) -> np.ndarray:
    """The vectors as columns of A's type, with zeros to fill the last tile."""
    k, n = rows.shape
    columns = np.zeros((n, k + -k % (TILE_BYTES // A.itemsize)), A.dtype)
    columns[:, :k] = rows.T
    return columns


def thin_product(rows: Array, A: Array, compiled: bool) -> Array:
    """rows @ A, on the calling thread."""
    if not compiled and isinstance(A, np.ndarray) and len(rows) <= 3 and A.size <= 2**22:
        return (rows[:, None] @ A)[:, 0]  # one at a time, for which BLAS does not copy A
    if not compiled or len(rows) > MOST_VECTORS:
        return long_product(A.T, rows.T).T  # the faster way round
    from ca_learn._core.thin_loops import add_combinations, columns_both_ways, dots
    from ca_learn._core.tile_loops import add_product

    (k, n), d = rows.shape, A.shape[1]
    if _fill_tiles(rows, A):
        U = in_tiles(rows, A)
        out = np.zeros((d, U.shape[1]), A.dtype)
        if A.flags.c_contiguous:
            columns_both_ways(read_only(A), U, out, None, out)
        else:
            add_product(out, read_only(A.T), U)
        return np.ascontiguousarray(out.T[:k])
    if not A.flags.c_contiguous:
        out = np.empty((k, d), A.dtype)
        dots(np.array(rows, A.dtype, order="C"), read_only(A.T), out)
        return out
    U, out = np.zeros((k + k % 2, n), A.dtype), np.zeros((k + k % 2, d), A.dtype)
    U[:k] = rows
    add_combinations(U, read_only(A), out)
    return out[:k]


def products_both_ways(left: Array, A: Array, right: Array, compiled: bool) -> tuple[Array, Array]:
    """left @ A and right @ A.T, on the calling thread, and if possible in one reading of A."""
    if not (compiled and _fill_tiles(left, A) and A.flags.c_contiguous):
        return thin_product(left, A, compiled), thin_product(right, A.T, compiled)
    from ca_learn._core.thin_loops import columns_both_ways

    U, V = in_tiles(left, A), in_tiles(right, A)
    back, forth = np.zeros_like(V), np.zeros_like(U)
    columns_both_ways(read_only(A), U, back, V, forth)
    return back.T[: len(left)], forth.T[: len(left)]


def threaded_product(rows: Array, A: Array, compiled: bool = False) -> Array:
    """rows @ A, on our threads where BLAS would not use its own."""
    compiled = compiled and len(rows) <= MOST_VECTORS
    small = A.shape[0] * A.shape[1] * max(rows.shape[0], MOST_VECTORS) < 2**23
    if small or (not compiled and (on_device(A) or not blas_is_serial())):
        return thin_product(rows, A, compiled)
    if A.flags.c_contiguous and (compiled or len(A) > 16 * A.shape[1]):
        parts = _short_runs(len(A))
        return parallel_fold(lambda p: thin_product(rows[:, p], A[p], compiled), add, parts)
    out = np.empty((len(rows), A.shape[1]), A.dtype if compiled else np.result_type(rows, A))

    def of_part(part: slice) -> None:  # small enough to be transposed in cache
        out[:, part] = thin_product(rows, A[:, part], compiled)

    parallel_map(of_part, even_slices(A.shape[1], n_threads() * -(-out.size // 2**18)))
    return out


def scatter_product(rows: Array, X: np.ndarray, mean: Array, weights: Array) -> Array:
    """rows @ the weighted scatter of a row-major X about `mean`, reading X once."""
    from ca_learn._core.thin_loops import columns_there_and_back, there_and_back

    k, tiled = len(rows), _fill_tiles(rows, X)
    V = in_tiles(rows, X) if tiled else np.array(rows, X.dtype, order="C")
    shifts = (V.T if tiled else V) @ mean

    def of_part(part: slice) -> Array:
        out, sums = np.zeros(V.shape if tiled else (k + k % 2, len(mean)), X.dtype), np.zeros(k)
        loop = columns_there_and_back if tiled else there_and_back
        loop(V, read_only(X[part]), shifts, weights[part], out, sums)
        return (out.T if tiled else out)[:k] - sums[:, None] * mean

    return parallel_fold(of_part, add, _short_runs(len(X)))


def _short_runs(n: int) -> list[slice]:
    """Of rows to sum, for each thread; short ones keep a float32 sum accurate."""
    return even_slices(n, n_threads() * -(-n // 2**14))

"""Products of the data with a few vectors."""

from collections.abc import Callable
from functools import cache
from itertools import pairwise

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    cast,
    long_product,
    namespace,
    on_device,
    stack,
)
from ca_learn._core.blocks import add, row_major
from ca_learn._core.thin import outgrows_cache, threaded_product
from ca_learn._core.threads import (
    even_slices,
    n_threads,
    parallel_fold,
    parallel_map,
)

Product = Callable[[Array], Array]


def worth_compiling(X: Array, entries: float) -> bool:
    """Whether a loop over this many numbers repays loading Numba."""
    return entries >= 250_000 and not on_device(X)


def sparse_if_cheaper(X: Array, width: int) -> Array:
    """Images and indicators are mostly zeros, which a product with `width` vectors can skip."""
    if not isinstance(X, np.ndarray) or width < 256 or X.size * width < 2**28:
        return X
    # A stored entry costs three dense ones, or five if the vectors do not stay in cache.
    (n, d), some = X.shape, X[:: len(X) // 16 + 1]
    if np.count_nonzero(some) * (3 if d * width <= 2**22 else 5) > 0.7 * some.size:
        return X
    at = np.flatnonzero(X != 0)  # SciPy's own conversion takes five times as long
    ends = np.searchsorted(at, d * np.arange(n + 1))
    return sparse.csr_array((X.take(at), at % d, ends), X.shape)


def times_transpose(X: Array, repeated: bool = False) -> Product:
    """A function for `rows @ X.T`; `repeated` says that it will be called many times.

    Such callers go on with rows, and get them row-major; the others want the transpose.
    """
    if not sparse.issparse(X):
        compiled = repeated and outgrows_cache(X, X.shape[0] * X.shape[1])
        # BLAS's copy of X costs little if its rows are short and serve several vectors.
        most = max(4, min(X.shape) // 12)
        return lambda rows: threaded_product(rows, X.T, compiled and rows.shape[0] <= most)

    def product(rows: Array) -> Array:
        if not worth_compiling(X, X.nnz * max(len(rows) / 8, 1)):
            # SciPy's loop for one vector is far leaner than that for several.
            return np.array([X @ row for row in rows]) if 0 < len(rows) <= 3 else (X @ rows.T).T
        from ca_learn._core.sparse_loops import sparse_times_dense

        columns = row_major(cast(rows, X.dtype).T)
        out = np.empty((len(rows), X.shape[0]), X.dtype, order="C" if repeated else "F")

        def of_part(part: slice) -> None:
            block = np.empty(out.T[part].shape, X.dtype) if repeated else out.T[part]
            sparse_times_dense(X.indptr[part.start :], X.indices, X.data, columns, block)
            if repeated:
                out[:, part] = block.T

        parallel_map(of_part, even_slices(X.shape[0], 4 * n_threads()))
        return out

    return product


def products_with(X: Array) -> tuple[Product, Product]:
    """Functions for `rows @ X.T` and `rows @ X`, prepared for many calls."""
    transposed = X.T.tocsr() if sparse.issparse(X) else X.T
    return times_transpose(X, True), times_transpose(transposed, True)


def dense_product(A: Array, B: Array) -> Array:
    """A @ B as a dense array. SciPy would first build a sparse one, in two passes."""
    if not (sparse.issparse(A) and sparse.issparse(B)):
        return long_product(A, B)
    A, B = A.tocsr(), B.tocsr()
    if not worth_compiling(A, np.diff(B.indptr).take(A.indices).sum()):  # the entries that meet
        return (A @ B).toarray()
    from ca_learn._core.sparse_loops import add_sparse_product

    out = np.zeros((A.shape[0], B.shape[1]), np.result_type(A.dtype, B.dtype))
    add_sparse_product(A.indptr, A.indices, A.data, B.indptr, B.indices, B.data, out)
    return out


def times_gram(X: Array) -> Product:
    """A function for `rows @ X.T @ X`, for a tall sparse X. Two rows at a time go fastest."""
    X = X.tocsr()
    there, back = times_transpose(X), cache(lambda: times_transpose(X.T.tocsr()))
    cuts = np.searchsorted(X.indptr, np.linspace(0, X.nnz, n_threads() + 1))
    shares = [X.indptr[start : stop + 1] for start, stop in pairwise(cuts)]

    def product(rows: Array) -> Array:
        if len(rows) != 2 or not worth_compiling(X, 4 * X.nnz):
            return back()(there(rows))
        from ca_learn._core.sparse_loops import there_and_back_in_pairs

        V = np.ascontiguousarray(rows.T)
        return parallel_fold(
            lambda s: there_and_back_in_pairs(s, X.indices, X.data, V), add, shares
        ).T

    return product


def stacked_product(matrix: Array, slabs: Array) -> Array:
    """matrix @ slabs, for slabs of shape (n, d, m), as a row-major array."""
    n, _, m = slabs.shape
    if n == 1 and on_device(slabs):
        return long_product(matrix, slabs[0, ...])[None, ...]
    if on_device(slabs) or (size := n * m * max(matrix.shape)) < 2**18:
        return matrix @ slabs if m > 1 else (slabs[..., 0] @ matrix.T)[..., None]
    out = np.empty((n, len(matrix), m), np.result_type(matrix, slabs))

    def of_part(part: slice) -> None:
        if m == 1:  # one product, where a stack would take n
            np.matmul(slabs[part, :, 0], matrix.T, out=out[part, :, 0])
        elif n == 1:
            np.matmul(matrix, slabs[..., part], out=out[..., part])
        else:
            np.matmul(matrix, slabs[part], out=out[part])

    # Several parts to a thread, so that none waits for one that woke late.
    parallel_map(of_part, even_slices(m if n == 1 else n, min(4 * n_threads(), size // 2**17)))
    return out


def split_gaps(X: Array) -> tuple[Array, Array]:
    """X with zeros for its NaN, and ones where it is observed."""
    xp = namespace(X)
    seen = X == X
    return xp.where(seen, X, 0.0), cast(seen, X.dtype)


def masked_grams(rows: Array) -> Product:
    """A function from masks (n, d), never negative, to each `(rows * mask) @ rows.T`."""
    xp, (k, d) = namespace(rows), rows.shape
    if d * k * k > 2**24:
        return lambda mask: stack(
            [((part := rows * mask[i, :] ** 0.5) @ part.T)[None, ...] for i in range(mask.shape[0])]
        )
    pairs = xp.reshape(rows[:, None, :] * rows, (k * k, d)).T
    return lambda mask: xp.reshape(long_product(mask, pairs), (mask.shape[0], k, k))


def product_where_stored(X: Array, left: Array, right: Array) -> Array:
    """The entries of left @ right.T that the sparse X stores, in X's order."""
    left, right = row_major(left), row_major(right)
    if not worth_compiling(X, X.nnz):
        return np.einsum("ij,ij->i", left.repeat(np.diff(X.indptr), 0), right.take(X.indices, 0))
    from ca_learn._core.sparse_loops import products_at

    out = np.empty(X.nnz, X.dtype)
    parallel_map(
        lambda part: products_at(X.indptr[part.start :], X.indices, left[part], right, out),
        even_slices(X.shape[0], 4 * n_threads()),
    )
    return out

"""The Gram matrix of some rows, in float64."""

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    cast,
    dense,
    double,
    on_device,
    read_only,
    rows_of,
    squared_norms,
    sum_type,
)
from ca_learn._core.blocks import add, reduce_rows, row_major
from ca_learn._core.products import dense_product
from ca_learn._core.thin import MOST_REGISTERS, REGISTER_BYTES
from ca_learn._core.threads import even_slices


def cross_products(rows: Array, diagonal: bool = False) -> Array:
    """rows' rows in float64, or its diagonal."""
    rows = cast(rows, sum_type(rows))
    if diagonal:
        return double(squared_norms(rows.T))
    if rows.shape[0] == 1:
        return double(dense(rows)).T * double(dense(rows))
    if _pays_to_skip_zeros(rows):
        return _products_without_zeros(rows)
    return double(dense_product(rows.T, rows))


def _pays_to_skip_zeros(rows: Array) -> bool:
    """Whether the rows are too empty for BLAS, and too full for a product of sparse matrices."""
    n, d = rows.shape
    if on_device(rows) or min(n, d) < 128 or n * d * d < 2**29:
        return False  # too little to repay loading Numba
    if sparse.issparse(rows):
        return rows.nnz > 0.07 * n * d
    # An entry costs under twice what it does in BLAS with AVX2; the rest allows for AVX-512.
    return np.mean(rows[:: n // 32] != 0) < 1 / 3


def _products_without_zeros(rows: Array) -> np.ndarray:
    from ca_learn._core.gram_loops import add_panel_products, unfold

    (n, d), width = rows.shape, MOST_REGISTERS * REGISTER_BYTES // rows.dtype.itemsize
    sums, product = np.zeros((-(-d // width), d, width), rows.dtype), np.empty((d, d))
    for run in even_slices(n, n // 512):  # any copy stays small
        add_panel_products(sums, read_only(row_major(dense(rows_of(rows, run)))))
    unfold(sums, product)
    return product


def gram(rows: Array) -> Array:
    """rows' rows in float64."""
    n, d = rows.shape
    long_runs = max(4 * d, min(n // 8, 2**18 // max(d, 1)))
    return reduce_rows(cross_products, add, rows, min_rows=long_runs)

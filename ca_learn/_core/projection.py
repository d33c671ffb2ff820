"""(X - mean) @ weights, with centring that keeps its digits and keeps sparse data sparse."""

from contextlib import nullcontext

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    add_row,
    cast,
    less_row,
    like,
    precision,
)
from ca_learn._core.blocks import in_memory, map_rows
from ca_learn._core.products import times_transpose
from ca_learn._core.sparse_rows import shift_distant_columns
from ca_learn._core.threads import (
    blas_is_serial,
    serial_blas,
)


def centre(X: Array, mean: Array, spare: float = 100) -> tuple[Array, Array]:
    """Y and `rest` such that X - mean = Y - rest. Sparse X stays sparse; dense X has no rest."""
    if sparse.issparse(X):
        return shift_distant_columns(X, like(mean, X), spare)
    return less_row(X, like(mean, X)), None


def centred_product(X: Array, mean: Array, weights: Array) -> Array:
    """(X - mean) @ weights for one block, with `weights` in the block's type."""
    if mean is None:
        return X @ weights
    Y, rest = centre(X, mean)
    return Y @ weights if rest is None else Y @ weights - rest @ weights


def project(X: Array, mean: Array, weights: Array, bias: Array = None) -> Array:
    """(X - mean) @ weights + bias, with no centred copy of X."""
    weights, k = like(weights, X), weights.shape[1]
    bias = None if bias is None else like(bias, X)
    rest = None
    if isinstance(mean, np.ndarray) and not np.count_nonzero(mean):
        mean = None
    elif sparse.issparse(X) and mean is not None:
        (X, rest), mean = centre(X, mean), None
    elif in_memory(X) and X.size > 2**13 and mean is not None and _little_cancels(X, mean, weights):
        rest, mean = cast(mean, X.dtype), None
    if rest is not None:
        bias = -(rest @ weights) if bias is None else bias - rest @ weights

    def of_block(block: Array) -> Array:
        if sparse.issparse(block):
            product = times_transpose(block)(weights.T).T
        else:
            product = centred_product(block, mean, weights)
        return product if bias is None else add_row(product, bias)

    # BLAS spreads a product over its threads only if each row gives it enough to do.
    by_blas = in_memory(X) and mean is None and weights.size > 64 and not blas_is_serial()
    if by_blas or sparse.issparse(X):
        return of_block(X)
    return map_rows(
        of_block, X, width=k, min_rows=max(min(4 * k, 1024), 2**19 // (X.shape[1] + 4 * k))
    )


def _little_cancels(X: Array, mean: Array, weights: Array) -> bool:
    """Whether centring after the product, which spares a copy, keeps 3/4 of the digits."""
    if len(X) < 32:
        return False
    mean, some = cast(mean, X.dtype), X[:: len(X) // 3]
    with serial_blas() if weights.size > 2**13 else nullcontext():  # or its threads would spin on
        products = np.concatenate([mean[None], some, some - mean]) @ weights
    after, before = products[1 : len(some) + 1], products[len(some) + 1 :]
    errors = np.abs(after - products[0] - before).max(axis=0)
    return bool(np.all(errors <= precision(X) ** 0.75 / 2 * np.abs(before).max(axis=0)))

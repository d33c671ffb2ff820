"""Turning data as users hold it into clean float arrays, or a message that says why not."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_dataframe
from scipy import sparse
from sklearn.utils import check_array

from ca_learn._core.backend import (
    Array,
    cast,
    double,
    float_type,
    is_dask,
    like,
    namespace,
    on_device,
    precision,
    to_numpy,
)
from ca_learn._core.blocks import add, is_streamed, reduce_rows
from ca_learn._core.sparse_rows import as_csr, canonical_csr
from ca_learn._core.threads import among_workers

_SERIAL_DOT = 8192  # a longer one wakes BLAS's threads, which then spin against ours
# For each precision, the sums of squares that keep their digits and leave room to add more.
_SQUARES = {
    float(limits.eps): (float(limits.smallest_normal / limits.eps), float(limits.max / 16))
    for limits in (np.finfo(np.float32), np.finfo(np.float64))
}


def as_matrix(X: Any, name: str = "X", linear: bool = False) -> Array:
    """A 2-D float32 or float64 array, CSR if sparse. Its values are not looked at.

    A `linear` use takes a sparse row's entries in any order, and sorting would outlast it.
    """
    if (
        type(X) is not np.ndarray
        and is_pandas_dataframe(X)
        and all(
            isinstance(dtype, np.dtype) and dtype.kind in "fiu"
            for dtype in set(X.dtypes.to_numpy())
        )
    ):
        X = X.to_numpy()  # check_array would look at each column several times
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return cast(X, float_type(X))
    if sparse.issparse(X) and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "fiub":
        return as_csr(X) if linear else canonical_csr(X)
    if on_device(X) or is_streamed(X):
        return _as_foreign_matrix(X, name)
    if isinstance(X, np.ma.MaskedArray):
        X = cast(X, float_type(X)).filled(np.nan)
    elif isinstance(X, np.matrix):
        X = np.asarray(X)
    try:
        X = check_array(
            X,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            input_name=name,
        )
    except (ValueError, TypeError) as error:
        if "float" not in str(error).lower():
            raise
        raise type(error)(
            f"{name} must hold numbers only ({error}). Encode text and dates first, for "
            "instance with OneHotEncoder, or drop those columns."
        ) from error
    return canonical_csr(X) if sparse.issparse(X) else X


def as_table(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """Flatten samples that have several axes, and return their shape; a table stays as it is."""
    if isinstance(X, list | tuple):
        X = np.asarray(X)
    if len(getattr(X, "shape", ())) <= 2:
        return X, None
    shape = tuple(X.shape[1:])
    return namespace(X).reshape(X, (X.shape[0], math.prod(shape))), shape


def _as_foreign_matrix(X: Array, name: str) -> Array:
    if X.ndim != 2 or 0 in X.shape or math.isnan(X.shape[1]):
        raise ValueError(
            f"{name} must be a 2D array with at least 1 sample and a known number of "
            f"features; its shape is {tuple(X.shape)}. Reshape your data."
        )
    if not namespace(X).isdtype(X.dtype, ("bool", "integral", "real floating")):
        raise ValueError(f"{name} must hold real numbers, not {X.dtype}. Convert it first.")
    if isinstance(X, np.memmap):
        return X  # converted a block at a time
    if getattr(X, "requires_grad", False):
        X = X.detach()
    return cast(X.rechunk({1: -1}) if is_dask(X) else X, float_type(X))


def sum_of_squares(block: Array) -> float:
    if on_device(block):
        return float(namespace(block).linalg.vector_norm(block)) ** 2
    flat = block.ravel("K")
    if len(flat) <= _SERIAL_DOT or among_workers():
        return float(np.vdot(flat, flat))
    whole = len(flat) - len(flat) % _SERIAL_DOT
    runs, rest = flat[:whole].reshape(-1, _SERIAL_DOT), flat[whole:]
    with np.errstate(all="ignore"):  # the caller judges the total
        return float(np.vecdot(runs, runs).sum() + np.vdot(rest, rest))


def can_be_squared(total: float, X: Array, fitting: bool) -> bool:
    """Whether values of X's type, with this sum of squares, are fit for use."""
    floor, ceiling = _SQUARES[precision(X)]
    return floor * fitting <= total < ceiling


def check_values(
    X: Array, name: str, nan_error: Callable[[], str] | None, fitting: bool = False
) -> tuple[Array, bool]:
    """Return X, and whether it has NaN. A Dask array is checked as it is read."""
    if is_dask(X):
        message = nan_error() if nan_error else ""
        check = partial(_checked_chunk, name=name, message=message)
        return X.map_blocks(check, meta=X._meta), False
    values = X.data if sparse.issparse(X) else X
    small = type(values) is np.ndarray and values.size <= 2**17
    if small and can_be_squared(sum_of_squares(values), values, fitting):
        return X, False  # cutting blocks would take longer than the check
    if not on_device(X) and values.flags.f_contiguous:
        values = values.T
    xp = namespace(values)
    long_runs = 2**20 // max(math.prod(values.shape[1:]), 1) + 1  # no temporary needs the cache
    total = reduce_rows(sum_of_squares, add, values, min_rows=long_runs) or 0.0
    if can_be_squared(total, values, fitting):
        return X, False

    def diagnose(block: Array) -> tuple[int, int, int, float]:
        gaps = xp.isnan(block)
        seen = xp.where(gaps, 0.0, block)
        counts = (int(xp.count_nonzero(a)) for a in (gaps, xp.isinf(block), seen))
        return (*counts, sum_of_squares(seen))  # type: ignore[return-value]

    gaps, infinite, nonzero, total = reduce_rows(diagnose, add, values) or (0, 0, 0, 0.0)
    if infinite:
        raise ValueError(f"Input {name} contains infinity. Remove or replace those values.")
    if gaps and nan_error:
        raise ValueError(f"Input {name} contains NaN. {nan_error()}")
    if nonzero and not can_be_squared(total, values, fitting):
        raise ValueError(
            f"Input {name} has values too {'small' if total < 1 else 'large'} to square "
            f"in {float_type(values)}. Rescale it."
        )
    return X, gaps > 0


def _checked_chunk(chunk: Array, name: str, message: str) -> Array:
    if not isinstance(chunk, np.ndarray):
        raise TypeError(f"The chunks of {name} must be NumPy arrays, not {type(chunk)}.")
    return check_values(chunk, name, (lambda: message) if message else None)[0]


def finite_matrix(values: Any, name: str, reference: Array = None) -> Array:
    """A matrix that is not the data itself: a start, a second view, scores."""
    matrix = check_values(as_matrix(values, name), name, lambda: "Remove or fill it.")[0]
    return matrix if reference is None else like(matrix, reference)


def require_shape(a: Array, shape: tuple[int, ...], name: str) -> Array:
    if tuple(a.shape) != shape:
        raise ValueError(f"{name} must have shape {shape}, but has shape {tuple(a.shape)}.")
    return a


def finite_vector(values: Any, name: str, reference: Array) -> Array:
    """A vector with the length, place and type of `reference`."""
    vector = require_shape(to_numpy(values), tuple(reference.shape), name)
    return finite_matrix(vector[None], name, reference)[0, :]


def symmetric_matrix(values: Any, name: str) -> Array:
    """A covariance matrix given by the user."""
    matrix = finite_matrix(values, name)
    xp = namespace(matrix)
    require_shape(matrix, (matrix.shape[0],) * 2, name)
    variances = double(xp.linalg.diagonal(matrix))
    scale = xp.sqrt(xp.where(variances > 0, variances, 1.0))
    correlation = double(matrix) / scale / scale[:, None]
    if xp.max(xp.abs(correlation - correlation.T)) > 1e-5:
        raise ValueError(f"{name} must be symmetric. Fill in both triangles.")
    if xp.any(variances < 0) or xp.linalg.eigvalsh(correlation)[0] < -1e-6 * matrix.shape[0]:
        raise ValueError(
            f"{name} has a negative eigenvalue, so it is not a covariance matrix. Give a "
            "positive semidefinite one."
        )
    return (matrix + matrix.T) / 2


def require_non_negative(X: Array, name: str) -> Array:
    if is_dask(X):
        return X.map_blocks(partial(require_non_negative, name=name), meta=X._meta)
    values = X.data if sparse.issparse(X) else X
    if reduce_rows(lambda block: bool(namespace(block).any(block < 0)), add, values):
        raise ValueError(
            f"Negative values in data passed as {name}, which must be non-negative. Shift "
            "or clip them, or check that this is the right kind of matrix."
        )
    return X


def require_square_input(X: Array, parameter: str) -> None:
    if is_dask(X) or X.shape[0] != X.shape[1]:
        raise ValueError(
            f"With {parameter}='precomputed', X must be a square matrix in memory, with a row "
            f"and a column per sample; its shape is {tuple(X.shape)}."
        )

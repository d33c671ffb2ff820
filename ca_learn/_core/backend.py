"""What the array API lacks, and moving small arrays between host and device."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import array_api_compat as compat
import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ca_learn._core.sparse_rows import run_of_rows, sums_by_label, with_values
from ca_learn._core.threads import among_workers, scipy_threads

type Array = Any
"""An array of any namespace; where a function says so, a sparse or Dask one too."""

EPS = float(np.finfo(np.float64).eps)
_LONG_RUN = 4100  # NumPy copies shorter ones through a buffer
_FEW_RESULTS = 500  # with no more, NumPy's `@` keeps the interpreter's lock from other threads
_ON_HOST = np.ndarray, np.generic, type(None)


def is_dask(a: Any) -> bool:
    return type(a) is not np.ndarray and compat.is_dask_array(a)


def on_device(a: Any) -> bool:
    """Whether `a` is computed on by a library other than NumPy, such as PyTorch."""
    if type(a) is np.ndarray or isinstance(a, _ON_HOST) or sparse.issparse(a):
        return False
    return compat.is_array_api_obj(a) and not is_dask(a)


def on_gpu(a: Any) -> bool:
    return on_device(a) and getattr(a, "is_cuda", compat.is_cupy_array(a))


def namespace(a: Array) -> ModuleType:
    return np if type(a) is np.ndarray or not on_device(a) else compat.array_namespace(a)


def device(a: Array) -> Any:
    return compat.device(a) if on_device(a) else "cpu"


def to_numpy(a: Array) -> np.ndarray:
    if not on_device(a):
        return np.asarray(a)
    if compat.is_torch_array(a):
        return a.detach().cpu().numpy()
    return a.get() if compat.is_cupy_array(a) else np.from_dlpack(a, device="cpu")


def to_floats(*scalars: Array) -> list[float]:
    """In one trip to the host, for which a device must stop and wait."""
    if not on_device(scalars[0]):
        return [float(scalar) for scalar in scalars]
    return to_numpy(namespace(scalars[0]).stack([double(scalar) for scalar in scalars])).tolist()


def beside(values: Any, reference: Array) -> Array:
    """`values` in the namespace and on the device of `reference`."""
    if not on_device(reference):
        return to_numpy(values)
    xp = namespace(reference)
    if namespace(values) is not xp:
        values = np.array(to_numpy(values))
    return xp.asarray(values, device=device(reference))


def float_type(a: Array) -> Any:
    """The type in which results for `a` are returned."""
    xp = namespace(a)
    return xp.float32 if a.dtype == xp.float32 else xp.float64


def sum_type(a: Array) -> Any:
    """The type in which to add up many of the rows of `a`.

    A device adds millions in one call, and in single precision the last would hardly count.
    """
    return namespace(a).float64 if on_device(a) else float_type(a)


def precision(a: Array) -> float:
    return 2.0**-23 if a.dtype == namespace(a).float32 else EPS


def cast(a: Array, dtype: Any) -> Array:
    if a.dtype == dtype:
        return a
    if isinstance(a, sparse.csr_array):
        return with_values(a, a.data.astype(dtype))
    return namespace(a).astype(a, dtype) if on_device(a) else a.astype(dtype)


def double(a: Array) -> Array:
    if type(a) is np.ndarray:
        return a.astype(np.float64, copy=False)
    return cast(a, namespace(a).float64)


def like(values: Any, reference: Array) -> Array:
    """`values` beside `reference`, and in its floating-point type."""
    if (
        type(values) is type(reference) is np.ndarray
        and values.dtype == reference.dtype == np.float64
    ):
        return values
    return cast(beside(values, reference), float_type(reference))


def zeros(shape: int | tuple[int, ...], reference: Array) -> Array:
    xp = namespace(reference)
    return xp.zeros(shape, dtype=float_type(reference), device=device(reference))


def eye(size: int, reference: Array) -> Array:
    xp = namespace(reference)
    return xp.eye(size, dtype=float_type(reference), device=device(reference))


def copy(a: Array) -> Array:
    """A writable, row-major copy."""
    return namespace(a).asarray(a, copy=True) if on_device(a) else a.copy()


def read_only(a: np.ndarray) -> np.ndarray:
    """A view for Numba, which would compile a loop again for each kind of array."""
    view = a.view(np.ndarray)
    view.flags.writeable = False
    return view


def dense(a: Array) -> Array:
    """For a few rows, or a small product, that may be sparse."""
    return a.toarray() if sparse.issparse(a) else a


def at_least(a: Array, floor: Any) -> Array:
    if type(a) is np.ndarray:
        return np.maximum(a, floor)
    # PyTorch's `maximum` would send a scalar to the device, and CuPy's `clip` wait for the host.
    return a.clamp(min=floor) if compat.is_torch_array(a) else namespace(a).maximum(a, floor)


def within(a: Array, low: float, high: float) -> Array:
    """The arrays' own method, where they have one, neither masks nor waits for the host."""
    return a.clip(low, high) if hasattr(a, "clip") else namespace(a).clip(a, low, high)


def reciprocal(a: Array) -> Array:
    """1 / a where a is positive, and zero elsewhere: null directions stay null."""
    return 1 / namespace(a).where(a > 0, a, math.inf)


def count(mask: Array) -> int:
    return int(namespace(mask).count_nonzero(mask))


def rows_of(a: Array, rows: slice | Array) -> Array:
    """The rows of `a` in a slice or an index array; None stays None."""
    if a is None:
        return None
    if isinstance(a, sparse.csr_array) and isinstance(rows, slice):
        return run_of_rows(a, rows)
    if not on_device(a):
        return a[rows if isinstance(rows, slice) else to_numpy(rows)]
    if isinstance(rows, slice):
        return a[rows, ...]
    return namespace(a).take(a, beside(rows, a), axis=0)


def squared_norms(rows: Array) -> Array:
    if isinstance(rows, np.ndarray):
        # A call to BLAS for each row has less to set up, and vectorises better.
        by_rows = len(rows) < 64 or (rows.shape[1] >= 64 and rows.strides[1] == rows.itemsize)
        return (
            np.vecdot(rows, rows)
            if by_rows and rows.shape[1] < 10_000
            else np.einsum("ij,ij->i", rows, rows)
        )
    if sparse.issparse(rows):
        return with_values(rows, rows.data**2) @ np.ones(rows.shape[1], rows.dtype)
    return namespace(rows).sum(rows * rows, axis=1)


def inner(a: Array, b: Array) -> Array:
    """The sum of the products of the entries."""
    return np.vdot(a, b) if type(a) is np.ndarray else namespace(a).sum(a * b)


def long_product(A: Array, B: Array) -> Array:
    """A @ B, for a small result of long sums. A may be a vector."""
    if A.ndim == 1:
        return long_product(A[None, :], B)[0, :]
    if not (n_runs := _runs_of_sum(A, B)):
        return A @ B
    xp, run = namespace(A), A.shape[1] // n_runs
    end = n_runs * run
    left = xp.permute_dims(xp.reshape(A[:, :end], (-1, n_runs, run)), (1, 0, 2))
    runs = left @ xp.reshape(B[:end, :], (n_runs, run, -1))
    return cast(xp.sum(runs, axis=0, dtype=xp.float64), runs.dtype) + A[:, end:] @ B[end:, :]


def _runs_of_sum(A: Array, B: Array) -> int:
    """Into how many to cut it, if any."""
    length, results = A.shape[1], A.shape[0] * B.shape[1]
    if on_device(A):  # whose float32 would lose the last terms: see `sum_type`
        return length // 4096 if length > 2**16 and sum_type(A) != A.dtype else 0
    if not (type(A) is type(B) is np.ndarray and among_workers() and length * results > 2**15):
        return 0
    return _FEW_RESULTS // results + 1 if results <= _FEW_RESULTS else 0


def scale_rows(rows: Array, factors: Array) -> Array:
    if sparse.issparse(rows):
        return with_values(rows, rows.data * factors.repeat(np.diff(rows.indptr)))
    return rows * factors[:, None]


def less_row(rows: Array, row: Array) -> Array:
    """rows - row."""
    if not _worth_joining(rows):
        return rows - row
    return _run_together(np.subtract, rows, row, np.empty(rows.shape, np.result_type(rows, row)))


def add_row(rows: Array, row: Array) -> Array:
    """rows += row."""
    if _worth_joining(rows):
        return _run_together(np.add, rows, row, rows)
    rows += row
    return rows


def _worth_joining(rows: Array) -> bool:
    if type(rows) is not np.ndarray or rows.shape[1] >= _LONG_RUN or not rows.flags.c_contiguous:
        return False
    return len(rows) >= 2048 or rows.size >= 2**16


def _run_together(operation: np.ufunc, rows: Array, row: Array, out: Array) -> Array:
    """NumPy starts its inner loop anew for each row, so short rows are joined into long ones."""
    n, d = rows.shape
    joined = min(-(-_LONG_RUN // max(d, 1)), n // 8)
    whole, shape = n - n % joined, (n // joined, joined * d)
    repeated = row[None].repeat(joined, axis=0).ravel()
    operation(rows[:whole].reshape(shape), repeated, out[:whole].reshape(shape))
    operation(rows[whole:], row, out[whole:])
    return out


def column_sums(rows: Array, weights: Array = None) -> Array:
    """In float64. Short rows are joined, which is faster, and spares float32 a long sum."""
    xp, (n, d) = namespace(rows), rows.shape
    many_and_short = n >= 2048 and d <= 128 and _worth_joining(rows)
    if many_and_short and (weights is None or precision(rows) > EPS):
        rows = rows if weights is None else scale_rows(rows, cast(weights, rows.dtype))
        joined = np.ones(n // 128, rows.dtype) @ rows[: n - n % 128].reshape(-1, 128 * d)
        return np.ones(128 + n % 128) @ np.concat([joined.reshape(128, d), rows[n - n % 128 :]])
    if weights is None:
        weights = xp.ones(n, dtype=rows.dtype, device=device(rows))
    return double(long_product(cast(weights, rows.dtype), rows))


def stack(parts: list[Array], axis: int = 0) -> Array:
    """Join arrays along an existing axis; sparse if any of them is."""
    if any(map(sparse.issparse, parts)):
        join = sparse.hstack if axis else sparse.vstack
        return join([sparse.csr_array(part) for part in parts], format="csr")
    return namespace(parts[0]).concat(parts, axis=axis)


def pad_rows(a: Array, length: int) -> Array:
    """The first `length` rows of `a`, with zeros for those that it lacks."""
    if a.shape[0] >= length:
        return a[:length, ...]
    return stack([a, zeros((length - a.shape[0], *a.shape[1:]), a)])


def indicator(labels: Array, n_groups: int, reference: Array) -> Array:
    """The (n_groups, n) matrix of ones and zeros that says who is in which group."""
    groups = namespace(reference).arange(n_groups, device=device(reference))
    return cast(groups[:, None] == beside(labels, reference), float_type(reference))


def group_weights(labels: Array, n_groups: int, weights: Array = None) -> Array:
    """In float64."""
    if not on_device(labels):
        return double(np.bincount(labels, weights, n_groups))
    members = indicator(labels, n_groups, double(labels))
    return namespace(labels).sum(members, axis=1) if weights is None else members @ weights


def group_sums(
    rows: Array, labels: Array, n_groups: int, weights: Array = None
) -> tuple[Array, Array]:
    """The weighted sum of each group's rows, and each group's weight in float64."""
    if sparse.issparse(rows):
        sums = sums_by_label(rows, labels, n_groups, weights)
        return sums, group_weights(labels, n_groups, weights)
    xp, n = namespace(rows), rows.shape[0]
    by_columns = isinstance(rows, np.ndarray) and not rows.flags.c_contiguous  # SciPy would copy
    if on_device(rows) or n_groups * n * rows.shape[1] < 2**18 or (by_columns and n_groups <= 16):
        members = indicator(labels, n_groups, rows)
        if weights is not None:
            members = members * like(weights, rows)
        return long_product(members, rows), xp.sum(members, axis=1, dtype=xp.float64)
    entries = np.ones(n, rows.dtype) if weights is None else cast(weights, rows.dtype)
    members = sparse.csc_array((entries, labels, np.arange(n + 1)), (n_groups, n))
    return members @ rows, group_weights(labels, n_groups, weights)


def inverse_factor(matrix: Array) -> Array:
    """The lower triangle W with W matrix W' = I, for a positive definite matrix."""
    if on_device(matrix):
        linalg = namespace(matrix).linalg
        return linalg.inv(linalg.cholesky(matrix))
    with scipy_threads(len(matrix)):
        factor, failed = lapack.dpotrf(matrix, lower=True)
        if failed:
            raise np.linalg.LinAlgError("Matrix is not positive definite")
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def positive_solver(matrix: Array, overwrite: bool = False) -> Callable[[Array], Array]:
    """A function that solves systems with this positive definite matrix."""
    if not on_device(matrix):
        with scipy_threads(len(matrix)):
            factor, failed = lapack.dpotrf(matrix.T, clean=False, overwrite_a=overwrite)

        def solve(right: Array) -> Array:
            with scipy_threads(len(factor), right.size // len(factor)):
                return lapack.dpotrs(factor, right)[0]

        if not failed:
            return solve
        if overwrite:
            raise ValueError("The kernel matrix is not positive definite to rounding. Raise alpha.")
    if compat.is_torch_array(matrix):  # `solve` would factor it again for each right side
        linalg = namespace(matrix).linalg
        factors = linalg.lu_factor(matrix)
        return lambda b: linalg.lu_solve(*factors, b.reshape(len(b), -1)).reshape(b.shape)
    return lambda right: namespace(matrix).linalg.solve(matrix, right)

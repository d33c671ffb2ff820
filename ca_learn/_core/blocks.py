"""Passes over the rows of an array in memory, a memory map or a Dask array.

A pass is `statistic(block)` and `merge(a, b)`, or a function of each block's rows.
Further arrays with one entry per row (or None) are cut into the same blocks.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse

from ca_learn._core.backend import Array, cast, float_type, is_dask, on_device, rows_of, stack
from ca_learn._core.threads import even_slices, fold, n_threads, parallel_fold, parallel_map

CACHE_ENTRIES = 2**17  # 1 MB of float64: a block and its temporaries stay in cache
DEVICE_ENTRIES = 2**26  # a GPU wants few, large launches


def is_streamed(X: Array) -> bool:
    """Whether X must only ever be touched a block at a time."""
    return is_dask(X) or (isinstance(X, np.memmap) and X.size > 8 * CACHE_ENTRIES)


def in_memory(X: Array) -> bool:
    """Whether X is a dense NumPy array that may be touched whole."""
    return isinstance(X, np.ndarray) and not is_streamed(X)


def row_blocks(X: Array, width: int = 0, min_rows: int = 16) -> list[slice]:
    """Cache-sized runs of rows, for work that makes `width` numbers from each row."""
    n = X.shape[0]
    if n <= min_rows:
        return [slice(0, n)]
    stored = X.nnz // max(n, 1) // 8 if sparse.issparse(X) else math.prod(X.shape[1:])
    entries = DEVICE_ENTRIES if on_device(X) else CACHE_ENTRIES
    parts = math.ceil(n / max(entries // max(stored, width, 1), min_rows))
    if parts > 1 and not on_device(X):
        parts += -parts % n_threads()
    return even_slices(n, parts)


def _call_on(function: Callable[..., Any], arrays: tuple[Array, ...], rows: slice) -> Any:
    X, *aligned = arrays
    if rows.stop - rows.start < X.shape[0]:
        X, *aligned = (rows_of(a, rows) for a in arrays)
    if isinstance(X, np.memmap):
        X = np.asarray(X)
    return function(cast(X, float_type(X)), *aligned)


def add(a: Any, b: Any) -> Any:
    """The merge for statistics that are sums, or tuples of sums."""
    return tuple(map(add, a, b, strict=True)) if isinstance(a, tuple) else a + b


def reduce_rows(
    statistic: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    X: Array,
    *aligned: Array,
    width: int = 0,
    min_rows: int = 16,
) -> Any:
    """Merge the blocks' statistics in row order; None if no block had one."""
    if is_dask(X):
        each = partial(reduce_rows, statistic, merge, width=width, min_rows=min_rows)
        return reduce_chunks(each, merge, X, *aligned)
    blocks = row_blocks(X, width, min_rows) if X.shape[0] else []
    run = fold if on_device(X) else parallel_fold
    return run(partial(_call_on, statistic, (X, *aligned)), merge, blocks)


def map_rows(
    function: Callable[..., Array],
    X: Array,
    *aligned: Array,
    width: int = 0,
    min_rows: int = 16,
    order: Literal["C", "F"] = "C",
) -> Array:
    """Stack the blocks' results, which have a row for each row; lazy for Dask."""
    if is_dask(X):
        return _map_chunks(partial(map_rows, function, width=width, min_rows=min_rows), X)
    blocks = row_blocks(X, width, min_rows)
    compute = partial(_call_on, function, (X, *aligned))
    if len(blocks) == 1:
        return compute(blocks[0])
    if on_device(X):
        return stack([compute(rows) for rows in blocks])
    result: dict[str, np.ndarray] = {}

    def store(rows: slice) -> None:
        part = compute(rows)
        if not result:
            result.setdefault("all", np.empty((X.shape[0], *part.shape[1:]), part.dtype, order))
        result["all"][rows] = part

    parallel_map(store, blocks)
    return result["all"]


def row_major(X: np.ndarray) -> np.ndarray:
    """`np.ascontiguousarray`, on all threads."""
    if X.flags.c_contiguous:
        return X
    result = np.empty(X.shape, X.dtype)
    parallel_map(lambda rows: np.copyto(result[rows], X[rows]), row_blocks(X))
    return result


def reduce_chunks(
    statistic: Callable[..., Any],
    merge: Callable[[Any, Any], Any],
    X: Array,
    *aligned: Array,
) -> Any:
    """A tree reduction over a Dask array's row chunks; any other X is one chunk."""
    if not is_dask(X):
        return statistic(X, *aligned)
    from dask import delayed

    def of_chunk(chunk: Array, *others: Array) -> Any:
        if any(a is not None and len(a) != len(chunk) for a in others):
            raise ValueError(
                "The chunks of X and of y or sample_weight differ in length. "
                "Call compute_chunk_sizes() on them first."
            )
        return statistic(chunk, *others) if len(chunk) else None

    def of_parts(*parts: Any) -> Any:
        return fold(lambda part: part, merge, parts)

    # Unoptimised graphs keep the tasks that X and y share, so those run once.
    columns = [
        [None] * X.numblocks[0] if a is None else a.to_delayed(optimize_graph=False).flat
        for a in (X, *aligned)
    ]
    level = [delayed(of_chunk)(*chunks) for chunks in zip(*columns, strict=True)]
    while len(level) > 1:
        level = [delayed(of_parts)(*level[i : i + 4]) for i in range(0, len(level), 4)]
    return level[0].compute()


def _map_chunks(function: Callable[[Array], Array], X: Array) -> Array:
    template = function(np.ones((1, X.shape[1]), X.dtype))
    return X.map_blocks(
        lambda chunk: function(chunk) if len(chunk) else template[:0],
        chunks=(X.chunks[0], *template.shape[1:]),
        drop_axis=[1] if template.ndim == 1 else [],
        meta=template[:0],
    )

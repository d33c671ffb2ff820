"""Spreading work over as many threads as the user allows BLAS.

Elementwise NumPy runs on one core and BLAS's own threads spin when idle, so a pass
over the data goes faster on threads of ours, each calling a one-thread BLAS.
"""

import os
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache, wraps
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller sees it)
from threadpoolctl import ThreadpoolController

# Set inside a parallel region: nested work runs serially, and stops with the region.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


class _Shared:
    """BLAS's thread count is process-wide: the first in saves it, the last restores."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[object] = set()
        self.saved: list[int] = []
        self.pool = ThreadPoolExecutor(os.cpu_count(), "ca_learn")

    def user_limits(self) -> list[int]:
        if self.holders:
            return self.saved
        return [library.num_threads for library in _blas_libraries()]


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.__init__)  # type: ignore[misc]


def n_threads() -> int:
    with _shared.lock:
        return min(_shared.user_limits(), default=1)


def among_workers() -> bool:
    """Whether the caller runs inside `parallel_map`."""
    return _abandoned.get() is not None


def blas_is_serial() -> bool:
    return bool(_shared.holders)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread; safe when several fits overlap."""
    token = object()
    try:
        with _shared.lock:
            _shared.saved = _shared.user_limits()
            _shared.holders.add(token)
            if len(_shared.holders) == 1:
                for library in _blas_libraries():
                    library.set_num_threads(1)
        yield
    finally:
        with _shared.lock:
            _shared.holders.discard(token)
            if not _shared.holders:
                for library, n in zip(_blas_libraries(), _shared.saved, strict=False):
                    library.set_num_threads(n)


def scipy_threads(size: int, columns: int | None = None) -> AbstractContextManager[None]:
    """For SciPy to factorise a matrix of this size, or to solve for some `columns`.

    It brings a BLAS of its own, whose threads then spin against NumPy's for a tenth of a
    second. Only work that would take longer than that may wake them.
    """
    flops = size**2 * (size / 3 if columns is None else 2 * columns)
    return serial_blas() if size >= 32 and flops < 8e9 and not blas_is_serial() else nullcontext()


def on_own_threads[T](
    solver: Callable[..., Generator[T]],
) -> Callable[..., Generator[T]]:
    """For a solver whose passes run on our threads: between them, BLAS's would spin."""

    @wraps(solver)
    def steps(*args: Any, **kwargs: Any) -> Generator[T]:
        with serial_blas():
            yield from solver(*args, **kwargs)

    return steps


def _stop_if_abandoned() -> None:
    event = _abandoned.get()
    if event is not None and event.is_set():
        raise CancelledError


def parallel_map[T](function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """`[function(item) for item in items]`, with the caller as one of the workers."""
    if len(items) < 2 or among_workers():
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    queue, abandoned = iter(range(len(items))), threading.Event()

    def work() -> None:
        _abandoned.set(abandoned)
        try:
            for i in queue:
                _stop_if_abandoned()
                results[i] = function(items[i])
        except CancelledError:
            pass
        except BaseException:
            abandoned.set()
            raise

    with serial_blas():
        extra = range(min(n_threads(), len(items)) - 1)
        workers = [_shared.pool.submit(copy_context().run, work) for _ in extra]
        try:
            copy_context().run(work)
            for worker in workers:
                if not worker.cancel():
                    worker.result()
        finally:
            abandoned.set()
            if running := [w for w in workers if not w.done() and not w.cancel()]:
                wait(running)
    return results


def even_slices(length: int, parts: int) -> list[slice]:
    parts = max(1, min(parts, length))
    return [slice(i * length // parts, (i + 1) * length // parts) for i in range(parts)]


def fold[T](
    function: Callable[[Any], Any], merge: Callable[[T, T], T], items: Sequence[Any]
) -> Any:
    """Merge the results in order; None stands for a result with nothing in it."""
    total = None
    for item in items:
        _stop_if_abandoned()
        part = function(item)
        if part is not None:
            total = part if total is None else merge(total, part)
        del part  # or it would take up memory through the next item
    return total


def parallel_fold[T](
    function: Callable[[Any], Any], merge: Callable[[T, T], T], items: Sequence[Any]
) -> Any:
    """`fold` with a fixed run of items per thread, so that rounding is repeatable."""
    if len(items) < 2:
        return fold(function, merge, items)
    lanes = even_slices(len(items), n_threads())
    parts = parallel_map(lambda lane: fold(function, merge, items[lane]), lanes)
    return fold(lambda part: part, merge, parts)

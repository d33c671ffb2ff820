"""The Tucker decomposition. A factor is held as rows, (rank, size); None is a whole axis."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ca_learn._core.backend import (
    Array,
    count,
    double,
    like,
    namespace,
    on_device,
    precision,
    squared_norms,
)
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.conventions import fix_signs
from ca_learn._core.eigen import complete_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.products import stacked_product
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import on_own_threads

Ranks = Sequence[int | None]


class Decomposition(NamedTuple):
    core: Array
    factors: list[Array]

    @property
    def ranks(self) -> list[int | None]:
        return [None if U is None else U.shape[0] for U in self.factors]

    @property
    def n_coordinates(self) -> int:
        """Of one sample."""
        return self.ranks[0] or math.prod(self.core.shape[1:])


def multiply(T: Array, matrix: Array, axis: int) -> Array:
    """Apply `matrix` along an axis, by reshaping and never by transposing."""
    if matrix is None:
        return T
    xp, before, after = namespace(T), tuple(T.shape[:axis]), tuple(T.shape[axis + 1 :])
    slabs = xp.reshape(T, (math.prod(before), T.shape[axis], math.prod(after)))
    return xp.reshape(stacked_product(matrix, slabs), (*before, matrix.shape[0], *after))


def compress(T: Array, factors: Sequence[Array]) -> Array:
    """Multiply along the leading axes, first where that shrinks T the most."""
    present = [j for j, U in enumerate(factors) if U is not None]
    for j in sorted(present, key=lambda j: factors[j].shape[0] / factors[j].shape[1]):
        T = multiply(T, factors[j], j)
    return T


def expand(core: Array, factors: Sequence[Array]) -> Array:
    return compress(core, [None if U is None else U.T for U in factors])


def energy(T: Array) -> float:
    xp = namespace(T)

    def of_block(block: Array) -> float:
        return float(xp.sum(double(squared_norms(block))))

    return reduce_rows(of_block, add, xp.reshape(T, (-1, T.shape[-1])), min_rows=4096)


def _fibres(T: Array, axis: int) -> Array:
    """The vectors along an axis, as rows."""
    xp, size = namespace(T), T.shape[axis]
    if axis == 0:
        return xp.reshape(T, (size, -1)).T
    return xp.reshape(xp.moveaxis(T, axis, -1), (-1, size))


def _leading_vectors(fibres: Array, rank: int) -> Array:
    if on_device(fibres):  # the route through a Gram matrix asks the host about the rank
        return namespace(fibres).linalg.svd(double(fibres), full_matrices=False)[2]
    return leading_directions(fibres, rank)[1]


def _factor(T: Array, vectors: Array, rank: int) -> Array:
    return like(
        fix_signs(complete_rows(vectors[: min(rank, vectors.shape[0]), :], rank), precision(T)), T
    )


def attainable(ranks: Ranks, shape: Sequence[int]) -> list[int | None]:
    """No rank can exceed its axis, nor the product of the other ranks."""
    sizes = [min(rank or size, size) for rank, size in zip(ranks, shape, strict=True)]
    sizes = [
        min(size, math.prod(sizes) // size) if rank else size
        for size, rank in zip(sizes, ranks, strict=True)
    ]
    return [rank and size for rank, size in zip(ranks, sizes, strict=True)]


def n_mode_svd(T: Array, ranks: Ranks | float, sequential: bool) -> Decomposition:
    """Leading singular vectors along each axis, of T or of what earlier axes left of it.

    A share of the energy is met by letting each axis drop its part of the remainder.
    """
    xp, core, factors = namespace(T), T, [None] * T.ndim
    allowance = (1 - ranks) * energy(T) if isinstance(ranks, float) else 0.0
    for done, j in enumerate(reversed(range(T.ndim))):
        rank = None if isinstance(ranks, float) else ranks[j]
        if rank is None and not isinstance(ranks, float):
            continue
        values, vectors = leading_directions(_fibres(core if sequential else T, j), rank)
        if rank is None:
            tails = xp.cumulative_sum(xp.flip(values), include_initial=True)
            dropped = min(count(tails <= allowance / (T.ndim - done)), max(values.shape[0], 1)) - 1
            rank, allowance = max(values.shape[0] - dropped, 1), allowance - float(tails[dropped])
        factors[j] = _factor(T, vectors, rank)
        core = multiply(core, factors[j], j)
    found = Decomposition(core, factors)
    lowered = attainable(found.ranks, T.shape)
    return found if lowered == found.ranks else n_mode_svd(T, lowered, sequential)


def sweeps(T: Array, factors: list[Array]) -> Iterator[Decomposition]:
    """Refit each factor in turn to T projected on the others; the first axis goes last.

    Most of the work is the first product with T, so one is kept until its factor changes.
    """
    factors, held, reduced = list(factors), None, T
    turns = [j for j in reversed(range(T.ndim)) if factors[j] is not None]
    while True:
        core = T
        for turn, j in enumerate(turns):
            if (coming := turns[turn + 1 :] + turns[:turn]) and held in (None, j):
                # The least work for each turn that it serves. Reading T costs about a dozen ranks.
                held = min(coming, key=lambda i: (factors[i].shape[0] + 12) / (coming.index(i) + 1))
                reduced = multiply(T, factors[held], held)
            core = compress(reduced, [None if i in (j, held) else U for i, U in enumerate(factors)])
            rank = factors[j].shape[0]
            factors[j] = _factor(T, _leading_vectors(_fibres(core, j), rank), rank)
        yield Decomposition(multiply(core, factors[j], j) if turns else T, list(factors))


def squared_error(T: Array, found: Decomposition, total: float) -> float:
    error = total - energy(found.core)
    if error > 1e5 * precision(T) * total:
        return error
    return energy(T - expand(*found))  # the fit is so close that the difference cancelled


def stopping_rule(tol: float, total: float, eps: float) -> Callable[[float, float], bool]:
    return lambda before, after: before - after <= tol * after + 100 * eps**2 * total


@on_own_threads
def hooi(T: Array, ranks: Ranks | float, tol: float) -> Steps:
    """Higher-order orthogonal iteration. The state is the decomposition and its squared error."""
    total, start = energy(T), n_mode_svd(T, ranks, sequential=True)
    settled, loss = stopping_rule(tol, total, precision(T)), squared_error(T, start, total)
    for found in sweeps(T, start.factors):
        previous, loss = loss, squared_error(T, found, total)
        yield Step((found, loss), loss, settled(previous, loss))

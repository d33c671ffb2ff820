"""The Tucker decomposition. A factor is held as rows, (rank, size); None is a whole axis."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    count,
    double,
    like,
    namespace,
    precision,
    reciprocal,
    squared_norms,
    zeros,
)
from ca_learn._core.conventions import fix_signs
from ca_learn._core.covariance import FactoredCovariance
from ca_learn._core.eigen import complete_rows
from ca_learn._core.iteration import Step, Steps, accelerate, run
from ca_learn._core.products import times_transpose
from ca_learn._core.threads import on_own_threads

Ranks = Sequence[int | None]


class Decomposition(NamedTuple):
    core: Array
    factors: list[Array]

    @property
    def ranks(self) -> list[int | None]:
        return [None if U is None else U.shape[0] for U in self.factors]


def multiply(T: Array, matrix: Array, axis: int) -> Array:
    """Apply `matrix` along an axis, by reshaping and never by transposing."""
    if matrix is None:
        return T
    xp, before, after = namespace(T), tuple(T.shape[:axis]), tuple(T.shape[axis + 1 :])
    if math.prod(after) == 1:
        product = times_transpose(xp.reshape(T, (-1, T.shape[axis])))(matrix).T
    elif math.prod(before) == 1:
        product = times_transpose(xp.reshape(T, (T.shape[axis], -1)).T)(matrix)
    else:
        product = matrix @ xp.reshape(T, (math.prod(before), T.shape[axis], -1))
    return xp.reshape(product, (*before, matrix.shape[0], *after))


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
    return float(xp.sum(double(squared_norms(xp.reshape(T, (T.shape[0], -1))))))


def spectrum_along(T: Array, axis: int, rank: int | None = None) -> tuple[Array, Array]:
    """Squared singular values and left vectors of T unfolded along an axis."""
    xp, size = namespace(T), T.shape[axis]
    if axis == 0:
        fibres = xp.reshape(T, (size, -1)).T
    else:
        fibres = xp.reshape(xp.moveaxis(T, axis, -1), (-1, size))
    return FactoredCovariance(fibres, double(zeros(size, T))).spectrum(rank)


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
        values, vectors = spectrum_along(core if sequential else T, j, rank)
        if rank is None:
            tails = xp.cumulative_sum(xp.flip(values), include_initial=True)
            dropped = min(count(tails <= allowance / (T.ndim - done)), max(values.shape[0], 1)) - 1
            rank, allowance = max(values.shape[0] - dropped, 1), allowance - float(tails[dropped])
        factors[j] = _factor(T, vectors, rank)
        core = multiply(core, factors[j], j)
    found = Decomposition(core, factors)
    lowered = attainable(found.ranks, T.shape)
    return found if lowered == found.ranks else n_mode_svd(T, lowered, sequential)


def sweep(T: Array, factors: list[Array]) -> Decomposition:
    """Refit each factor to T projected on the others; the first axis goes last."""
    factors = list(factors)
    for j in reversed(range(T.ndim)):
        if factors[j] is not None:
            rank, projected = factors[j].shape[0], compress(T, factors[:j])
            factors[j] = _factor(T, spectrum_along(projected, j, rank)[1], rank)
            T = multiply(T, factors[j], j)
    return Decomposition(T, factors)


def squared_error(T: Array, found: Decomposition, total: float) -> float:
    error = total - energy(found.core)
    if error > 1e5 * precision(T) * total:
        return error
    return energy(T - expand(*found))  # the fit is so close that the difference cancelled


def _settled(tol: float, total: float, eps: float) -> Callable[[float, float], bool]:
    return lambda before, after: before - after <= tol * after + 100 * eps**2 * total


@on_own_threads
def hooi(T: Array, ranks: Ranks | float, tol: float) -> Steps:
    """Higher-order orthogonal iteration; the loss is the squared error."""
    total, found = energy(T), n_mode_svd(T, ranks, sequential=True)
    settled, loss = _settled(tol, total, precision(T)), squared_error(T, found, total)
    while True:
        found, previous = sweep(T, found.factors), loss
        loss = squared_error(T, found, total)
        yield Step(found, loss, settled(previous, loss))


def complete(T: Array, ranks: Ranks | float, tol: float) -> Steps:
    """Fit the entries that are not NaN, by filling the others from the fit so far."""
    xp, seen = namespace(T), T == T
    values = xp.where(seen, T, 0.0)
    means = xp.sum(values, axis=0) * reciprocal(xp.sum(xp.astype(seen, T.dtype), axis=0))
    filled, found = xp.where(seen, T, means), Decomposition(T, [])

    def update(filled: Array) -> tuple[Array, float]:
        nonlocal found
        found = sweep(filled, found.factors)
        fitted = expand(*found)
        return xp.where(seen, T, fitted), energy(filled - fitted)

    settled = _settled(tol, energy(values), precision(T))
    # Too high a rank would fit the first filling and never leave it, so ranks grow.
    current: Ranks = [1] * T.ndim if isinstance(ranks, float) else [rank and 1 for rank in ranks]
    for _ in range(30):
        found = n_mode_svd(filled, attainable(current, T.shape), sequential=True)
        wanted = ranks
        if current != wanted:
            filled = run(accelerate(update, filled, settled), 6).state
        if isinstance(wanted, float):
            wanted = n_mode_svd(filled, wanted, sequential=True).ranks
        grown = [w and max(r, min(w, 2 * r)) for r, w in zip(current, wanted, strict=True)]  # type: ignore[type-var, operator]
        if grown == current:
            break
        current = grown
    for step in accelerate(update, filled, settled):
        yield step._replace(state=found)


def project_observed(
    rows: Array, encode: Callable[[Array], Array], decode: Callable[[Array], Array]
) -> Array:
    """Each row's least-squares coordinates from its entries that are not NaN.

    `encode` and `decode` apply an orthonormal basis, so conjugate gradients are quick.
    """
    xp, seen = namespace(rows), rows == rows
    residual = direction = encode(xp.where(seen, rows, 0.0))
    solution, size = 0 * residual, squared_norms(residual)
    target = (100 * precision(rows)) ** 2 * size
    for _ in range(2 * residual.shape[1] + 20):
        if not xp.any(size > target):
            break
        image = encode(xp.where(seen, decode(direction), 0.0))
        length = xp.where(size > target, size * reciprocal(xp.sum(direction * image, axis=1)), 0.0)[
            :, None
        ]
        solution, residual = solution + length * direction, residual - length * image
        size, previous = squared_norms(residual), size
        direction = residual + (size * reciprocal(previous))[:, None] * direction
    return solution


def fill_fibres(T: Array) -> Array:
    """Complete an array in which whole vectors along the last axis are NaN.

    Reweighted least squares lowers the log-determinants of the other axes' Gram matrices,
    which favours low ranks without having to choose them.
    """
    cells = np.nonzero(np.isnan(T[..., 0]))
    T = np.where(np.isnan(T), np.nanmean(T.reshape(-1, T.shape[-1]), axis=0), T)
    same = [index == index[:, None] for index in cells]
    for ridge in np.geomspace(1e-2, 1e-9, 12):
        system, gradient = np.zeros((len(cells[0]),) * 2), 0.0
        for axis, index in enumerate(cells):
            unfolded = np.moveaxis(T, axis, 0).reshape(T.shape[axis], -1)
            G = unfolded @ unfolded.T
            weights = np.linalg.inv(G / (G.trace() or 1.0) + ridge * np.eye(len(G)))
            system += weights[np.ix_(index, index)] * np.all(same[:axis] + same[axis + 1 :], axis=0)
            gradient += multiply(T, weights, axis)[cells]
        T[cells] -= np.linalg.solve(system, gradient)
    return T

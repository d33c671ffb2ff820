"""The Tucker decomposition of an array with missing entries."""

import math
from collections.abc import Callable

import numpy as np

from ca_learn._core.backend import Array, double, namespace, precision, reciprocal
from ca_learn._core.iteration import Steps, accelerate, conjugate_gradients, run
from ca_learn._solvers.gap_prior import Gaps, noise_variance
from ca_learn._solvers.tucker import (
    Decomposition,
    Ranks,
    attainable,
    energy,
    expand,
    multiply,
    n_mode_svd,
    stopping_rule,
    sweeps,
)


def _n_parameters(found: Decomposition) -> int:
    turns = sum(U.shape[0] * (U.shape[1] - U.shape[0]) for U in found.factors if U is not None)
    return math.prod(found.core.shape) + turns


def complete(T: Array, ranks: Ranks | float, tol: float) -> Steps:
    """Fit the entries that are not NaN, by filling the others from the fit so far.

    The state is the decomposition and its squared error; the loss adds the pull on the gaps.
    """
    xp, found, misfit = namespace(T), Decomposition(T, []), 0.0
    gaps = Gaps(xp.reshape(T, (T.shape[0], -1)))
    filled = xp.reshape(gaps.filled, T.shape)

    def update(filled: Array) -> tuple[Array, float]:
        nonlocal found, misfit
        found = next(sweeps(filled, found.factors))
        errors = xp.reshape(expand(*found), gaps.filled.shape) - gaps.filled
        misfit = energy(errors * gaps.seen)
        pulls = errors * gaps.reweigh(misfit, found.n_coordinates, _n_parameters(found))
        loss = float(xp.sum(double(xp.vecdot(pulls, errors))))
        return xp.reshape(gaps.filled + (errors - pulls), T.shape), loss

    settled = stopping_rule(tol, energy(filled), precision(T))
    # Too high a rank would fit the first filling and never leave it, so ranks grow.
    current: Ranks = [1] * T.ndim if isinstance(ranks, float) else [rank and 1 for rank in ranks]
    for _ in range(30):
        found = n_mode_svd(filled, attainable(current, T.shape), sequential=True)
        if current != ranks:
            filled = run(accelerate(update, filled, settled), 6).state
        wanted = n_mode_svd(filled, ranks, True).ranks if isinstance(ranks, float) else ranks
        grown = [w and max(r, min(w, 2 * r)) for r, w in zip(current, wanted, strict=True)]  # type: ignore[type-var, operator]
        if grown == current:
            break
        current = grown
    for step in accelerate(update, filled, settled):
        yield step._replace(state=(found, misfit))


def fill_rows(
    rows: Array,
    found: Decomposition,
    misfit: float,
    coordinates: Array,
    encode: Callable[[Array], Array],
    decode: Callable[[Array], Array],
) -> Array:
    """Each NaN's posterior mean, if rows are Gaussian like the fit's `coordinates`, plus noise.

    `encode` and `decode` apply an orthonormal basis, so conjugate gradients are quick.
    """
    xp, seen, n = namespace(rows), rows == rows, coordinates.shape[0]
    noise = noise_variance(misfit, n * rows.shape[1], _n_parameters(found))
    centre = xp.mean(coordinates, axis=0, keepdims=True)
    # The mean's share leaves a new row free where there were few to learn from.
    ridge = noise * reciprocal(xp.var(coordinates, axis=0) + centre**2 / n + noise)

    def observed(shifts: Array) -> Array:
        return encode(xp.where(seen, decode(shifts), 0.0)) + ridge * shifts

    right = encode(xp.where(seen, rows - decode(centre), 0.0))
    shifts = conjugate_gradients(observed, right, 100 * precision(rows), 2 * right.shape[1] + 20)
    return xp.where(seen, rows, decode(centre + shifts))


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

"""The Tucker decomposition of an array with missing entries."""

from collections.abc import Callable

import numpy as np

from ca_learn._core.backend import Array, namespace, precision, reciprocal
from ca_learn._core.iteration import Steps, accelerate, conjugate_gradients, run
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


def complete(T: Array, ranks: Ranks | float, tol: float) -> Steps:
    """Fit the entries that are not NaN, by filling the others from the fit so far."""
    xp, seen = namespace(T), T == T
    values = xp.where(seen, T, 0.0)
    means = xp.sum(values, axis=0) * reciprocal(xp.sum(xp.astype(seen, T.dtype), axis=0))
    filled, found = xp.where(seen, T, means), Decomposition(T, [])

    def update(filled: Array) -> tuple[Array, float]:
        nonlocal found
        found = next(sweeps(filled, found.factors))
        fitted = expand(*found)
        return xp.where(seen, T, fitted), energy(filled - fitted)

    settled = stopping_rule(tol, energy(values), precision(T))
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
        yield step._replace(state=found)


def project_observed(
    rows: Array, encode: Callable[[Array], Array], decode: Callable[[Array], Array]
) -> Array:
    """Each row's least-squares coordinates from its entries that are not NaN.

    `encode` and `decode` apply an orthonormal basis, so conjugate gradients are quick.
    """
    xp, seen = namespace(rows), rows == rows
    right = encode(xp.where(seen, rows, 0.0))

    def observed(coordinates: Array) -> Array:
        return encode(xp.where(seen, decode(coordinates), 0.0))

    return conjugate_gradients(observed, right, 100 * precision(rows), 2 * right.shape[1] + 20)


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

"""Sparse factorisations, on one lasso: min |X - Z B|^2 / 2 + alpha |Z|_1 with |B_j| <= 1."""

from collections import deque

import numpy as np

from ca_learn._core.backend import Array, squared_norms
from ca_learn._core.distances import unit_rows
from ca_learn._core.eigen import polar
from ca_learn._core.iteration import Momentum, Step, Steps
from ca_learn._core.threads import even_slices, n_threads, parallel_map


def lasso(G: Array, B: Array, alpha: float, start: Array = None, max_sweeps: int = 10000) -> Array:
    """Each row z minimises z'Gz / 2 - b'z + alpha |z|_1 for its row b of B."""
    from ca_learn._solvers.lasso_loops import solve_rows

    G, B = np.ascontiguousarray(G), np.ascontiguousarray(B)
    Z = np.zeros(B.shape) if start is None else start.copy()
    # Short calls, so that Ctrl-C gets through.
    parts = even_slices(
        len(B), n_threads() * (1 + B.size * len(G) // 2**23) if B.size > 2**13 else 1
    )
    parallel_map(lambda rows: solve_rows(G, B[rows], float(alpha), max_sweeps, Z[rows]), parts)
    return Z


def _bounded(atoms: Array) -> Array:
    return atoms / np.sqrt(squared_norms(atoms)).clip(1)[:, None]


def _improve_atoms(atoms: Array, codes: Array, cross: Array) -> Array:
    """Minimise over each atom in turn, given Z'Z and Z'X."""
    atoms = atoms.copy()
    for _ in range(2):
        for j in np.flatnonzero(np.diag(codes) > 0):
            atom = atoms[j] + (cross[j] - codes[j] @ atoms) / codes[j, j]
            atoms[j] = atom / max(1.0, np.sqrt(atom @ atom))
    return atoms


def spread_rows(X: Array, k: int, rng: np.random.Generator) -> Array:
    """k directions of rows, each drawn where the earlier ones explain the least."""
    energy, atoms = squared_norms(X), []
    unexplained = energy
    for chance in rng.uniform(size=k):
        cumulative = np.cumsum(unexplained)
        atoms.append(unit_rows(X[np.searchsorted(cumulative, [chance * cumulative[-1]])])[0])
        unexplained = np.minimum(unexplained, (energy - (X @ atoms[-1]) ** 2).clip(0))
    return np.array(atoms)


def learn_dictionary(X: Array, atoms: Array, alpha: float, tol: float, swaps: bool) -> Steps:
    """The state is (Z, B). With `swaps`, a stalled fit tries to put an idle atom to use."""
    energy, momentum = float(np.vdot(X, X)) / 2, Momentum()

    def alternate(atoms: Array, Z: Array) -> tuple[float, Array, Array]:
        Z = lasso(atoms @ atoms.T, X @ atoms.T, alpha, Z, max_sweeps=4)
        codes, cross = Z.T @ Z, Z.T @ X
        atoms = _improve_atoms(atoms, codes, cross)
        return (
            max(energy + np.vdot(atoms, codes @ atoms / 2 - cross), 0) + alpha * np.abs(Z).sum(),
            Z,
            atoms,
        )

    loss, Z, ahead, recent = np.inf, None, atoms, deque[float](maxlen=6)
    while True:
        trial = alternate(ahead, Z)
        if trial[0] <= loss:
            momentum.helped()
            ahead = _bounded(trial[2] + momentum.weight * (trial[2] - atoms))
            loss, Z, atoms = trial
        else:
            momentum.hurt()
            ahead = atoms
        recent.append(loss)
        stalled = len(recent) == 6 and recent[0] - loss <= 5 * tol * loss + 1e-14 * energy
        if stalled and swaps and (swapped := _swap(X, Z, atoms)) is not None:
            trial = (loss, *swapped)
            for _ in range(10):
                trial = alternate(trial[2], trial[1])
            if trial[0] < loss * (1 - 5 * tol):
                (loss, Z, atoms), ahead, stalled = trial, trial[2], False
                recent.clear()
        yield Step((Z, atoms), loss, stalled)


def _swap(X: Array, Z: Array, atoms: Array) -> tuple[Array, Array] | None:
    """Turn the atom that would be missed least toward the residual that is worst explained."""
    residuals = X - Z @ atoms
    direction = unit_rows(residuals[[squared_norms(residuals).argmax()]])
    if len(atoms) < 2 or not direction.any():
        return None
    for _ in range(10):  # cubes seek a direction that a few rows need badly
        along = residuals @ direction[0]
        direction = unit_rows(((along / np.abs(along).max()) ** 3 @ residuals)[None])
    overlap = np.abs(atoms @ atoms.T - np.diag(squared_norms(atoms))).max(axis=1)
    idle = np.argmin(squared_norms(Z.T) * (1 - overlap**2))
    Z, atoms = Z.copy(), atoms.copy()
    Z[:, idle], atoms[idle] = 0, direction[0]
    return Z, atoms


def elastic_net_pca(scatter: Array, axes: Array, alpha: float, ridge: float, tol: float) -> Steps:
    """Zou, Hastie and Tibshirani, 2006: min |X - X A B'|^2 + r |A|^2 + alpha |A|_1, B'B = I.

    The state is A', and `scatter` is X'X.
    """
    G = scatter + ridge * np.eye(len(scatter))
    A = None
    loss = np.inf
    momentum = Momentum()
    ahead = axes
    while True:
        trial = lasso(G, ahead @ scatter, alpha / 2, A)
        cross = trial @ scatter
        new_axes = polar(cross)
        new_loss = (
            np.trace(scatter)
            + np.vdot(trial, trial @ G)
            - 2 * np.vdot(cross, new_axes)
            + alpha * np.abs(trial).sum()
        )
        plain, gain = ahead is axes, loss - new_loss
        if gain >= 0:
            momentum.helped()
            ahead = polar(new_axes + momentum.weight * (new_axes - axes))
            A, axes, loss = trial, new_axes, new_loss
        else:
            momentum.hurt()
            ahead = axes
        yield Step(A, loss, (plain or gain >= 0) and gain <= tol * loss + 1e-14 * np.trace(scatter))

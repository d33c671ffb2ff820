"""Non-negative least squares for many right-hand sides: min f'Gf / 2 - b'f, f >= 0.

F and B are (k, n), a problem per column. G is (k, k), or (n, k, k) if each has its own.
"""

import math

import numpy as np
from scipy.optimize import nnls

from ca_learn._core.backend import (
    Array,
    at_least,
    cast,
    copy,
    double,
    eye,
    namespace,
    on_device,
    reciprocal,
    stack,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import map_rows
from ca_learn._core.iteration import settle_rows
from ca_learn._core.threads import even_slices, n_threads, parallel_map


def gram_times(G: Array, F: Array) -> Array:
    return G @ F if G.ndim == 2 else (G @ F.T[:, :, None])[:, :, 0].T


def sweep(F: Array, G: Array, B: Array, n_sweeps: int, compiled: bool = False) -> Array:
    """Coordinate descent: minimise exactly over each row of F in turn (HALS)."""
    xp, F = namespace(F), copy(F)
    steps = reciprocal(xp.linalg.diagonal(G))
    if compiled and G.ndim == 2:
        from ca_learn._solvers.nnls_loops import sweep_columns

        G, steps = np.ascontiguousarray(G * steps[:, None]), steps.astype(F.dtype)
        B, work = np.ascontiguousarray(B), F.size * len(F) * n_sweeps
        parts = even_slices(F.shape[1], n_threads() if work > 2**22 else 1)
        parallel_map(lambda p: sweep_columns(F, G, B, steps, p.start, p.stop, n_sweeps), parts)
        return F
    # Scaled once, so that each row takes the fewest calls.
    carried = eye(F.shape[0], G) - G * steps[..., None]
    B = B * (steps[:, None] if G.ndim == 2 else steps.T)
    for _ in range(n_sweeps):
        for j in range(F.shape[0]):
            kept = carried[j, :] @ F if G.ndim == 2 else xp.sum(carried[:, j, :].T * F, axis=0)
            F[j, :] = at_least(kept + B[j, :], 0.0)
    return F


def solve(G: Array, B: Array, compiled: bool = False, start: Array = None) -> Array:
    """The exact solution. A `start` guesses which unknowns are positive."""
    xp, k, dtype = namespace(B), B.shape[0], B.dtype
    scale = reciprocal(xp.sqrt(double(xp.linalg.diagonal(G))))
    # The ridge makes the solution unique when components are dependent.
    G = double(G) * scale[..., None] * scale[..., None, :] + 1e-11 * eye(k, scale)
    scale = scale[:, None] if G.ndim == 2 else scale.T
    B = copy(double(B) * scale)  # row-major, so that each operation runs along all the problems
    if start is not None:
        F = _pivot_from(G, B, start * reciprocal(scale))
    else:
        F = _solve_scaled(G, B, compiled)
    return cast(F * scale, dtype)


def _solve_scaled(G: Array, B: Array, compiled: bool) -> Array:
    """For G with a unit diagonal. As a rule, sweeps guess the supports for pivoting to settle."""
    xp, (k, n) = namespace(B), B.shape
    if G.ndim == 2:
        least, most = to_numpy(xp.linalg.eigvalsh(G))[[0, -1]].tolist()
        # Small jobs take less time than pivoting's calls. They invert G, so it must be sound.
        if not on_device(B) and least > 1e-5:
            if 0 < n * max(k, 10) <= 320:
                return _one_by_one(G, B)
            if k <= 6 and 2**k * k * n <= 2**19:
                return _by_every_support(G, B)
        if most < 4.5 * least:
            return _by_projected_gradient(G, B, least, most)
    F = sweep(0 * B, G, B, 25 if compiled else min(n // 64, 8), compiled)
    if compiled and G.ndim == 2:
        # The error is at most the gradient over the least eigenvalue.
        allowed = 1e-9 * least * np.abs(B).max(axis=0)
        unsettled = np.arange(n)
        for _ in range(8):
            part, right = F[:, unsettled], B[:, unsettled]
            error = np.abs(np.minimum(G @ part - right, part)).max(axis=0)
            unsettled = unsettled[error > allowed[unsettled]]
            if len(unsettled) * k < 1000:
                break
            F[:, unsettled] = sweep(F[:, unsettled], G, B[:, unsettled], 25, True)
        F[:, unsettled] = _pivot_from(G, B[:, unsettled], F[:, unsettled])
        return F
    return _pivot_from(G, B, F)


def _one_by_one(G: np.ndarray, B: np.ndarray) -> np.ndarray:
    """As |L'f - y|^2, for G = LL' and Ly = b, by Lawson and Hanson's method."""
    L = np.linalg.cholesky(G)
    return np.array([nnls(L.T, y, maxiter=20 * len(y))[0] for y in np.linalg.solve(L, B).T]).T


def _by_every_support(G: np.ndarray, B: np.ndarray) -> np.ndarray:
    """For few unknowns. Only on the right support are no values and no gradients negative."""
    k, n = B.shape
    free = (np.arange(2**k)[:, None] >> np.arange(k)) % 2 == 1
    # G f - gradient = b, where each unknown has a value or a gradient, and not both.
    unknowns = np.linalg.inv(np.where(free[:, None, :], G, -np.eye(k))) @ B
    best = unknowns.min(axis=1).argmax(axis=0)
    return np.maximum(unknowns[best, :, np.arange(n)] * free[best], 0).T


def _by_projected_gradient(G: Array, B: Array, least: float, most: float) -> Array:
    """For nearly orthogonal components, as sparse data give, and G's extreme eigenvalues.

    Each step multiplies the error by at most `rate`, so a known number of them is exact.
    """
    length, rate = 2 / (most + least), max((most - least) / (most + least), 1e-11)
    carried = eye(G.shape[0], G) - length * G

    def of_block(right: Array) -> Array:
        F = at_least(right := length * right.T, 0.0)
        for _ in range(int(math.log(1e-11, rate))):
            F = carried @ F
            F += right
            F = at_least(F, 0.0)
        return F.T

    return map_rows(of_block, B.T, width=4 * G.shape[0]).T


def _pivot_from(G: Array, B: Array, F: Array) -> Array:
    """The unknowns that a step from F would leave positive are free at first."""
    k, n = B.shape
    if n == 0:
        return F

    def of_block(B: Array, F: Array, G: Array = G) -> Array:
        return _pivot(G, B, F + B > gram_times(G, F.T).T)

    return map_rows(of_block, B.T, F.T, *[G] * (G.ndim == 3), width=k * k // 4, min_rows=1).T


def _solve_free(G: Array, B: Array, free: Array) -> Array:
    """Each row's solution with its other unknowns held at zero."""
    xp, (n, k) = namespace(B), B.shape
    if on_device(B) or k > 32 or n < 8 * k:
        system = xp.where(free[:, :, None] & free[:, None, :], G, eye(k, B))
        return xp.linalg.solve(system, (B * cast(free, B.dtype))[:, :, None])[:, :, 0]
    # LAPACK's cost per call would outweigh so small a system: eliminate in all of them at once.
    # Row i is kept from its diagonal on, as G is symmetric, and ends with the right-hand side.
    A, F = [np.empty((k + 1 - i, n)) for i in range(k)], np.empty((k, n))
    for i, row in enumerate(A):
        row[:-1], row[-1] = G[i, i:, None] if G.ndim == 2 else G[:, i, i:].T, B[:, i]
    for j in range(k):
        row, A[j] = A[j], A[j] * (free[:, j] / A[j][0])
        for i in range(1, k - j):
            A[j + i] -= row[i] * A[j][i:]
    for j in reversed(range(k)):
        F[j] = A[j][-1] - np.einsum("in,in->n", A[j][1:-1], F[j + 1 :])
    return F.T


def _pivot(G: Array, B: Array, free: Array) -> Array:
    """Block principal pivoting (Judice and Pires, 1994), with a problem per row.

    A row of the state has the solution, which unknowns are free, the fewest that were ever
    wrong, and the patience left for exchanging them all.
    """
    xp, k = namespace(B), B.shape[1]
    up_to = xp.tril(zeros((k, k), B) + 1)  # a running sum, which is slow along short rows

    def exchange(state: Array, B: Array, slack: Array, G: Array = G) -> tuple[Array, Array]:
        free, fewest, patience = state[:, k:-2] > 0, state[:, -2:-1], state[:, -1:]
        F = _solve_free(G, B, free)
        wrong = xp.where(free, F, gram_times(G, F.T).T - B) < -slack
        counted = (up_to @ cast(wrong, B.dtype).T).T
        n_wrong = counted[:, -1:]
        # Exchanging all at once can cycle; exchanging only the first cannot.
        patience = xp.where(n_wrong < fewest, 3.0, patience - 1)
        mask = cast(free ^ (wrong & ((counted == 1) | (patience >= 0))), B.dtype)
        return stack([F, mask, xp.minimum(fewest, n_wrong), patience], axis=1), n_wrong[:, 0] > 0

    start = stack([B, cast(free, B.dtype), 0 * B[:, :1] + k + 1, 0 * B[:, :1]], axis=1)
    slack, own_grams = 1e-12 * xp.max(xp.abs(B), axis=1, keepdims=True), [G] * (G.ndim == 3)
    settled = settle_rows(exchange, start, B, slack, *own_grams, max_iter=20 * k + 20)
    return at_least(settled[:, :k], 0.0)

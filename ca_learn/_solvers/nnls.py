"""Non-negative least squares for many right-hand sides: min f'Gf / 2 - b'f, f >= 0.

F and B are (k, n), a problem per column. G is (k, k), or (n, k, k) if each has its own.
"""

import numpy as np

from ca_learn._core.backend import (
    Array,
    at_least,
    cast,
    copy,
    double,
    eye,
    namespace,
    reciprocal,
    rows_of,
    stack,
)
from ca_learn._core.blocks import CACHE_ENTRIES
from ca_learn._core.threads import even_slices, n_threads, parallel_map


def gram_times(G: Array, F: Array) -> Array:
    return G @ F if G.ndim == 2 else (G @ F.T[:, :, None])[:, :, 0].T


def sweep(F: Array, G: Array, B: Array, n_sweeps: int, compiled: bool = False) -> Array:
    """Coordinate descent: minimise exactly over each row of F in turn (HALS)."""
    xp, F = namespace(F), copy(F)
    steps = reciprocal(xp.linalg.diagonal(G))
    if compiled and G.ndim == 2:
        from ca_learn._solvers.nnls_loops import sweep_columns

        G, B = np.ascontiguousarray(G * steps[:, None]), np.multiply(B, steps[:, None], order="C")
        work = F.size * len(F) * n_sweeps
        parts = even_slices(F.shape[1], n_threads() if work > 2**22 else 1)
        parallel_map(lambda p: sweep_columns(F, G, B, p.start, p.stop, n_sweeps), parts)
        return F
    for _ in range(n_sweeps):
        for j in range(F.shape[0]):
            fitted = G[j, :] @ F if G.ndim == 2 else xp.sum(G[:, j, :].T * F, axis=0)
            F[j, :] = at_least(F[j, :] + (B[j, :] - fitted) * steps[..., j], 0.0)
    return F


def solve(G: Array, B: Array, compiled: bool = False) -> Array:
    """The exact solution: sweeps guess each column's support, and pivoting settles it."""
    xp, (k, n), dtype = namespace(B), B.shape, B.dtype
    scale = reciprocal(xp.sqrt(double(xp.linalg.diagonal(G))))
    # The ridge makes the solution unique when components are dependent.
    G = double(G) * scale[..., None] * scale[..., None, :] + 1e-11 * eye(k, scale)
    scale = scale[:, None] if G.ndim == 2 else scale.T
    B = double(B) * scale
    F = sweep(0 * B, G, B, 25 if compiled else min(n // 64, 8), compiled)
    if compiled and G.ndim == 2:
        # The error is at most the gradient over the least eigenvalue.
        allowed = 1e-9 * np.linalg.eigvalsh(G)[0] * np.abs(B).max(axis=0)
        unsettled = np.arange(n)
        for _ in range(8):
            part, right = F[:, unsettled], B[:, unsettled]
            error = np.abs(np.minimum(G @ part - right, part)).max(axis=0)
            unsettled = unsettled[error > allowed[unsettled]]
            if len(unsettled) * k < 1000:
                break
            F[:, unsettled] = sweep(F[:, unsettled], G, B[:, unsettled], 25, True)
        F[:, unsettled] = _pivot_in_batches(G, B[:, unsettled], F[:, unsettled])
    else:
        F = _pivot_in_batches(G, B, F)
    return cast(F * scale, dtype)


def _pivot_in_batches(G: Array, B: Array, F: Array) -> Array:
    k, n = B.shape
    if n == 0:
        return F

    def of_part(part: slice) -> Array:
        free = (F[:, part] > 0) | (
            B[:, part] > gram_times(G if G.ndim == 2 else G[part, ...], F[:, part])
        )
        return _pivot(G if G.ndim == 2 else G[part, ...], B[:, part].T, free.T).T

    return stack(
        parallel_map(of_part, even_slices(n, -(-n * k * k // (4 * CACHE_ENTRIES)))), axis=1
    )


def _pivot(G: Array, B: Array, free: Array) -> Array:
    """Block principal pivoting (Judice and Pires, 1994), with a problem per row."""
    xp, k = namespace(B), B.shape[1]
    identity, slack = eye(k, B), 1e-12 * xp.max(xp.abs(B), axis=1, keepdims=True)
    fewest, patience = 0 * B[:, 0] + k + 1, 0 * B[:, 0]
    rounds: list[tuple[Array, Array]] = []
    for _ in range(20 * k + 20):
        mask = cast(free, B.dtype)
        system = xp.where(free[:, :, None] & free[:, None, :], G, identity)
        F = xp.linalg.solve(system, (B * mask)[:, :, None])[:, :, 0]
        wrong = xp.where(free, F, gram_times(G, F.T).T - B) < -slack
        n_wrong = xp.sum(cast(wrong, B.dtype), axis=1)
        rounds.append((F, n_wrong > 0))
        (left,) = xp.nonzero(n_wrong > 0)
        if left.shape[0] == 0:
            break
        # Exchanging all at once can cycle; exchanging only the first cannot.
        patience = xp.where(n_wrong < fewest, 3.0, patience - 1)
        first = xp.cumulative_sum(cast(wrong, B.dtype), axis=1) == 1
        free = free ^ (wrong & (first | (patience >= 0)[:, None]))
        fewest = xp.minimum(fewest, n_wrong)
        B, free, slack, fewest, patience = (
            rows_of(a, left) for a in (B, free, slack, fewest, patience)
        )
        G = G if G.ndim == 2 else rows_of(G, left)
    F = rounds.pop()[0]
    for earlier, went_on in reversed(rounds):
        position = at_least(xp.cumulative_sum(cast(went_on, xp.int64)) - 1, 0)
        F = xp.where(went_on[:, None], rows_of(F, position), earlier)
    return at_least(F, 0.0)

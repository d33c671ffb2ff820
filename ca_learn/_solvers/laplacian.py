"""The lowest solutions of L v = mu M v on a graph, and their extension to new nodes.

M is the diagonal of degrees (the normalised problem) or the identity.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import splu

from ca_learn._core.backend import Array, count, dense
from ca_learn._core.conventions import fix_signs
from ca_learn._core.eigen import (
    Operator,
    eigenpairs,
    krylov_eigenpairs,
    operator_eigenpairs,
    orthonormal_rows,
)
from ca_learn._core.graphs import row_sums
from ca_learn._core.products import worth_compiling
from ca_learn._core.threads import parallel_map, serial_blas


class Modes(NamedTuple):
    eigenvalues: np.ndarray  # (k,) ascending
    vectors: np.ndarray  # (n, k), with V'MV = I


def components(S: Array) -> np.ndarray:
    """Each node's connected component; the largest is 0."""
    if not sparse.issparse(S) and np.count_nonzero(S[0]) >= len(S) - 1 + (S[0, 0] != 0):
        return np.zeros(len(S), np.intp)
    labels = csgraph.connected_components(sparse.csr_array(S > 0), directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def lowest_modes(S: Array, k: int, normalised: bool, parts: np.ndarray) -> Modes:
    """`parts` labels at most k unions of components: their indicators have mu = 0."""
    n, degrees, c = S.shape[0], row_sums(S), parts.max() + 1
    mass = np.where(degrees > 0, degrees, degrees.mean() or 1.0) if normalised else np.ones(n)
    root = np.sqrt(mass)
    null = np.zeros((c, n))
    null[parts, np.arange(n)] = root / np.sqrt(np.bincount(parts, mass))[parts]
    if k <= c:
        return Modes(np.zeros(c), (null / root).T)
    bound = 2 * np.max(degrees / mass)  # Gershgorin's, on the eigenvalues
    scale = sparse.diags_array(1 / root / np.sqrt(bound))
    L = scale @ (sparse.diags_array(degrees) - S) @ scale  # its spectrum lies in [0, 1]
    if sparse.issparse(L) and n > max(300, 8 * (k - c)):
        # With neighbours near each other, products and factors stay in cache.
        order = csgraph.reverse_cuthill_mckee(L := sparse.csr_array(L), symmetric_mode=True)
        rows = _lowest(L[order][:, order], null[:, order], k - c)[:, np.argsort(order)]
    else:
        rows = eigenpairs(np.eye(n) - dense(L) - 2 * null.T @ null, k - c)[1]
    values = np.maximum(np.sum(rows * (L @ rows.T).T, axis=1), 0) * bound
    order = np.argsort(values, kind="stable")
    vectors = np.vstack([null / root, fix_signs(rows[order] / root, 0.0)])
    return Modes(np.concatenate([np.zeros(c), values[order]]), vectors.T)


@serial_blas()
def _lowest(L: Array, null: np.ndarray, k: int) -> np.ndarray:
    """Eigenvectors of a large sparse L, outside its known `null` vectors. L is banded."""
    n, bandwidth = null.shape[1], float(np.max(np.subtract(*L.tocoo().coords), initial=0))

    def deflated(function: Operator) -> Operator:
        def apply(rows: np.ndarray) -> np.ndarray:
            image = function(np.ascontiguousarray((rows - rows @ null.T @ null).T)).T
            return image - image @ null.T @ null

        return apply

    # A graph with narrow separators has tiny spectral gaps, which stall products, and for
    # the same reason a sparse factorisation.
    if bandwidth**3 < 3000 * L.nnz:
        shifted = sparse.csc_array(L + 1e-8 * sparse.eye_array(n))
        factor = splu(shifted, "MMD_AT_PLUS_A", 0, panel_size=4, options={"SymmetricMode": True})
        # Vectors share little of a solve, so blocks are just wider than a ring's double modes.
        return operator_eigenpairs(deflated(factor.solve), n, k, null, widest=3)[1]
    # Any k + 1 vectors bound the k + 1 lowest eigenvalues. The nearer the filter's cut is
    # to those, the fewer products it takes.
    start = np.random.default_rng(0).uniform(-1, 1, (k + 8 - k % 4, n))
    smooth = orthonormal_rows(deflated(_low_pass(L, 0.1))(start))
    cut = np.clip(1.2 * np.linalg.eigvalsh(smooth @ (L @ smooth.T))[k], 0.005, 0.9)
    found = krylov_eigenpairs(deflated(_low_pass(L, cut)), n, k, null, budget=20 * n)
    if found and found[0][-1] > 1.001:
        return found[1]
    return operator_eigenpairs(deflated(lambda V: 2 * V - L @ V), n, k, null)[1]


def _low_pass(L: Array, cut: float) -> Operator:
    """A Chebyshev polynomial of L: within 1 above `cut`, and rising to about 1000 at zero."""
    A = ((1 + cut) * sparse.eye_array(L.shape[0], format="csr") - 2 * L) * (2 / (1 - cut))
    degree = math.ceil(3.8 / math.atanh(cut**0.5))

    def plain(V: np.ndarray) -> np.ndarray:
        previous, current = V, A @ V / 2
        for _ in range(degree - 1):
            previous, current = current, A @ current - previous
        return current

    def compiled(V: np.ndarray) -> np.ndarray:
        from ca_learn._core.sparse_loops import chebyshev_of_four

        width = V.shape[1]
        fours = [V.take(range(j, j + 4), axis=1, mode="clip") for j in range(0, width, 4)]
        of_four = partial(chebyshev_of_four, A.indptr, A.indices, A.data, degree)
        return np.hstack(parallel_map(of_four, fours))[:, :width]

    return compiled if worth_compiling(A, 4 * A.nnz) else plain


def extend(modes: Modes, links: Array, same: np.ndarray, normalised: bool) -> np.ndarray:
    """Solve a new node's own row of the eigenproblem; a known node keeps its values."""
    degrees = row_sums(links)[:, None]
    divisor = degrees * (1 - modes.eigenvalues) if normalised else degrees - modes.eigenvalues
    solvable = np.abs(divisor) > 1e-9 * degrees
    values = np.divide(links @ modes.vectors, divisor, np.zeros_like(divisor), where=solvable)
    return np.where(same[:, None] >= 0, modes.vectors[same], values)


def count_by_eigengap(eigenvalues: np.ndarray) -> int:
    """The number of modes before the largest ratio of successive eigenvalues.

    Differences would not do: along a curve, the eigenvalues grow as squares. The gap
    after the constant mode is always infinite, so the answer is at least two.
    """
    if len(eigenvalues) < 3 or eigenvalues[-1] == 0:
        return len(eigenvalues)
    return int(np.argmax(eigenvalues[2:] / (eigenvalues[1:-1] + 1e-3 * eigenvalues[-1]))) + 2


def without_the_constant(modes: Modes) -> Modes:
    """Turn the indicators of components into contrasts: each against all the later ones."""
    c = count(np.cumprod(modes.eigenvalues == 0) * (modes.vectors.min(axis=0) >= 0))
    roots = 1 / modes.vectors[:, :c].max(axis=0)  # of each component's mass
    turn = np.linalg.qr(np.column_stack([roots, np.eye(c)[:, :-1]]))[0][:, 1:]
    vectors = np.hstack([modes.vectors[:, :c] @ turn, modes.vectors[:, c:]])
    return Modes(modes.eigenvalues[1:], fix_signs(vectors.T, 0.0).T)

"""Each row's codes of least beta-divergence, by Newton's method within w >= 0.

Multiplicative updates take thousands of steps where the components are alike.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from ca_learn._core.backend import Array, at_least, eye, namespace, stack
from ca_learn._core.iteration import settle_rows
from ca_learn._core.products import Product, product_where_stored
from ca_learn._core.sparse_rows import with_values
from ca_learn._solvers import nnls
from ca_learn._solvers.nmf_loss import Penalty, guarded, row_divergences


def _derivatives(X: Array, W: Array, H: Array, beta: float, weights: Array) -> tuple[Array, Array]:
    """Each row's gradient, and each entry's curvature, or zero where that is negative."""
    if sparse.issparse(X):
        ratios = X.data / (fitted := guarded(product_where_stored(X, W, H.T), X.data))
        return H.sum(axis=1) - with_values(X, ratios) @ H.T, with_values(X, ratios / fitted)
    ratios = X / (fitted := guarded(W @ H, X))
    power = (1.0 if weights is None else weights) * (1.0 if beta == 1 else fitted ** (beta - 1))
    curvatures = power / fitted * at_least(beta - 1 + (2 - beta) * ratios, 0.0)
    return (power * (1 - ratios)) @ H.T, curvatures


def stored_grams(H: np.ndarray) -> Product:
    """`masked_grams` for sparse masks."""
    columns = np.ascontiguousarray(H.T)

    def grams(mask: sparse.csr_array) -> np.ndarray:
        out, roots = np.empty((mask.shape[0], len(H), len(H))), np.sqrt(mask.data)[:, None]
        for G, (start, stop) in zip(out, pairwise(mask.indptr.tolist()), strict=True):
            part = columns.take(mask.indices[start:stop], axis=0) * roots[start:stop]
            np.matmul(part.T, part, out=G)
        return out

    return grams


def polish(
    X: Array, W: Array, H: Array, beta: float, weights: Array, penalty: Penalty, grams: Product
) -> Array:
    """From the codes W, in float64. A row's state is its codes and then their loss."""
    xp, k = namespace(W), H.shape[0]
    damping = 1 + 1e-8 * eye(k, H)  # a row may have fewer entries than codes

    def losses(W: Array, X: Array, weights: Array) -> Array:
        return (row_divergences(X, W, H, beta, weights) + penalty.of_rows(W))[:, None]

    def shorten(
        trial: Array, old: Array, allowed: Array, X: Array, weights: Array
    ) -> tuple[Array, Array]:
        uphill = ~((loss := losses(W := trial[:, :k], X, weights)) <= allowed)
        return stack([xp.where(uphill, (W + old) / 2, W), loss], axis=1), uphill[:, 0]

    def step(state: Array, X: Array, weights: Array) -> tuple[Array, Array]:
        W, loss = state[:, :k], state[:, k]
        gradient, curvatures = _derivatives(X, W, H, beta, weights)
        B = nnls.gram_times(G := grams(curvatures) * damping, W.T)
        rounding = 1e-13 * (xp.vecdot(B.T, W) + xp.abs(loss))
        aim = nnls.solve(*penalty.added_to(G, B - gradient.T), start=W.T).T
        promised = xp.vecdot(gradient + penalty.l1 + penalty.l2 * W, W - aim)
        new = settle_rows(shorten, aim, W, (loss + rounding)[:, None], X, weights, max_iter=30)
        # The step that promised this little has been taken, and left about its square.
        return new, (promised > 1e-5 * loss + rounding) & (new[:, k] < loss)

    start = stack([W, losses(W, X, weights)], axis=1)
    return settle_rows(step, start, X, weights, max_iter=100)[:, :k]

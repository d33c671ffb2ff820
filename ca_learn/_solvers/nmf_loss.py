"""What NMF minimises: the beta-divergence of W H from X, and penalties on the factors.

`weights` has one for each entry of X, or is None. Sparse X takes a beta of 1 or 2.
"""

from typing import NamedTuple

from scipy import sparse

from ca_learn._core.backend import Array, at_least, double, eye, namespace, precision, squared_norms
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.products import product_where_stored
from ca_learn._core.sparse_rows import with_values


class Penalty(NamedTuple):
    l1: float = 0.0
    l2: float = 0.0

    def of_rows(self, F: Array) -> Array:
        return namespace(F).sum(F * (self.l1 + self.l2 / 2 * F), axis=1)

    def of(self, F: Array) -> float:
        return float(namespace(F).sum(self.of_rows(F))) if any(self) else 0.0

    def added_to(self, G: Array, B: Array) -> tuple[Array, Array]:
        """For the quadratics f'Gf / 2 - b'f of `nnls`."""
        return (G + self.l2 * eye(B.shape[0], G), B - self.l1) if any(self) else (G, B)


def guarded(fitted: Array, values: Array) -> Array:
    """Keep values / fitted finite, whatever the units."""
    share, floor = (1e-14, 1e-30) if precision(fitted) > 1e-10 else (1e-30, 1e-150)
    raised = share * values
    raised += floor
    raised += fitted
    return raised


def with_room(beta: float, *arrays: Array) -> tuple[Array, ...]:
    """Input is checked to be fit for squaring, and higher powers may outgrow float32."""
    return tuple(a if a is None or beta <= 2 else double(a) for a in arrays)


def _terms(values: Array, fitted: Array, beta: float) -> Array:
    xp, fitted = namespace(fitted), guarded(fitted, values)
    if beta == 1:
        terms = xp.log(at_least(values / fitted, 1e-37))  # finite, so that 0 log 0 is 0
        terms *= values
        terms -= values
        terms += fitted
        return terms
    if beta == 0:
        ratio = xp.where(values > 0, values / fitted, 1.0)
        return ratio - xp.log(ratio) - 1
    terms = values**beta + fitted ** (beta - 1) * ((beta - 1) * fitted - beta * values)
    return terms / (beta * (beta - 1))


def row_divergences(X: Array, W: Array, H: Array, beta: float, weights: Array) -> Array:
    """In float64, and from the residuals, so good to the last digit."""
    xp = namespace(W)
    if sparse.issparse(X):
        X, W, H = double(X), double(W), double(H)
        fitted = product_where_stored(X, W, H.T)
        if beta == 2:  # what the stored entries add to the divergence from zeros
            terms, from_zeros = X.data * (X.data / 2 - fitted), xp.vecdot(W @ (H @ H.T), W) / 2
        else:
            terms, from_zeros = _terms(X.data, fitted, 1) - fitted, W @ H.sum(axis=1)
        return from_zeros + with_values(X, terms) @ xp.ones(X.shape[1])
    X, W, H = with_room(beta, X, W, H)
    fitted = W @ H
    if beta == 2:
        fitted -= X
        squares = squared_norms(fitted) if weights is None else xp.vecdot(weights * fitted, fitted)
        return double(squares) / 2
    terms = _terms(X, fitted, beta)
    return xp.sum(terms if weights is None else weights * terms, axis=1, dtype=xp.float64)


def divergence(X: Array, F: Array, H: Array, beta: float, weights: Array) -> Array:
    """Of F'H from X: a scalar, which stays on its device."""

    def of_block(block: Array, W: Array, weights: Array) -> Array:
        return namespace(W).sum(row_divergences(block, W, H, beta, weights))

    return at_least(reduce_rows(of_block, add, X, F.T, weights, min_rows=64), 0.0)

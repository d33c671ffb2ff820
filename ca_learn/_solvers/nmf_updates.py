"""Half an NMF iteration: with X ~ F' H and H fixed, improve or solve for F.

Both factors are held as k rows. The other half is the same with X transposed.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    at_least,
    double,
    like,
    long_product,
    namespace,
    precision,
    reciprocal,
    squared_norms,
    within,
)
from ca_learn._core.blocks import add, in_memory, map_rows, reduce_rows, row_major
from ca_learn._core.products import (
    masked_grams,
    product_where_stored,
    times_transpose,
    worth_compiling,
)
from ca_learn._core.sparse_rows import with_values
from ca_learn._solvers import nmf_newton, nnls
from ca_learn._solvers.nmf_loss import Penalty, divergence, guarded, with_room


class Objective(NamedTuple):
    beta: float  # 2 is Frobenius, 1 Kullback-Leibler, 0 Itakura-Saito
    multiplicative: bool


Improved = tuple[Array, Callable[[], float]]
"""The new factor, and a function that gives its divergence from X."""


def half_step(X: Array, objective: Objective, penalty: Penalty, weights: Array = None) -> HalfStep:
    """`weights`, one for each entry of X, are for tables with gaps."""
    if objective.beta != 2:  # X meets W H entry by entry, which is slow across memory orders
        return BetaStep(row_major(X) if in_memory(X) else X, objective, penalty, weights)
    if weights is None:
        return SquaresStep(X, objective, penalty)
    return WeightedStep(X, objective, penalty, weights)


def positive(F: Array) -> Array:
    """A zero would never move again under multiplication, and near it is slow."""
    return at_least(F, namespace(F).max(F) * (1e-7 if precision(F) > 1e-10 else 1e-10))


def _multiplied(F: Array, ratio: Array, axis: int) -> Array:
    """F * ratio, with a push for tiny entries that want to grow: alone they would take ages."""
    xp = namespace(F)
    lack = at_least(xp.mean(F, axis=axis, keepdims=True) / 100 - F, 0.0)
    return F * ratio + lack * within(ratio - 1, 0.0, 0.1)


class HalfStep:
    def __init__(
        self, X: Array, objective: Objective, penalty: Penalty, weights: Array = None
    ) -> None:
        self.X = X.tocsr() if sparse.issparse(X) else X
        self.objective, self.penalty, self.weights = objective, penalty, weights

    def improve(self, F: Array, H: Array) -> Improved:
        raise NotImplementedError

    def solve(self, H: Array) -> Array:
        """The best F, each row of X on its own."""
        raise NotImplementedError

    def divergence(self, F: Array, H: Array) -> float:
        return float(divergence(self.X, F, H, self.objective.beta, self.weights))

    def divergence_of_no_fit(self, F: Array, H: Array) -> float:
        """Of zero; or of this start, where that of zero is infinite."""
        return self.divergence(0 * F if self.objective.beta == 2 else F, H)

    def _descend(self, F: Array, G: Array, B: Array, compiled: bool = False) -> Array:
        """A few cheap steps for each costly product with X."""
        G, B = self.penalty.added_to(G, B)
        if not self.objective.multiplicative:
            return nnls.sweep(F, G, B, 2, compiled)
        B = at_least(B, 0.0)
        tiny = namespace(F).finfo(F.dtype).smallest_normal
        F = F * B / (nnls.gram_times(G, F) + tiny)
        return positive(_multiplied(F, B * reciprocal(nnls.gram_times(G, F)), 0))


class SquaresStep(HalfStep):
    """Least squares needs X only through H X'."""

    def __init__(self, X: Array, objective: Objective, penalty: Penalty) -> None:
        super().__init__(X, objective, penalty)
        self._times = times_transpose(self.X, repeated=True)
        self._compiled = worth_compiling(
            X, X.nnz if sparse.issparse(X) else X.shape[0] * X.shape[1]
        )

    @cached_property
    def _energy(self) -> float:
        return float(namespace(self.X).sum(double(squared_norms(self.X)))) / 2

    def divergence_of_no_fit(self, F: Array, H: Array) -> float:
        return self._energy

    def improve(self, F: Array, H: Array) -> Improved:
        G, B = long_product(H, H.T), self._times(H)
        B = np.ascontiguousarray(B) if self._compiled else B  # as F is, for all that follows
        F = self._descend(F, G, B, self._compiled)

        def of_columns(codes: Array, images: Array) -> Array:
            xp, terms = namespace(F), G / 2 @ codes.T
            terms -= images.T
            terms *= codes.T
            return xp.sum(terms, dtype=xp.float64)

        def from_products() -> float:
            change = reduce_rows(of_columns, add, F.T, B.T)
            if (loss := self._energy + float(change)) > 1e4 * precision(F) * self._energy:
                return loss
            return self.divergence(F, H)  # the fit is so close that the sum cancelled

        return F, from_products

    def solve(self, H: Array) -> Array:
        G = double(H) @ double(H).T
        return nnls.solve(*self.penalty.added_to(G, self._times(H)), self._compiled)


class WeightedStep(HalfStep):
    """With weights, each row of X has its own normal equations."""

    def _map(self, function: Callable[..., Array], H: Array, F: Array = None) -> Array:
        grams = masked_grams(H)

        def of_block(block: Array, weights: Array, W: Array) -> Array:
            return function(W, grams(weights), long_product(H, (weights * block).T)).T

        codes, width = None if F is None else F.T, H.shape[0] ** 2 // 4
        return map_rows(of_block, self.X, self.weights, codes, width=width, min_rows=64).T

    def improve(self, F: Array, H: Array) -> Improved:
        F = self._map(lambda W, G, B: self._descend(W.T, G, B), H, F)
        return F, lambda: self.divergence(F, H)

    def solve(self, H: Array) -> Array:
        return self._map(lambda _, G, B: nnls.solve(*self.penalty.added_to(G, B)), H)


class BetaStep(HalfStep):
    """Multiplicative updates for any beta-divergence (Fevotte and Idier, 2011)."""

    def _multiplier(self, block: Array, W: Array, H: Array, weights: Array) -> Array:
        beta = self.objective.beta
        if sparse.issparse(block):
            fitted = guarded(product_where_stored(block, W, H.T), block.data)
            ratios = with_values(block, block.data / fitted)
            push, pull = times_transpose(ratios)(H).T, _row_sums(H)
        else:
            values = block if weights is None else weights * block
            fitted = guarded(W @ H, block)
            if beta == 1:
                push = long_product(values / fitted, H.T)
                pull = _row_sums(H) if weights is None else long_product(weights, H.T)
            else:
                power = 1 / fitted if beta == 0 else fitted ** (beta - 1)
                push = long_product(values / fitted * power, H.T)
                pull = long_product(power if weights is None else power * weights, H.T)
        ratio = push * reciprocal(pull + self.penalty.l1 + self.penalty.l2 * W)
        exponent = 1 / (2 - beta) if beta < 1 else 1 / (beta - 1) if beta > 2 else 1
        return ratio if exponent == 1 else ratio**exponent  # which makes descent certain

    def improve(self, F: Array, H: Array) -> Improved:
        def of_block(block: Array, W: Array, weights: Array) -> Array:
            ratio = self._multiplier(*with_room(self.objective.beta, block, W, H, weights))
            return _multiplied(W, like(ratio, W), 1)

        F = positive(map_rows(of_block, self.X, F.T, self.weights, min_rows=64).T)
        return F, lambda: self.divergence(F, H)

    def solve(self, H: Array) -> Array:
        xp, beta, H = namespace(H), self.objective.beta, double(H)
        grams = (nmf_newton.stored_grams if sparse.issparse(self.X) else masked_grams)(H)

        def of_block(block: Array, weights: Array) -> Array:
            rows, weights = double(block), None if weights is None else double(weights)
            W = rows @ (0 * H.T + reciprocal(xp.sum(H)))  # flat, at the row's own level
            for _ in range(20 + 2 * H.shape[0]):  # which cost about as much as Newton's steps
                W = W * self._multiplier(rows, W, H, weights)
            return like(nmf_newton.polish(rows, W, H, beta, weights, self.penalty, grams), block)

        return map_rows(of_block, self.X, self.weights, width=H.shape[0] ** 2 // 4, min_rows=64).T


def _row_sums(H: Array) -> Array:
    """Across its memory order NumPy adds one by one, and in float32 would lose the last."""
    return like(namespace(H).sum(H, axis=1, dtype=namespace(H).float64), H)

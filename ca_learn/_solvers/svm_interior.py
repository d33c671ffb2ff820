"""The linear SVM by a predictor-corrector interior point method (Mehrotra, 1992).

Row i has the dual variable costs[i] * alpha[i]. Averaging by cost wherever a mean is taken
makes a row of cost 2 behave as two rows of cost 1, at every iteration.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    at_least,
    cast,
    copy,
    dense,
    eye,
    like,
    long_product,
    namespace,
    positive_solver,
    stack,
    to_floats,
    zeros,
)
from ca_learn._core.blocks import add, map_rows, reduce_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.products import dense_product


class Problem(NamedTuple):
    """min |w|^2 / 2 + sum of costs * loss(signs * (rows @ w + b))."""

    rows: Array
    signs: Array
    costs: Array
    squared: bool
    intercept: bool
    rest: Array = None  # sparse rows stand for rows - rest

    def decisions(self, w: Array) -> Array:
        if self.rest is not None:
            return self.rows @ w - self.rest @ w
        if self.rows.shape[0] * w.shape[0] <= 2**20:
            return self.rows @ w
        return map_rows(lambda block: block @ w, self.rows, min_rows=2**20 // w.shape[0])

    def combine(self, coefficients: Array) -> Array:
        total = long_product(coefficients, self.rows)
        return total if self.rest is None else total - coefficients.sum() * self.rest

    def primal(self, w: Array, decisions: Array) -> Array:
        hinge = at_least(1 - self.signs * decisions, 0.0)
        return w @ w / 2 + self.costs @ (hinge * hinge if self.squared else hinge)

    def dual(self, alpha: Array) -> Array:
        """A lower bound on the optimum; the heavier class is scaled to balance the other."""
        xp, a = namespace(alpha), self.costs * alpha
        if self.intercept:
            total, excess = self.costs @ alpha, a @ self.signs
            heavier = cast(self.signs * excess > 0, a.dtype)
            a = a * (1 - heavier * (2 * abs(excess) / (total + abs(excess) + 1e-300)))
        w = self.combine(a * self.signs)
        curvature = a @ (a / self.costs) / 4 if self.squared else 0.0
        return xp.sum(a) - w @ w / 2 - curvature


Shared = dict[str, Any]
"""What solvers prepare from the rows, for all the problems that differ only in their signs."""


class Solution(NamedTuple):
    w: Array
    b: float
    alpha: Array  # zero off the support
    gap: float  # (primal - dual) / primal


def cost(n: int, d: int) -> float:
    """Flops of a typical solve."""
    size = min(n, d)
    return 20 * n * (size**2 + 100 * size + 3000) + 10 * n * d * size * (d > n)


def free_rows(d: int) -> int:
    """So many rows add to a solve about what its calls to NumPy take."""
    return max(100, int(6e7 * d / cost(d, d)))


class _Coordinates(NamedTuple):
    """Dense rows with fewer columns and the same inner products, and the maps of w."""

    rows: Array
    there: Callable[[Array], Array] = lambda w: w
    back: Callable[[Array], Array] = lambda w: w

    @classmethod
    def along(cls, rows: Array, basis: Array) -> _Coordinates:
        return cls(rows, lambda w: w @ basis, lambda w: basis @ w)


def _coordinates(problem: Problem, lumps: int) -> _Coordinates:
    """With at most as many columns as rows."""
    rows, xp = problem.rows, namespace(problem.signs)
    n, d = rows.shape
    if d <= n:
        rows = dense(rows) if problem.rest is None else dense(rows) - problem.rest
        return _without_flat_columns(rows, lumps) if lumps else _Coordinates(rows)
    if not sparse.issparse(rows):
        basis, triangle = xp.linalg.qr(rows.T)
        return _Coordinates.along(triangle.T, basis)
    # With an intercept, `rest` only moves b, but that is cheaper to keep than to undo.
    gram, along = dense_product(rows, rows.T), rows @ problem.rest
    values, vectors = np.linalg.eigh(gram - along - along[:, None] + problem.rest @ problem.rest)
    kept = values > 1e-14 * values[-1]
    vectors, roots = vectors[:, kept], np.sqrt(values[kept])
    return _Coordinates(
        vectors * roots,
        lambda w: problem.decisions(w) @ vectors / roots,
        lambda w: problem.combine(vectors @ (w / roots)),
    )


def _without_flat_columns(rows: np.ndarray, lumps: int) -> _Coordinates:
    """Rare features are constant in a working set, so only the lumps give them any rank."""
    d, last = rows.shape[1], len(rows) - lumps - 1
    flat = (rows[:last] == rows[last]).all(axis=0)
    if np.count_nonzero(flat) - lumps < 0.1 * d + 8:
        return _Coordinates(rows)
    within = np.linalg.qr(rows[last:, flat].T)[0]
    narrow = np.hstack([rows.compress(~flat, axis=1), rows.compress(flat, axis=1) @ within])
    identity = np.eye(d)
    return _Coordinates.along(narrow, np.hstack([identity[:, ~flat], identity[:, flat] @ within]))


def interior_point(
    problem: Problem, tol: float, start: Solution | None = None, lumps: int = 0
) -> Steps:
    """The state is a `Solution`, and the loss its primal objective.

    The last `lumps` rows stand for many, and are let nearer their bounds for it.
    """
    rows, there, back = _coordinates(problem, lumps)
    small = problem._replace(rows=rows, rest=None)
    xp, (n, d), costs = namespace(rows), rows.shape, problem.costs
    A = stack([rows, zeros((n, 1), rows) + float(problem.intercept)], axis=1)
    if d < 32:  # NumPy scales columns much faster than it does short rows
        A = copy(A.T).T
    A *= problem.signs[:, None]
    ridge = stack([zeros(d, A) + 1, zeros(1, A) + float(not problem.intercept)])
    identity, total_cost = eye(d + 1, A), float(xp.sum(costs))
    # Rows: alpha and, for the hinge, 1 - alpha; their multipliers: surplus and shortfall.
    pairs = 1 if problem.squared else 2
    w, push_off = zeros(d + 1, A), 1.0
    if start is not None:
        w, push_off = np.r_[there(start.w), start.b], 0.1
    barrier = at_least(costs / xp.max(costs[: n - lumps]), 1.0) ** -1
    side, margins = like(np.array([1.0, -1.0])[:pairs], A), A @ w
    slacks = xp.stack(
        [at_least(sign * (margins - 1), 0.0) + push_off * barrier for sign in (1, -1)]
    )
    duals = (
        2 * slacks[1:, :] if problem.squared else xp.flip(slacks, axis=0) / xp.sum(slacks, axis=0)
    )
    slacks, total_barrier = slacks[:pairs, :], pairs * float(costs @ barrier)

    both = side * side  # a product with it sums the pairs

    def complementarity(duals: Array, slacks: Array) -> Array:
        return both @ (duals * slacks) @ costs

    def direction(wanted: Array) -> tuple[Array, Array, Array, Array]:
        """Newton's step toward duals * slacks = wanted, and 1 / how far it may go."""
        push = wanted / duals - slacks
        right = (side @ push - infeasibility) / stiffness
        dw = solve(long_product((duals[0, :] + right) * costs, A) - ridge * w)
        d_duals = side[:, None] * (right - (A @ dw) / stiffness)
        d_slacks = push - ratios * d_duals
        return dw, d_duals, d_slacks, -xp.min(xp.minimum(d_duals / duals, d_slacks / slacks))

    def weighted_gram(block: Array, weights: Array) -> Array:
        block = block * weights[:, None]
        return long_product(block.T, block)

    best, best_loss = Solution(0 * w[:d], 0.0, duals[0, :], 1.0), total_cost
    while True:
        ratios = slacks / duals
        stiffness = both @ ratios + 0.5 * problem.squared
        infeasibility = margins - 1 - side @ slacks + 0.5 * problem.squared * duals[0, :]
        normal = reduce_rows(weighted_gram, add, A, xp.sqrt(costs / stiffness), min_rows=2 * d)
        solve = positive_solver(normal + identity * (ridge + 1e-15 * xp.linalg.diagonal(normal)))
        mu = complementarity(duals, slacks)
        _, d_duals, d_slacks, rate = direction(0 * duals)
        reach = 1 / at_least(rate, 1.0)
        centring = (complementarity(duals + reach * d_duals, slacks + reach * d_slacks) / mu) ** 3
        dw, d_duals, d_slacks, rate = direction(
            centring * mu / total_barrier * barrier - d_duals * d_slacks
        )
        length = 0.995 / at_least(rate, 0.995)
        w, duals, slacks = w + length * dw, duals + length * d_duals, slacks + length * d_slacks

        margins, alpha = A @ w, duals[0, :]
        primal = small.primal(w[:d], margins * problem.signs)
        loss, bound, b, mu = to_floats(primal, small.dual(alpha), w[d], mu)
        gap = (loss - bound) / loss
        if gap < best.gap or (best.gap == 1 and loss < best_loss):
            support = cast(alpha / xp.max(alpha) > slacks[0, :] * barrier, alpha.dtype)
            best = Solution(w[:d], b, alpha * support, min(max(gap, 0.0), 1.0))
            best_loss = loss
        exhausted = mu < 1e-15 * loss  # rounding allows no more
        yield Step(best._replace(w=back(best.w)), best_loss, best.gap <= tol or exhausted)

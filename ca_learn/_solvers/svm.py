"""The linear SVM at any size.

The interior point method is exact. On large data, a cheaper method first finds the rows
near the margin: Newton's on a rounded hinge if the features are few, else coordinate descent.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    Array,
    namespace,
    on_device,
    pad_rows,
    squared_norms,
)
from ca_learn._core.eigen import dense_cost, orthonormal_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.memory import fits_in_memory
from ca_learn._core.products import worth_compiling
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import parallel_map
from ca_learn._solvers import svm_interior, svm_smoothed
from ca_learn._solvers.svm_interior import Problem, Solution, interior_point
from ca_learn._solvers.svm_smoothed import Shared
from ca_learn._solvers.svm_working_set import best_intercept, judge, working_sets

# The last digits cost the interior point method a step or two, and settle the support.
_EXACT = 1e-9
_EPOCHS = 4  # of coordinate descent between two looks at the duality gap
_TYPICAL_ROUNDS = 25  # of those; easy problems take 5, and ill-scaled ones never end


def _entries(rows: Array) -> int:
    return rows.nnz if sparse.issparse(rows) else rows.shape[0] * rows.shape[1]


def is_large(rows: Array) -> bool:
    """Whether to load Numba. The interior point method gains nothing from zeros."""
    most = 1e8 if sparse.issparse(rows) else 2e10
    return worth_compiling(rows, _entries(rows)) or (
        not on_device(rows) and svm_interior.cost(*rows.shape) > most
    )


def _round_cost(rows: Array) -> float:
    """A visit to an entry takes the time of some tens of flops in a matrix product."""
    per_entry = 150 if sparse.issparse(rows) else 25
    return (_EPOCHS + 2) * (_entries(rows) * per_entry + 1400 * rows.shape[0])


def shared_span(rows: Array, n_problems: int) -> Array:
    """Orthonormal rows that span wide data, if solving within them saves time; else None."""
    n, d = rows.shape
    if d <= n or not isinstance(rows, np.ndarray):
        return None
    if not is_large(rows):  # each problem would find its own
        return orthonormal_rows(rows) if n_problems > 1 else None
    if d < 2 * n or 3 * n * n * d + dense_cost(n, n) > n_problems * 5 * _round_cost(rows):
        return None
    return pad_rows(leading_directions(rows, n)[1], n)


def solve(
    problem: Problem, tol: float, start: Solution | None = None, shared: Shared | None = None
) -> Steps:
    """The state is a `Solution`. With `start`, its margins pick the first working set.

    Problems that differ only in their signs may be given the same, at first empty, `shared`.
    """
    rows = problem.rows
    n, d = rows.shape
    screened = is_large(rows) or (n > 8 * d and svm_interior.cost(n, d) > 2e8)
    if on_device(rows) or (start is None and not screened):
        yield from _at_once(problem, tol)
    round_cost = _round_cost(rows)
    finish_cost = svm_smoothed.cost(n, d) if d < n else svm_interior.cost(n, d)
    if not fits_in_memory(12 * min(n, d) ** 2):
        finish_cost = math.inf
    near = False
    if (
        is_large(rows)
        and finish_cost > (4 if sparse.issparse(rows) else _TYPICAL_ROUNDS) * round_cost
    ):
        for rounds, step in enumerate(_descend(problem, tol, start), 1):
            yield step
            # After a slow start, go on only at a pace that ends for less than finishing costs.
            if step.state.gap > max(tol, _EXACT) ** (rounds * round_cost / finish_cost - 0.2):
                break
        start, near = step.state, step.state.gap < 0.01
    if screened and d < n and not near:
        for step in svm_smoothed.smoothed_newton(problem, tol, [] if shared is None else shared):
            yield step
        start = step.state
    yield from _at_once(problem, tol) if start is None else working_sets(problem, start, tol)


def _at_once(problem: Problem, tol: float) -> Steps:
    for step in interior_point(problem, min(tol, _EXACT)):
        found = step.state
        if step.converged:
            found = found._replace(b=best_intercept(problem, problem.decisions(found.w), found.b))
        yield step._replace(state=found)


def _descend(problem: Problem, tol: float, start: Solution | None) -> Steps:
    """Dual coordinate descent (Hsieh et al., 2008).

    The intercept is the multiplier of sum(signs * duals) = 0, in an augmented Lagrangian.
    """
    from ca_learn._solvers.svm_loops import descend

    rows, signs, costs = problem[:3]
    n, d = rows.shape
    rest = np.zeros(d) if problem.rest is None else problem.rest
    along = np.zeros(n) if problem.rest is None else rows @ rest
    norms = squared_norms(rows) - 2 * along + rest @ rest
    penalty = 0.1 * norms.mean() * problem.intercept
    storage = (
        (rows.data, rows.indices, rows.indptr)
        if sparse.issparse(rows)
        else (rows.ravel(), np.empty(0, np.int32), np.empty(0, np.int32))
    )
    alpha, b = (
        (start.alpha.copy(), start.b) if start and len(start.alpha) == n else (np.zeros(n), 0.0)
    )
    active, rng = np.arange(n), np.random.default_rng(0)
    u = (alpha * costs * signs) @ rows  # w before centring
    while True:
        b = descend(
            *storage,
            signs,
            costs,
            problem.squared,
            norms,
            along,
            rest,
            penalty,
            rng.permutation(active),
            _EPOCHS * n,
            alpha,
            u,
            b,
        )
        step, decisions = judge(
            problem, u - (alpha * costs) @ signs * rest, b, alpha, problem.dual(alpha), tol
        )
        yield step
        margins = signs * decisions
        free = (alpha > 0) & ((alpha < 1) | problem.squared)
        active = np.flatnonzero(free | np.where(alpha > 0, margins > 0.9, margins < 1.1))


def in_step(solvers: list[Steps], threaded: bool) -> Steps:
    """Advance the binary problems together; the state lists their solutions."""
    steps: list[Any] = [None] * len(solvers)

    def advance(i: int) -> None:
        steps[i] = next(solvers[i])

    each: Callable[..., Any] = parallel_map if threaded else lambda f, items: list(map(f, items))
    while True:
        each(advance, [i for i, step in enumerate(steps) if step is None or not step.converged])
        converged = all(step.converged for step in steps)
        yield Step([step.state for step in steps], sum(step.loss for step in steps), converged)


def votes(decisions: Array, pairs: Array) -> Array:
    """One-against-one: wins per class, with confidences under 1/3 to break ties.

    Each row of `pairs` has -1 and +1 at the two classes of a problem.
    """
    xp = namespace(decisions)
    wins = (xp.where(decisions > 0, 1 + 0 * decisions, -1.0) @ pairs + pairs.shape[1] - 1) / 2
    confidence = decisions @ pairs
    return wins + confidence / (3 * (xp.abs(confidence) + 1))

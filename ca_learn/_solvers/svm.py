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
)
from ca_learn._core.eigen import dense_cost, orthonormal_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.memory import fits_in_memory
from ca_learn._core.products import worth_compiling
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import parallel_map
from ca_learn._solvers import svm_interior, svm_smoothed
from ca_learn._solvers.svm_descent import coordinate_descent
from ca_learn._solvers.svm_interior import Problem, Shared, Solution, interior_point
from ca_learn._solvers.svm_working_set import best_intercept, working_sets

# The last digits cost the interior point method a step or two, and settle the support.
_EXACT = 1e-9
_LOOK = 1.5e7  # flops in the time of the calls to NumPy that measure the duality gap
_TYPICAL_EPOCHS = 150  # of descent; easy problems take 30, and ill-scaled ones never end
_MOST_ROUNDS = 750  # which leaves the default `max_iter` room to finish another way


def _entries(rows: Array) -> int:
    return rows.nnz if sparse.issparse(rows) else rows.shape[0] * rows.shape[1]


def is_large(rows: Array) -> bool:
    return worth_compiling(rows, _entries(rows)) or (
        not on_device(rows) and svm_interior.cost(*rows.shape) > 2e10
    )


def _descent_pays(rows: Array, finish_cost: float, n_problems: int) -> bool:
    """The other methods gain nothing from zeros, so sparse rows try it sooner."""
    exact_cost = svm_interior.cost(*rows.shape)
    if sparse.issparse(rows):
        return exact_cost > 1e8 and finish_cost > 2 * _round_cost(rows)
    repaid = worth_compiling(rows, n_problems * _entries(rows))
    return repaid and min(finish_cost, exact_cost) > _TYPICAL_EPOCHS * _epoch_cost(rows)


def worth_threads(rows: Array) -> bool:
    """With short loops, the problems would mostly wait for each other's Python."""
    return is_large(rows) or (sparse.issparse(rows) and rows.nnz > 50_000)


def _epoch_cost(rows: Array) -> float:
    """A visit to an entry takes the time of some tens of flops in a matrix product."""
    return _entries(rows) * (150 if sparse.issparse(rows) else 25) + 1400 * rows.shape[0]


def _epochs(rows: Array) -> int:
    """Of coordinate descent in a round: enough to outweigh a look at the duality gap."""
    return max(4, int(3 * _LOOK / _epoch_cost(rows)))


def _round_cost(rows: Array) -> float:
    return (_epochs(rows) + 2) * _epoch_cost(rows) + _LOOK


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
    problem: Problem, tol: float, start: Solution | None, shared: Shared, n_problems: int
) -> Steps:
    """One of `n_problems`; the state is a `Solution`. A `start` picks the first working set."""
    rows = problem.rows
    n, d = rows.shape
    screened = is_large(rows) or (n > 8 * d and svm_interior.cost(n, d) > 2e8)
    if on_device(rows):
        yield from _at_once(problem, tol)
    round_cost = _round_cost(rows)
    finish_cost = svm_smoothed.cost(n, d) if screened and d < n else svm_interior.cost(n, d)
    if not (can_finish := fits_in_memory(12 * min(n, d) ** 2)):
        finish_cost = math.inf
    near = False
    if _descent_pays(rows, finish_cost, n_problems):
        tol = tol if is_large(rows) else min(tol, _EXACT)  # a small fit is exact by any route
        allowed = min(finish_cost / round_cost, _MOST_ROUNDS if can_finish else math.inf)
        descent = coordinate_descent(problem, tol, start, _epochs(rows), shared)
        for rounds, step in enumerate(descent, 1):
            yield step
            # After a slow start, go on only at a pace that ends for less than finishing costs.
            if step.state.gap > max(tol, _EXACT) ** (rounds / allowed - 0.2):
                break
        near = step.state.gap < 0.01
        start = step.state if near or screened else None
    if screened and d < n and not near:
        for step in svm_smoothed.smoothed_newton(problem, tol, shared):
            yield step
        start = step.state
    yield from _at_once(problem, tol) if start is None else working_sets(problem, start, tol)


def _at_once(problem: Problem, tol: float) -> Steps:
    for step in interior_point(problem, min(tol, _EXACT)):
        found = step.state
        if step.converged:
            found = found._replace(b=best_intercept(problem, problem.decisions(found.w), found.b))
        yield step._replace(state=found)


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

"""The exact SVM from a plane near it, by solving on the rows close to the margin."""

import math

import numpy as np

from ca_learn._core.backend import (
    Array,
    long_product,
    squared_norms,
    stack,
    to_numpy,
)
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._solvers import svm_interior
from ca_learn._solvers.svm_interior import Problem, Solution, interior_point

_ROUGH = 3e-4  # from this gap on, with about half of the steps to come, the plane hardly moves


def best_intercept(problem: Problem, decisions: Array, b: float) -> float:
    """The b that minimises the hinge loss; the middle, if a whole interval does."""
    if not problem.intercept or problem.squared:
        return b
    kinks, costs = to_numpy(problem.signs - decisions), to_numpy(problem.costs)
    order = np.argsort(kinks)
    slopes = np.cumsum(costs[order]) - costs[to_numpy(problem.signs) > 0].sum()
    ends = np.searchsorted(slopes, np.array([-1e-12, 1e-12]) * costs.sum())
    return float(kinks[order[np.minimum(ends, len(order) - 1)]].mean())


def judge(
    problem: Problem, w: Array, b: float, alpha: Array, bound: float, tol: float
) -> tuple[Step, Array]:
    """The step for this plane, given a lower bound on the optimum; and its decisions."""
    decisions = problem.decisions(w)
    b = best_intercept(problem, decisions, b)
    loss = problem.primal(w, decisions + b)
    gap = max(1 - bound / loss, 0.0)
    return Step(Solution(w, b, alpha.copy(), gap), loss, gap <= tol), decisions + b


def _solve_lumped(
    problem: Problem, chosen: np.ndarray, inside: np.ndarray, start: Solution, tol: float
) -> tuple[Step, Array, bool]:
    """As `judge` finds it on all the rows; and whether the lumped problem was solved in full."""
    rows, signs, costs = problem[:3]
    groups, kept = np.where(chosen, -1, 2 * inside + (signs > 0)), np.count_nonzero(chosen)
    lumps = (groups == np.unique(groups[~chosen])[:, None]) * costs
    totals = lumps.sum(axis=1)
    lumps /= totals[:, None]
    sums = reduce_rows(lambda block, shares: long_product(shares.T, block), add, rows, lumps.T)
    reduced = problem._replace(
        rows=stack([rows[chosen], sums]),
        signs=np.concatenate([signs[chosen], np.sign(lumps @ signs)]),
        costs=np.concatenate([costs[chosen], totals]),
    )

    steps = interior_point(reduced, min(tol / 100, 1e-7), start, len(lumps))
    missed = math.inf  # the share of the loss that the lumps hid, when last measured
    for i, (found, loss, converged) in enumerate(steps):
        finished = converged or i == 200
        if not finished and (found.gap > _ROUGH or missed <= tol):
            continue
        alpha = found.alpha[kept:] @ (lumps > 0)
        alpha[chosen] = found.alpha[:kept]
        # A lump never costs more than its rows, so its bound holds for them too.
        step, decisions = judge(problem, found.w, found.b, alpha, loss * (1 - found.gap), tol)
        before, missed = missed, step.state.gap - found.gap
        if finished or (len(lumps) and missed > max(0.7 * before, 3 * tol, 1e-12)):
            break  # if rows are lacking, more digits would be wasted
    return step, decisions, finished


def working_sets(problem: Problem, start: Solution, tol: float) -> Steps:
    """Solve exactly with the rows far from the margin lumped into their means.

    A lump's hinge equals the sum of its rows' while they all stay on their side, and any
    that crosses joins the working set, so the last solution is the whole problem's.
    """
    rows, signs = problem[:2]
    chosen = np.zeros(len(signs), bool)
    excess = signs * (problem.decisions(start.w) + start.b) - 1
    inside, urgency = excess < 0, np.maximum(excess, 0) if problem.squared else np.abs(excess)
    size, best = np.count_nonzero(urgency < 0.12) + svm_interior.free_rows(rows.shape[1]), None
    # A row far out can cross the margin on a small turn of the plane.
    lengths = np.sqrt(squared_norms(rows))
    reach = (lengths + np.median(lengths) + 1e-300) ** -1
    while True:
        ranks = np.where(chosen, np.inf, urgency * reach)
        chosen[np.argpartition(ranks, min(int(size), len(ranks) - 1))[:size]] = True
        step, decisions, finished = _solve_lumped(problem, chosen, inside, start, tol)
        excess = signs * decisions - 1
        urgency = np.where(inside, -excess, excess) - 1e9 * (inside & problem.squared)
        crossed = np.count_nonzero((urgency < -1e-9) & ~chosen)
        best = step if best is None or step.state.gap <= best.state.gap else best
        yield best._replace(converged=best.converged or (finished and crossed == 0))
        size = min(2 * crossed + 50, np.count_nonzero(chosen))

"""Newton's method on a hinge whose corner is rounded, ever less.

It comes close in a dozen steps and then crawls, so it serves to find the rows near the
margin. The squared hinge is smooth already, and for that it is exact.
"""

from collections.abc import Callable

import numpy as np

from ca_learn._core.backend import Array, dense, positive_solver, squared_norms
from ca_learn._core.blocks import CACHE_ENTRIES, add
from ca_learn._core.gram import cross_products
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.threads import even_slices, parallel_fold
from ca_learn._solvers.svm_interior import Problem, Shared, Solution

_WIDTHS = (2.0, 0.7, 0.22, 0.07)  # of the corner, in units of the margin
_CALL = 1e6  # flops in the time that it takes to set up a product


def cost(n: int, d: int) -> float:
    """Flops of a typical solve, with the exact one on the rows that it finds."""
    return n * d * (d + 500) + 80 * d * d * (d + 100) + 5e8


def _curvature(problem: Problem) -> Callable[[np.ndarray], Array]:
    """From some rows to their cost-weighted Gram matrix, with a column for the intercept."""
    # For the hinge it only guides damped steps, and single precision will do.
    (n, d), size = problem.rows.shape, float(problem.costs @ squared_norms(problem.rows))
    dtype = np.float32 if not problem.squared and 1e-20 < size < 1e20 else float

    def weighted(rows: np.ndarray) -> np.ndarray:
        block = np.empty((len(rows), d + 1), dtype)
        block[:, :d], block[:, d] = dense(problem.rows[rows]), problem.intercept
        if problem.rest is not None:
            block[:, :d] -= problem.rest
        block *= np.sqrt(problem.costs[rows]).astype(dtype)[:, None]
        return block

    if n * d <= 4 * CACHE_ENTRIES:
        whole = weighted(np.arange(n))
        return lambda rows: cross_products(whole.take(rows, axis=0))

    def in_parts(rows: np.ndarray) -> Array:
        parts = even_slices(len(rows), 1 if len(rows) < 200 else 2 * -(-len(rows) // 4096))
        return parallel_fold(lambda part: cross_products(weighted(rows[part])), add, parts)

    return in_parts


def _clip(z: np.ndarray, top: float) -> np.ndarray:
    return np.minimum(np.maximum(z, 0.0), top)


def _line_search(
    z: Array, rate: Array, pull: Array, top: float, slope: float, bend: float
) -> float:
    """The root of slope + bend t - pull @ clip(z - rate t, 0, top), which rises with t."""
    low, high, t, stiffness = 0.0, np.inf, 1.0, pull * rate
    for _ in range(30):
        moved = z - t * rate
        clipped = _clip(moved, top)
        value = slope + bend * t - float(pull @ clipped)
        low, high = (low, t) if value > 0 else (t, high)
        guess = t - value / (bend + float(stiffness @ (clipped == moved)) + 1e-300)
        if abs(guess - t) < 1e-2 * t:
            break
        t = guess if low < guess < min(high, 4 * t) else min((low + high) / 2, 2 * t)
    return t


def smoothed_newton(problem: Problem, tol: float, shared: Shared) -> Steps:
    """Ends, unconverged, when it has done what it is good for."""
    rows, signs, costs = problem[:3]
    (n, d), top = rows.shape, np.inf if problem.squared else 1.0
    if "curvature" not in shared:
        curvature = _curvature(problem)
        shared["curvature"] = curvature, curvature(np.arange(n))
    curvature, gram = shared["curvature"][0], shared["curvature"][1].copy()
    w, b, margins = np.zeros(d), 0.0, np.zeros(n)
    ridge = np.r_[np.ones(d), not problem.intercept]
    curved = np.ones(n, bool)
    # Rare features may have no row in the corner; a trace of the others keeps their steps short.
    damping = gram.diagonal() * (1e-12 if problem.squared else 1e-4)
    alpha, pulled, signed_costs = np.zeros(n), np.zeros(d), costs * signs
    for width in (0.5,) if problem.squared else _WIDTHS:
        for _ in range(30 if problem.squared else 8):
            z = (1 - margins) / width
            previous, alpha = alpha, _clip(z, top)
            change = signed_costs * (alpha - previous)
            (changed,) = (alpha != previous).nonzero()
            pulled += (
                problem.combine(change)
                if len(changed) > n / 4
                else problem._replace(rows=rows[changed]).combine(change[changed])
            )
            now = (z > 0) & (z < top)
            if np.count_nonzero(now != curved) + _CALL / d**2 > np.count_nonzero(now):
                gram = curvature(now.nonzero()[0])
            else:
                gram += curvature(np.flatnonzero(now & ~curved))
                gram -= curvature(np.flatnonzero(curved & ~now))
            descent, curved = np.append(pulled - w, signed_costs @ alpha * problem.intercept), now
            hessian = gram / width
            hessian.flat[:: d + 2] += ridge + damping / width
            step = positive_solver(hessian)(descent)
            loss = problem.primal(w, signs * margins)
            gap = max(1 - problem.dual(alpha) / loss, 0.0) if problem.squared else 1.0
            yield Step(Solution(w, b, alpha, gap), loss, problem.squared and gap <= tol)
            corner_cost = loss - w @ w / 2 - costs * alpha @ (1 - margins)
            rate = signs * (problem.decisions(step[:d]) + step[d])
            t = _line_search(z, rate / width, costs * rate, top, w @ step[:d], step[:d] @ step[:d])
            w, b, margins = w + t * step[:d], b + t * step[d], margins + t * rate
            if not problem.squared and step @ descent < 0.3 * corner_cost:
                break  # what was left to gain was less than the rounding of the corner costs

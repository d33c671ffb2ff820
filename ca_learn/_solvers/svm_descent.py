"""The linear SVM by dual coordinate descent (Hsieh et al., 2008).

Its steps are short if one direction makes up most of every row, as an unscaled column does
beside words. Such a column is shrunk, and after each epoch its weight is carried over, less
the little that its true penalty takes. This is the method of multipliers, as for the intercept.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import Array, squared_norms
from ca_learn._core.iteration import Steps
from ca_learn._core.sparse_rows import with_values
from ca_learn._solvers.svm_interior import Problem, Shared, Solution
from ca_learn._solvers.svm_working_set import judge

_SHARE = 0.1  # of a row's squared length: for the intercept, and for the heavy columns together


class _Balanced(NamedTuple):
    """The rows and their `rest`, times `gains`."""

    rows: Array
    rest: np.ndarray
    gains: np.ndarray
    along: np.ndarray  # rows @ rest
    norms: np.ndarray  # of rows - rest, squared


def _balanced(problem: Problem) -> _Balanced:
    """A column is heavy if it outweighs all but the largest few together."""
    rows, (n, d) = problem.rows, problem.rows.shape
    rest, gains = np.zeros(d) if problem.rest is None else problem.rest, np.ones(d)
    squares, light = np.maximum(squared_norms(rows.T) / n - rest**2, 0), d - min(50, d // 10)
    bulk = np.partition(squares, light - 1)[:light].sum()
    if bulk > 0 and (heavy := squares > bulk).any():
        gains[heavy] = np.sqrt(_SHARE * bulk / heavy.sum() / squares[heavy])
        is_sparse, rest = sparse.issparse(rows), rest * gains
        rows = with_values(rows, rows.data * gains[rows.indices]) if is_sparse else rows * gains
    along = np.zeros(n) if problem.rest is None else rows @ rest
    return _Balanced(rows, rest, gains, along, squared_norms(rows) - 2 * along + rest @ rest)


def coordinate_descent(
    problem: Problem, tol: float, start: Solution | None, epochs: int, shared: Shared
) -> Steps:
    """A step is a round of `epochs`, and a look at the duality gap."""
    from ca_learn._solvers.svm_loops import descend

    if "balanced" not in shared:
        shared["balanced"] = _balanced(problem)
    (rows, rest, gains, along, norms), (_, signs, costs, squared, *_) = shared["balanced"], problem
    (n, d), heavy = rows.shape, np.flatnonzero(gains < 1)
    storage = (
        (rows.data, rows.indices, rows.indptr)
        if sparse.issparse(rows)
        else (rows.ravel(), np.empty(0, np.int32), np.empty(0, np.int32))
    )
    penalty, retained = _SHARE * norms.mean() * problem.intercept, 1 - gains[heavy] ** 2
    given = *storage, signs, costs, squared, norms, along, rest, penalty, heavy, retained
    alpha, u, carried, b = np.zeros(n), np.zeros(d), np.zeros(len(heavy)), 0.0
    if start and len(start.alpha) == n:
        alpha, carried, b = start.alpha.copy(), retained * (start.w / gains)[heavy], start.b
        u = (alpha * costs * signs) @ rows
        u[heavy] += carried
    active, rng = np.arange(n), np.random.default_rng(0)
    while True:
        b = descend(*given, rng.permutation(active), epochs * n, alpha, u, carried, b)
        w = (u - (alpha * costs) @ signs * rest) * gains
        step, decisions = judge(problem, w, b, alpha, problem.dual(alpha), tol)
        yield step
        margins = signs * decisions
        free = (alpha > 0) & ((alpha < 1) | squared)
        active = np.flatnonzero(free | np.where(alpha > 0, margins > 0.9, margins < 1.1))

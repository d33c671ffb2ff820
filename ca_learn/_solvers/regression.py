"""Reduced-rank regression: min |(T - U A B') Wr|^2 + r |A B' Wr|^2, the problem behind the rest.

It needs one thing of the input U: the ridge regression of combinations of the targets on
it. That comes from moments, or from a kernel matrix. Everything is per unit of weight.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    namespace,
    pad_rows,
    positive_solver,
    reciprocal,
    scale_rows,
    squared_norms,
)
from ca_learn._core.eigen import eigenpairs, operator_eigenpairs, orthonormal_rows
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.whitening import ridge_whitener
from ca_learn._solvers.canonical import Views

Regress = Callable[[Array], tuple[Array, Array]]
"""Rows V -> the coefficients that predict T V', and the predictions' covariances with T."""


class Solution(NamedTuple):
    eigenvalues: Array  # (k,) what each component takes off the objective
    coefficients: Array  # (k, q) A', with A'(U'U + r)A = I
    loadings: Array  # (k, p) B' = A'U'T
    target_weights: Array  # (k, p) the combinations of the targets that A predicts


def regress_by_moments(views: Views, ridge: float) -> Regress:
    white = ridge_whitener(views.x, ridge)

    def regress(V: Array) -> tuple[Array, Array]:
        coefficients = views.y_to_x(V) @ white.T @ white
        return coefficients, views.x_to_y(coefficients)

    return regress


def regress_by_kernel(centred: np.ndarray, targets: np.ndarray, ridge: float) -> Regress:
    """The dual form. Rows of the kernel matrix (overwritten) and targets carry sqrt(weight)."""
    centred[np.diag_indices(len(centred))] += ridge
    solve = positive_solver(centred, overwrite=True)

    def regress(V: Array) -> tuple[Array, Array]:
        wanted = targets @ V.T
        dual = solve(wanted)
        return dual.T, (wanted - ridge * dual).T @ targets  # K dual = wanted - r dual

    return regress


def _solution(regress: Regress, values: Array, directions: Array, k: int) -> Solution:
    xp = namespace(values)
    values = xp.where(values > 1e-13 * xp.max(values), values, 0.0)
    gains = reciprocal(xp.sqrt(values))
    coefficients, loadings = (scale_rows(a, gains) for a in regress(directions))
    parts = values, coefficients, loadings, scale_rows(directions, gains * xp.sqrt(values))
    return Solution(*(pad_rows(part, k) for part in parts))


def by_eigenvectors(regress: Regress, Wr: Array, k: int) -> Solution:
    """The leading eigenvectors of Wr' T' P T Wr, where P is the ridge smoother of U."""
    size = Wr.shape[0]
    values, V = operator_eigenpairs(
        lambda V: regress(V @ Wr)[1] @ Wr.T, size, min(k, size), Wr, 1e-15
    )
    return _solution(regress, values, V @ Wr, k)


def by_alternation(regress: Regress, Wr: Array, start: Array, total: float, tol: float) -> Steps:
    """Least squares for A given B, then for B given A. Every local minimum is global.

    The state is a function that returns the `Solution`, and the loss is the objective, which
    is `total` with no component at all.
    """
    xp, k = namespace(start), start.shape[0]
    V = orthonormal_rows(start[: min(k, Wr.shape[0]), :])
    while True:
        image = regress(V @ Wr)[1] @ Wr.T
        values, turn = eigenpairs(image @ V.T)
        V, image = turn @ V, turn @ image
        residuals = xp.sqrt(squared_norms(image - scale_rows(V, values)))
        converged = bool(xp.all(residuals <= tol * values + 1e-13 * values[0]))
        yield Step(
            partial(_solution, regress, values, V @ Wr, k), total - float(xp.sum(values)), converged
        )
        V = orthonormal_rows(image)

"""The three methods called partial least squares, from the covariance of both views."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ca_learn._core.backend import Array, eye, pad_rows, reciprocal, scale_rows, squared_norms
from ca_learn._core.conventions import NULL_IN_ONE_PASS, signs
from ca_learn._core.covariance import Covariance, FactoredCovariance
from ca_learn._core.deflation import RESOLVED
from ca_learn._core.distances import unit_rows
from ca_learn._core.eigen import ONE_VECTOR, eigenpairs
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import serial_blas
from ca_learn._core.wide import WideCovariance
from ca_learn._solvers.canonical import Views, regress_on
from ca_learn._solvers.regression import by_eigenvectors, regress_by_moments


class Directions(NamedTuple):
    """All as k rows, with zeros past the rank."""

    weights: Array  # of unit length, on the deflated X
    rotations: Array  # from X to the scores
    y_weights: Array
    x_loadings: Array  # the regression of each view on the scores
    y_loadings: Array
    variances: Array  # of the scores


def _target_basis(views: Views, n: float) -> Array:
    """Orthonormal rows that span Y, and are never more than the samples."""
    p = views.y.rounding.shape[0]
    return eye(p, views.y.rounding) if p <= n else views.y.spectrum()[1]


def _leading_pair(matrix: np.ndarray) -> tuple[float, np.ndarray]:
    if len(matrix) <= 16:  # where the call is most of the cost
        values, vectors, _ = lapack.dsyevd(matrix)
        return values[-1], vectors[:, -1]
    values, vectors = eigenpairs(matrix, 1)
    return values[0], vectors[0]


def _deflation(x: Covariance, cross: Array, k: int) -> tuple[Array, ...]:
    """PLS regression, deflating only the cross-covariance (Dayal and MacGregor, 1997).

    Returns the weights, rotations, loadings on X and on the rows of `cross`, and variances.
    """
    weights, rotations, loadings = np.zeros((3, k, cross.shape[1]))
    slopes, variances = np.zeros((k, len(cross))), np.zeros(k)
    noise, floor = x.rounding + 1e-14 * x.diagonal(), 1e-26 * np.vdot(cross, cross)
    for j in range(k):
        value, left = _leading_pair(cross @ cross.T)
        if value <= floor:
            break  # Y has nothing left that X explains
        w = left / value**0.5 @ cross
        r = w - (loadings[:j] @ w) @ rotations[:j]
        covariances = x.times(r[None])[0]
        if (variance := covariances @ r) <= (r * r) @ noise:
            break  # X has no direction left
        weights[j], rotations[j], variances[j] = w, r, variance
        loadings[j], slopes[j] = covariances / variance, cross @ r / variance
        cross -= slopes[j, :, None] * covariances
    return weights, rotations, loadings, slopes, variances


def pls(views: Views, method: str, k: int, n: float, eps: float) -> Directions:
    x, found = views.x, None
    if isinstance(x, WideCovariance) and _row_space_pays(x, method, k):
        found = _in_row_space(x, views.y, method, k, n)
    found = found or _directions(views, method, k, n)
    for j in np.flatnonzero(signs(found.weights, eps) < 0):
        for part in found[:-1]:
            part[j] *= -1
    return found


def cost_by_passes(method: str, k: int, n_targets: int) -> float:
    """For each entry of X, if its covariance is never formed; the variances take a pass too."""
    passes = {"regression": k + 2, "svd": 4, "orthonormal": math.inf}[method]
    return 2 * (ONE_VECTOR * passes + n_targets + 3 * k)


def _row_space_pays(x: WideCovariance, method: str, k: int) -> bool:
    """Whether the products of the rows cost less than two passes over X for each component."""
    n, d = x.shape
    passes = {"regression": 2 * k, "svd": 0, "orthonormal": math.inf}[method]
    return d > 2 * n and n < passes * ONE_VECTOR and bool(np.any(x.diagonal() > 0))


def _in_row_space(
    x: WideCovariance, y: WideCovariance, method: str, k: int, n: float
) -> Directions | None:
    """Every direction lies in the span of the rows of X, so wide data are solved there.

    None if one is so weak that the rows' products, which square it, have lost its digits.
    """
    with serial_blas():
        products = x.row_products()
        # The triangle's columns are the rows' coordinates, in a basis made of the pivot rows.
        triangle, pivots, r, _ = lapack.dpstrf(products, NULL_IN_ONE_PASS * products.trace())
        triangle, order = np.triu(triangle[:r]), pivots - 1
        rounding = np.concatenate([np.full(r, x.rounding.mean()), y.rounding])
        within = FactoredCovariance(np.hstack([triangle.T, y.rows[order]]), rounding)
        found = _directions(Views(within, r), method, k, n)
        if np.any(found.variances <= RESOLVED * products.trace() * squared_norms(found.rotations)):
            return None
        combinations, wanted = np.zeros((2 * k, len(order))), [found.weights, found.x_loadings]
        combinations[:, order[:r]] = lapack.dtrtrs(triangle[:, :r], np.vstack(wanted).T)[0].T
    weights, loadings = x.combine(combinations).reshape(2, k, -1)
    # The weights span the rotations: they are orthonormal, or else parallel to them.
    mixing = found.rotations @ found.weights.T * (np.eye(k) if method == "orthonormal" else 1)
    return found._replace(weights=weights, rotations=mixing @ weights, x_loadings=loadings)


def _directions(views: Views, method: str, k: int, n: float) -> Directions:
    basis = _target_basis(views, n)
    if basis.shape[0] == 0:
        basis = np.zeros((1, basis.shape[1]))
    if method == "regression":
        weights, rotations, P, slopes, variances = _deflation(views.x, views.y_to_x(basis), k)
        return Directions(weights, rotations, slopes @ basis, P, slopes @ basis, variances)
    if method == "svd":
        rotations = leading_directions(views.y_to_x(basis), k)[1]
    else:
        found = by_eigenvectors(regress_by_moments(views, 0.0), basis, k)
        rotations = found.coefficients * (1 - 1 / n) ** 0.5
    rotations = pad_rows(rotations, k).copy()
    x_cross, y_cross = views.x.times(rotations), views.x_to_y(rotations)
    variances = np.sum(x_cross * rotations, axis=1)
    gains = reciprocal(np.sqrt(variances))
    unit, x_unit, y_unit = (scale_rows(a, gains) for a in (rotations, x_cross, y_cross))
    x_loadings, y_loadings = (
        scale_rows(regress_on(unit, x_unit, c), gains) for c in (x_unit, y_unit)
    )
    weights, y_weights = unit_rows(rotations), unit_rows(y_cross)
    return Directions(weights, rotations, y_weights, x_loadings, y_loadings, variances)

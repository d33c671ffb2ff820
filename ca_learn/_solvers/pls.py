"""The three methods called partial least squares, from the covariance of both views."""

from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import Array, eye, pad_rows, reciprocal, scale_rows, stack, zeros
from ca_learn._core.conventions import signs
from ca_learn._core.covariance import FactoredCovariance, MatrixCovariance
from ca_learn._core.distances import unit_rows
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import serial_blas
from ca_learn._core.whitening import Whitening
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


def _deflation(views: Views, cross: Array, k: int) -> tuple[Array, Array]:
    """PLS regression, deflating only the cross-covariance (Dayal and MacGregor, 1997)."""
    S = views.x
    weights = rotations = loadings = zeros((0, cross.shape[1]), cross)
    noise = S.rounding + 1e-14 * S.diagonal()
    floor = 1e-26 * float(np.sum(cross * cross))
    for _ in range(k):
        values, left = np.linalg.eigh(cross @ cross.T)
        if values[-1] <= floor:
            break  # Y has nothing left that X explains
        w = left[:, -1:].T @ cross / values[-1] ** 0.5
        r = w - (w @ loadings.T) @ rotations
        covariances = S.times(r)
        variance = float(np.sum(covariances * r))
        if variance <= float(np.sum(r * r * noise)):
            break  # X has no direction left
        weights, rotations = stack([weights, w]), stack([rotations, r])
        loadings = stack([loadings, covariances / variance])
        cross = cross - (cross @ r.T) * loadings[-1:, :]
    return weights, rotations


def pls(views: Views, factors: Array, method: str, k: int, n: float, eps: float) -> Directions:
    """On the columns times `factors`."""
    x, y = views.x, views.y
    if (
        isinstance(x, FactoredCovariance)
        and isinstance(y, FactoredCovariance)
        and views.split > 2 * x.shape[0]
        and np.any(factors[: views.split] > 0)
    ):
        found = _in_row_space(x, y, factors, method, k, n)
    else:
        found = _directions(Views(views.joint.scaled(factors), views.split), method, k, n)
    for j in np.flatnonzero(signs(found.weights, eps) < 0):
        for part in found[:-1]:
            part[j] *= -1
    return found


@serial_blas()
def _in_row_space(
    x: FactoredCovariance,
    y: FactoredCovariance,
    factors: Array,
    method: str,
    k: int,
    n: float,
) -> Directions:
    """Every direction lies in the span of the rows of X, so wide data are solved there."""
    x_factors, y_factors = np.split(factors, [x.shape[1]])
    x = x.scaled(x_factors)
    white = Whitening(MatrixCovariance(x.row_products(), np.full(x.shape[0], x.rounding.mean())))
    coordinates = np.hstack([white.root().T, y.rows * y_factors])
    within = FactoredCovariance(coordinates, np.r_[np.zeros(white.rank), y.rounding * y_factors**2])
    found = _directions(Views(within, white.rank), method, k, n)
    combinations = np.vstack([found.weights, found.x_loadings]) @ white.rows(0)
    weights, loadings = np.split(x.combine(combinations), 2)
    rotations = found.rotations @ np.linalg.pinv(found.weights) @ weights  # the same span
    return found._replace(weights=weights, rotations=rotations, x_loadings=loadings)


def _directions(views: Views, method: str, k: int, n: float) -> Directions:
    basis = _target_basis(views, n)
    if basis.shape[0] == 0:
        weights = rotations = zeros((0, views.split), basis)
    elif method == "regression":
        weights, rotations = _deflation(views, views.y_to_x(basis), k)
    elif method == "svd":
        weights = rotations = leading_directions(views.y_to_x(basis), k)[1]
    else:
        rotations = (
            by_eigenvectors(regress_by_moments(views, 0.0), basis, k).coefficients
            * (1 - 1 / n) ** 0.5
        )
        weights = unit_rows(rotations)
    weights, rotations = pad_rows(weights, k), pad_rows(rotations, k).copy()
    x_cross, y_cross = views.x.times(rotations), views.x_to_y(rotations)
    variances = np.sum(x_cross * rotations, axis=1)
    gains = reciprocal(np.sqrt(variances))
    unit, x_unit, y_unit = (scale_rows(a, gains) for a in (rotations, x_cross, y_cross))
    x_loadings, y_loadings = (
        scale_rows(regress_on(unit, x_unit, c), gains) for c in (x_unit, y_unit)
    )
    y_weights = y_loadings.copy() if method == "regression" else unit_rows(y_cross)
    return Directions(weights, rotations, y_weights, x_loadings, y_loadings, variances)

"""The three methods called partial least squares, from the covariance of both views."""

from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    eye,
    namespace,
    pad_rows,
    reciprocal,
    scale_rows,
    stack,
    zeros,
)
from ca_learn._core.conventions import signs
from ca_learn._core.covariance import FactoredCovariance, MatrixCovariance, gram
from ca_learn._core.distances import unit_rows
from ca_learn._core.reduced_rank import leading_directions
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
    xp, S = namespace(cross), views.x
    weights = rotations = loadings = zeros((0, cross.shape[1]), cross)
    noise = S.rounding + 1e-14 * S.diagonal()
    floor = 1e-26 * float(xp.sum(cross * cross))
    for _ in range(k):
        values, left = np.linalg.eigh(cross @ cross.T)
        if values[-1] <= floor:
            break  # Y has nothing left that X explains
        w = left[:, -1:].T @ cross / values[-1] ** 0.5
        r = w - (w @ loadings.T) @ rotations
        covariances = S.times(r)
        variance = float(xp.sum(covariances * r))
        if variance <= float(xp.sum(r * r * noise)):
            break  # X has no direction left
        weights, rotations = stack([weights, w]), stack([rotations, r])
        loadings = stack([loadings, covariances / variance])
        cross = cross - (cross @ r.T) * loadings[-1:, :]
    return weights, rotations


def pls(views: Views, factors: Array, method: str, k: int, n: float, eps: float) -> Directions:
    """On the columns times `factors`."""
    x, y, (x_factors, y_factors) = views.x, views.y, np.split(factors, [views.split])
    if (
        isinstance(x, FactoredCovariance)
        and isinstance(y, FactoredCovariance)
        and views.split > 2 * len(x.rows)
    ):
        # Every direction lies in the span of the rows, so work in coordinates there.
        rounding = np.full(len(x.rows), np.mean(x.rounding * x_factors**2))
        values, left = MatrixCovariance(gram(x.rows.T, x_factors), rounding).spectrum()
        if len(values):
            coordinates = np.hstack([left.T * values**0.5, y.rows * y_factors])
            within = FactoredCovariance(coordinates, np.r_[0 * values, y.rounding * y_factors**2])
            found = _directions(Views(within, len(values)), method, k, n)
            to_rows = np.vstack(found[:2] + found[3:4]) @ scale_rows(left, values**-0.5)
            directions = to_rows @ x.rows
            directions *= x_factors
            weights, rotations, loadings = np.split(directions, 3)
            return _signed(
                found._replace(weights=weights, rotations=rotations, x_loadings=loadings), eps
            )
    return _signed(_directions(Views(views.joint.scaled(factors), views.split), method, k, n), eps)


def _signed(found: Directions, eps: float) -> Directions:
    flipped = signs(found.weights, eps) < 0
    parts = [np.array(part) for part in found[:-1]]
    for part in parts:
        part[flipped] *= -1
    return Directions._make([*parts, found.variances])


def _directions(views: Views, method: str, k: int, n: float) -> Directions:
    xp, basis = namespace(views.x.rounding), _target_basis(views, n)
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
    weights, rotations = pad_rows(weights, k), pad_rows(rotations, k)
    x_cross, y_cross = views.x.times(rotations), views.x_to_y(rotations)
    variances = xp.sum(x_cross * rotations, axis=1)
    gains = reciprocal(xp.sqrt(variances))
    unit, x_unit, y_unit = (scale_rows(a, gains) for a in (rotations, x_cross, y_cross))
    x_loadings, y_loadings = (
        scale_rows(regress_on(unit, x_unit, c), gains) for c in (x_unit, y_unit)
    )
    y_weights = y_loadings if method == "regression" else unit_rows(y_cross)
    return Directions(weights, rotations, y_weights, x_loadings, y_loadings, variances)

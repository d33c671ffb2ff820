"""The three methods called partial least squares, from the covariance of both views."""

from typing import NamedTuple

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


def _deflation(views: Views, x_variances: Array, cross: Array, k: int) -> tuple[Array, Array]:
    """PLS regression, deflating only the cross-covariance (Dayal and MacGregor, 1997)."""
    xp, S = namespace(cross), views.x
    weights = rotations = loadings = zeros((0, cross.shape[1]), cross)
    floor = 1e-26 * float(xp.sum(cross * cross))
    for _ in range(k):
        w = leading_directions(cross, 1, floor)[1]
        r = w - (w @ loadings.T) @ rotations
        covariances = S.times(r)
        variance = float(xp.sum(covariances * r))
        if variance <= float(xp.sum(r * r * (S.rounding + 1e-14 * x_variances))):
            break  # X has no direction left
        weights, rotations = stack([weights, w]), stack([rotations, r])
        loadings = stack([loadings, covariances / variance])
        cross = cross - (cross @ r.T) * loadings[-1:, :]
    return weights, rotations


def pls(views: Views, x_variances: Array, method: str, k: int, n: float, eps: float) -> Directions:
    xp, basis = namespace(views.x.rounding), _target_basis(views, n)
    if basis.shape[0] == 0:
        weights = rotations = zeros((0, views.split), basis)
    elif method == "regression":
        weights, rotations = _deflation(views, x_variances, views.y_to_x(basis), k)
    elif method == "svd":
        weights = rotations = leading_directions(views.y_to_x(basis), k)[1]
    else:
        rotations = (
            by_eigenvectors(regress_by_moments(views, 0.0), basis, k).coefficients
            * (1 - 1 / n) ** 0.5
        )
        weights = unit_rows(rotations)
    flips = signs(weights, eps)
    weights, rotations = (pad_rows(scale_rows(a, flips), k) for a in (weights, rotations))
    x_cross, y_cross = views.x.times(rotations), views.x_to_y(rotations)
    variances = xp.sum(x_cross * rotations, axis=1)
    gains = reciprocal(xp.sqrt(variances))
    standard = [scale_rows(a, gains) for a in (rotations, x_cross, y_cross)]
    x_loadings, y_loadings = (
        scale_rows(regress_on(*standard[:2], cross), gains) for cross in standard[1:]
    )  # type: ignore[call-arg]
    y_weights = y_loadings if method == "regression" else unit_rows(y_cross)
    return Directions(weights, rotations, y_weights, x_loadings, y_loadings, variances)

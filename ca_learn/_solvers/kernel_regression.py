"""Reduced-rank regression between two sides, either of which may pass through a kernel."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ca_learn._core.backend import Array, count, double, scale_rows, stack
from ca_learn._core.blocks import map_rows, reduce_rows
from ca_learn._core.covariance import Covariance
from ca_learn._core.kernels import kernel_matrix
from ca_learn._core.memory import require_square
from ca_learn._core.moments import block_moments, effective_size, merge, require_moments
from ca_learn._core.sample import describe, from_moments
from ca_learn._solvers.canonical import Views
from ca_learn._solvers.kernel_axes import (
    USE_LANDMARKS,
    centred_matrix,
    feature_map,
    pivoted_feature_map,
)
from ca_learn._solvers.regression import Regress, regress_by_kernel, regress_by_moments

LinearMap = tuple[Array, Array, Array]
"""Points (None for the rows themselves), a baseline and coefficients; see `kernel_axes`."""


class Side(NamedTuple):
    rows: Array
    kernel: Any = None  # a Kernel; None is the linear one
    landmarks: Array = None


class _Features(NamedTuple):
    """Explicit coordinates for a side: its rows, or its kernel values times a matrix."""

    of: Callable[[Array], Array]
    width: int
    points: Array = None
    to_features: Array = None

    @classmethod
    def for_side(cls, side: Side) -> _Features:
        if side.kernel is None:
            return cls(double, side.rows.shape[1])
        if side.landmarks is None and side.kernel.is_positive:
            require_square(len(side.rows), 4, side.rows, USE_LANDMARKS)
            pivots, to_features = pivoted_feature_map(kernel_matrix(side.kernel, double(side.rows)))
            points = double(side.rows[pivots])
        else:
            points = double(side.rows) + 0 if side.landmarks is None else side.landmarks
            require_moments(len(points), points)
            to_features = feature_map(side.kernel.against(points)(points))
        similarity = side.kernel.against(points)
        return cls(
            lambda block: similarity(double(block)) @ to_features.T,
            len(to_features),
            points,
            to_features,
        )

    def linear_map(self, mean: Array, coefficients: Array) -> LinearMap:
        if self.points is None:
            return None, mean, coefficients
        on_kernel = coefficients @ self.to_features
        # Any baseline with the right products will do.
        return self.points, np.linalg.lstsq(on_kernel, coefficients @ mean)[0], on_kernel


class Problem(NamedTuple):
    regress: Regress
    target: Covariance
    target_mean: Array
    x_map: Callable[[Array], LinearMap]  # from the solver's coefficients
    y_map: Callable[[Array], LinearMap]
    n: float
    ridge: float


def pose(x: Side, y: Side, weights: Array, ridge_for: Callable[[float, float], float]) -> Problem:
    """`ridge_for(total variance of the input, n)` gives the ridge per unit of weight."""
    if x.kernel is not None and x.landmarks is None:
        return _pose_dual(x, y, weights, ridge_for)
    left, right = _Features.for_side(x), _Features.for_side(y)
    if x.kernel is None and y.kernel is None:
        sample = describe(x.rows, weights, second_view=y.rows)
    else:
        width = left.width + right.width
        require_moments(width, x.rows)

        def of_block(a: Array, b: Array, w: Array) -> Array:
            return block_moments(stack([left.of(a), right.of(b)], axis=1), w)

        found = reduce_rows(
            of_block, merge, x.rows, y.rows, weights, width=width, min_rows=min(2 * width, 2048)
        )
        sample = from_moments(found)
    views = Views(sample.covariance, left.width)
    x_mean, y_mean = np.split(sample.mean, [left.width])
    ridge = ridge_for(float(views.x.diagonal().sum()), sample.n)
    return Problem(
        regress_by_moments(views, ridge),
        views.y,
        y_mean,
        lambda A: left.linear_map(x_mean, A),
        lambda B: right.linear_map(y_mean, B),
        sample.n,
        ridge,
    )


def _pose_dual(
    x: Side, y: Side, weights: Array, ridge_for: Callable[[float, float], float]
) -> Problem:
    n_rows = x.rows.shape[0]
    require_square(n_rows, 1.6, x.rows, USE_LANDMARKS)
    weights = np.ones(n_rows) if weights is None else weights
    shares, n = weights / weights.sum(), effective_size(weights.sum(), count(weights > 0))
    right = _Features.for_side(y)
    targets = y.rows if y.kernel is None else map_rows(right.of, y.rows, min_rows=512)
    sample = describe(targets, weights)
    targets = scale_rows(targets - sample.mean, np.sqrt(shares))
    K, baseline = centred_matrix(kernel_matrix(x.kernel, double(x.rows)), shares)
    if not x.kernel.is_positive:
        values, vectors = np.linalg.eigh(K)
        K, kept = (vectors * values.clip(0)) @ vectors.T, vectors[:, values > 0]
    variance = float(np.trace(K))
    # Under this, the factorisation would meet the kernel's own rounding.
    ridge = max(
        ridge_for(variance, n), 1e-11 * variance, 1e-14 * float(np.abs(baseline).max()), 1e-300
    )

    def x_map(dual: Array) -> LinearMap:
        dual = (dual if x.kernel.is_positive else dual @ kept @ kept.T) * np.sqrt(shares)
        points = None if x.kernel.name == "precomputed" else double(x.rows) + 0
        return points, baseline, dual - dual.sum(axis=1, keepdims=True) * shares

    regress = regress_by_kernel(K, targets, ridge)
    return Problem(
        regress,
        sample.covariance,
        sample.mean,
        x_map,
        lambda B: right.linear_map(sample.mean, B),
        n,
        ridge,
    )

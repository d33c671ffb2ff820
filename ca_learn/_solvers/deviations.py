"""Regression by least absolute errors, each row alone, by an interior point method.

A row's errors x - z A are split as over - under, both positive. The multipliers u, between -1
and 1, become their signs: over (1 - u) and under (1 + u) fall to zero together, with A u = 0
(Portnoy and Koenker, 1997). Each step is a weighted least-squares fit.
"""

import numpy as np

from ca_learn._core.backend import Array
from ca_learn._core.iteration import settle_rows
from ca_learn._core.products import split_gaps
from ca_learn._solvers.reweighted import solve_rows

_SIDES = np.array([[1.0], [-1.0]])  # over and under


def least_deviations(X: Array, axes: Array, ridge: Array = 0.0) -> Array:
    """Each row's z with the least |x - z axes|_1 + ridge @ z^2 / 2. NaN is left out."""
    (values, seen), (k, d) = split_gaps(X), axes.shape
    sizes = np.sort(np.abs(values))
    middle = d - 1 - np.count_nonzero(sizes, axis=1, keepdims=True) // 2
    unit = np.take_along_axis(sizes, middle, axis=1) + 1e-150  # the median of what is not zero
    values = values.clip(-1e20 * unit, 1e20 * unit) / unit  # of a gross error only the sign counts

    def update(state: Array, values: Array, seen: Array, ridges: Array) -> tuple[Array, Array]:
        z, sides = state[:, :k], state[:, k:].reshape(-1, 2, 2, d)
        parts, slacks = sides[:, 0], sides[:, 1]
        ratios, gap = parts / slacks, np.mean(parts * slacks, axis=(1, 2), keepdims=True)
        aims = 0.05 * gap / slacks
        weights = seen / (ratios[:, 0] + ratios[:, 1])
        errors = values - z @ axes - (aims[:, 0] - aims[:, 1])
        signs = (slacks[:, 1] - slacks[:, 0]) / 2
        move = solve_rows(weights, axes, (weights * errors + signs) @ axes.T - ridges * z, ridges)
        tightening = _SIDES * (weights * (errors - move @ axes))[:, None]
        change = np.stack([aims - parts + ratios * tightening, -tightening], axis=1)
        # The errors and the multipliers each go as far as leaves them positive.
        lengths = 1 / np.maximum(np.max(-change / sides, axis=(2, 3), keepdims=True) / 0.99, 1)
        sides = sides + lengths * change
        state = np.hstack([z + lengths[:, 0, 0] * move, sides.reshape(len(z), -1)])
        return state, gap.ravel() > 1e-12 + 1e-15 * np.abs(z).max(axis=1)

    margin = np.abs(values).mean(axis=1, keepdims=True) + 1
    over, under = values.clip(0) + margin, (-values).clip(0) + margin
    start = np.hstack([np.zeros((len(X), k)), over, under, np.ones((len(X), 2 * d))])
    return settle_rows(update, start, values, seen, ridge * unit, max_iter=200)[:, :k] * unit

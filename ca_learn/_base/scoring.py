"""What the estimators' `score` methods measure."""

from typing import Any

import numpy as np

from ca_learn._core.backend import Array, namespace, reciprocal, to_numpy
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.moments import moments
from ca_learn._core.sample import from_moments


def mean_over_rows(value: Any, X: Array, y: Array, weights: Array, width: int = 0) -> float:
    """The weighted mean of `value(block, y_block)`, which has an entry per row."""

    def totals(block: Array, y_block: Array, w: Array) -> tuple[float, float]:
        w = np.ones(block.shape[0]) if w is None else to_numpy(w)
        return float(to_numpy(value(block, y_block)) @ w), float(w.sum())

    total, weight = reduce_rows(totals, add, X, y, weights, width=width)
    return total / weight


def summed_correlations(U: Array, V: Array, weights: Array) -> float:
    """The sum over pairs of Pearson's correlation between the two views' variates."""
    S, k = from_moments(moments(U, weights, second_view=V)).covariance, U.shape[1]
    R, xp = S.scaled(reciprocal(S.deviations())), namespace(S.rounding)
    return float(xp.linalg.trace(R.matrix[:k, k:]))  # type: ignore[attr-defined]


def r_squared(Y: Array, predicted: Array, weights: Array) -> float:
    """Averaged over the columns; a constant one scores 1 if it is met, else 0."""
    found, p = moments(Y, weights, second_view=predicted - Y, diagonal=True), Y.shape[1]
    spread, bias = to_numpy(found.scatter / found.weight), to_numpy(found.mean)  # type: ignore[union-attr]
    errors = spread[p:] + bias[p:] ** 2
    return float(
        np.mean(1 - np.divide(errors, spread[:p], 1.0 * (errors > 0), where=spread[:p] > 0))
    )

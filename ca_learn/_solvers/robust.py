"""Low rank under gross errors in single entries. NaN is an error of which we know the place."""

from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import Array, pad_rows, squared_norms
from ca_learn._core.covariance import FactoredCovariance, MatrixCovariance
from ca_learn._core.gram import gram
from ca_learn._core.iteration import Step, Steps, settle_rows
from ca_learn._core.products import split_gaps
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._solvers.deviations import least_deviations
from ca_learn._solvers.reweighted import solve_rows

_BALANCE = 3e-3  # the relative dual residual; the objective is then good to about its square


class LowRank(NamedTuple):
    scores: Array  # (n, k)
    axes: Array  # (k, d)
    mean: Array  # (d,)
    scales: Array = None  # (d,) of the M-estimator's loss


def _shrink_singular_values(M: Array, threshold: float, guess: int) -> tuple[Array, Array, float]:
    """Scores and axes of the result, and its nuclear norm, from the smaller Gram matrix."""
    wide = M.shape[0] < M.shape[1]
    tall = M.T if wide else M
    matrix, rounding = gram(tall), np.zeros(tall.shape[1])
    # The Gram matrix alone would blur the values near so low a threshold.
    blurred = threshold**2 < 1e-11 * matrix.trace()
    scatter = FactoredCovariance(tall, rounding) if blurred else MatrixCovariance(matrix, rounding)
    k = min(guess + guess // 4 + 2, tall.shape[1])
    while (
        len(values := (found := scatter.spectrum(k))[0]) == k < tall.shape[1]
        and values[-1] > threshold**2
    ):
        k = min(4 * k, tall.shape[1])
    singular, axes = np.sqrt(values[values > threshold**2]), found[1][values > threshold**2]
    scores = tall @ axes.T * (1 - threshold / singular)
    return *((axes.T, scores.T) if wide else (scores, axes)), float(np.sum(singular - threshold))


def pursuit(X: Array, alpha: float, tol: float) -> Steps:
    """min |Y|_* + alpha |X - Y|_1 (Candes et al., 2011), by ADMM with a growing step."""
    values, seen = split_gaps(X)
    costs = alpha if seen.all() else alpha * seen
    typical = np.median(np.abs(values[values != 0])) if values.any() else 1.0
    size = np.linalg.norm(values.clip(-10 * typical, 10 * typical)) + 1e-300
    # An entry moves by about 1 / step at a time, so the first step must suit the large ones.
    step, scores = 0.25 / (np.abs(values).mean() or 1.0), np.zeros((len(X), 0))
    # U is the scaled multiplier. `kept` is X - E, in which a huge error would cancel.
    kept = values.clip(-costs / step, costs / step)
    U = kept.copy()
    while True:
        scores, axes, nuclear = _shrink_singular_values(kept + U, 1 / step, scores.shape[1])
        misfit = values - (Y := scores @ axes)
        U, previous = (misfit + U).clip(-costs / step, costs / step), U
        change = np.subtract(U, previous, out=previous)
        kept, previous = np.add(Y, change, out=Y), kept
        primal = np.linalg.norm(change) / size
        dual = np.linalg.norm(np.subtract(kept, previous, out=previous)) / (
            np.linalg.norm(U) + 1e-300
        )
        loss = nuclear + float(np.sum(np.abs(misfit, out=misfit) * costs))
        yield Step(
            LowRank(scores, axes, np.zeros(X.shape[1])), loss, primal <= tol and dual <= _BALANCE
        )
        # A longer step enforces Y + E = X sooner, but too early it would freeze the split.
        if dual <= max(_BALANCE, primal):
            step, U = step * 1.5, U / 1.5


def pursuit_scores(X: Array, axes: Array, ridge: Array) -> Array:
    """By least absolute errors. Gaps can leave an axis unseen, so rows with gaps take the ridge."""
    return least_deviations(X, axes, ridge * np.isnan(X).any(axis=1, keepdims=True))


def _weights(errors: Array, seen: Array, scales: Array, reach: Array) -> Array:
    """Geman and McClure's loss e^2 / (e^2 + s^2) lies under the parabola with this curvature.

    A gap costs (e / reach)^2 from its column's middle, or a row with few entries could go anywhere.
    """
    return np.where(seen > 0, scales / (errors**2 + scales**2), 1 / reach) ** 2


def _scales(errors: Array, seen: Array, floor: float) -> Array:
    """2.3 sqrt(3) robust deviations for each feature, and at least sqrt(3) of the overall one."""
    sizes = np.where(seen > 0, np.abs(errors), np.nan)
    return np.maximum(
        1.4826 * 3**0.5 * np.maximum(2.3 * np.nanmedian(sizes, axis=0), np.nanmedian(sizes)), floor
    )


def m_estimator(X: Array, k: int, tol: float) -> Steps:
    """De la Torre and Black, 2003, by reweighted least squares as the scales anneal.

    The loss rises while the scales shrink, and never once they are fixed.
    """
    middle = np.nanmedian(X, axis=0)
    values, seen = split_gaps(X - middle)
    unit = np.median(np.abs(values[values != 0])) if values.any() else 1.0
    values, ones = values / unit, np.ones(len(X))
    reach = _scales(values, seen, 1e-6)
    clipped = values.clip(-2 * reach, 2 * reach)
    W, mean = pad_rows(leading_directions(clipped, k)[1], k), 0 * middle
    Z = clipped @ W.T
    errors, loss = values - Z @ W, np.inf
    scales, annealing = 3 * _scales(errors, seen, 1e-6), True
    while True:
        weights = _weights(errors, seen, scales, reach)
        Z = solve_rows(weights, W, (weights * (values - mean)) @ W.T)
        weights = _weights(values - mean - Z @ W, seen, scales, reach).T
        design = np.vstack([Z.T, ones])
        both = solve_rows(weights, design, (weights * values.T) @ design.T)
        W, mean = both[:, :k].T, both[:, k]
        errors = values - mean - Z @ W
        losses = errors**2 / np.where(seen > 0, errors**2 + scales**2, reach**2)
        loss, previous = float(losses.sum()), loss
        yield Step(
            LowRank(Z * unit, W, middle + mean * unit, scales * unit),
            loss,
            not annealing and previous - loss <= tol * (loss + 1),
        )
        if annealing:
            lowered = np.clip(_scales(errors, seen, 1e-6), 0.8 * scales, scales)
            annealing, scales, loss = bool(np.mean(lowered / scales) < 0.999), lowered, np.inf


def reweighted_scores(X: Array, axes: Array, scales: Array, reach: Array) -> Array:
    """Each centred row's z under the M-estimator's loss, from its least absolute errors."""

    def update(Z: Array, values: Array, seen: Array) -> tuple[Array, Array]:
        weights = _weights(values - Z @ axes, seen, scales, reach)
        new = solve_rows(weights, axes, (weights * values) @ axes.T)
        return new, squared_norms(new - Z) > 1e-18 * squared_norms(new)

    return settle_rows(update, least_deviations(X, axes), *split_gaps(X), max_iter=200)

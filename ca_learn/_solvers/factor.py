"""Maximum-likelihood factors of a covariance matrix. The state is (loadings, noise).

The loss is minus the log-likelihood per row, less its constant d log(2 pi) / 2.
"""

import math
from contextlib import closing
from itertools import islice

from ca_learn._core.backend import (
    Array,
    at_least,
    cast,
    eye,
    inverse_factor,
    namespace,
    pad_rows,
    reciprocal,
    scale_rows,
    squared_norms,
    stack,
    within,
)
from ca_learn._core.covariance import Covariance, MatrixCovariance
from ca_learn._core.iteration import Step, Steps, accelerate, conjugate_gradients


def unpack_noise(log_noise: Array, floor: float) -> Array:
    """An extrapolated point may lie anywhere; on standardised data, noise stays modest."""
    return namespace(log_noise).exp(within(log_noise, math.log(floor), 10.0))


def em(
    S: Covariance, loadings: Array, noise: Array, floor: float, tol: float, isotropic: bool
) -> Steps:
    """Parameter-expanded EM (Liu, Rubin and Wu, 1998), on a covariance of unit scale."""
    xp, (k, d), variances = namespace(noise), loadings.shape, S.diagonal()
    identity = eye(k, noise)

    def update(point: Array) -> tuple[Array, float]:
        W, noise = point[:k, :], unpack_noise(point[k, :], floor)
        weighted = W / noise
        precision = identity + weighted @ W.T
        posterior_covariance = xp.linalg.inv(precision)
        regression = posterior_covariance @ weighted
        cross = S.times(regression)  # E[z x']
        second = posterior_covariance + cross @ regression.T  # E[z z']
        # Letting z have that covariance, and folding it into W, is the expansion.
        new_W = inverse_factor(second + 1e-14 * xp.linalg.trace(second) * identity) @ cross
        new_noise = variances - xp.sum(new_W**2, axis=0)
        if isotropic:
            new_noise = 0 * new_noise + xp.mean(new_noise)
        loss = xp.sum(xp.log(noise) + variances / noise) - xp.sum(weighted * cross)
        loss = float(loss + xp.linalg.slogdet(precision)[1]) / 2
        return stack([new_W, xp.log(at_least(new_noise, floor))[None, :]]), loss

    start = stack([loadings, xp.log(noise)[None, :]])
    for point, loss, done in accelerate(update, start, lambda a, b: a - b <= tol * d):
        yield Step((point[:k, :], unpack_noise(point[k, :], floor)), loss, done)


class _Profile:
    """The best loadings for given uniquenesses, which are eigenvectors, and their loss."""

    def __init__(self, R: Covariance, noise: Array, k: int) -> None:
        xp, self.noise = namespace(noise), noise
        values, axes = R.scaled(noise**-0.5).spectrum(k)
        values = at_least(values, 1.0)
        self.axes = scale_rows(axes, cast(values > 1, values.dtype))
        whitened = scale_rows(axes, xp.sqrt(values - 1))
        self.loadings = pad_rows(whitened * xp.sqrt(noise), k)
        scaled = R.diagonal() / noise
        self.loss = float(xp.sum(xp.log(noise) + scaled) + xp.sum(xp.log(values) - values + 1)) / 2
        self.gradient = xp.sum(whitened**2, axis=0) + 1 - scaled  # of 2 loss, in log noise

    def scoring_step(self, floor: float, damping: float) -> Array:
        """The relative change of each uniqueness. One that would pass its bound is held there."""
        xp = namespace(self.noise)
        lowest = at_least(floor / self.noise - 1, -0.9)
        held = (lowest > -1e-9) & (self.gradient > 0)
        for _ in range(4):
            step = self._solve(xp.where(held, lowest, 0.0), held, damping)
            if not xp.any(over := (step < lowest) & (self.gradient > 0)):
                break
            held = held | over
        return within(xp.maximum(step, lowest), -1.0, 9.0)

    def _solve(self, step: Array, held: Array, damping: float) -> Array:
        """(I - V'V)^2 step = -gradient, squared entrywise, by conjugate gradients."""
        xp, V = namespace(self.noise), self.axes
        leverage = xp.sum(V**2, axis=0)
        ridge = damping * ((1 - leverage) ** 2 + xp.abs(self.gradient)) + 1e-15
        inverse = cast(~held, V.dtype) / ((1 - leverage) ** 2 + ridge)

        def times(x: Array) -> Array:
            return (1 - 2 * leverage + ridge) * x + xp.sum((((V * x) @ V.T) @ V) * V, axis=0)

        return step + conjugate_gradients(times, -self.gradient - times(step), 3e-3, 30, inverse)


def _starting_uniquenesses(R: Covariance, k: int, floor: float) -> Array:
    """Joreskog's start: somewhat under what the other variables leave unexplained."""
    variances = R.diagonal()
    if isinstance(R, MatrixCovariance):
        d = variances.shape[0]
        ridge = max(1e-3, 2e-6 * d)  # a matrix that a user gives may be indefinite by half that
        unexplained = 1 / squared_norms(inverse_factor(R.matrix + ridge * eye(d, variances)).T)
        return at_least((1 - k / d / 2) * unexplained, floor)
    return at_least(variances / 2, floor)


def factor_analysis(R: Covariance, k: int, floor: float, tol: float, noise: Array = None) -> Steps:
    """EM on a correlation matrix, finished by Fisher scoring on the uniquenesses."""
    xp, d = namespace(R.rounding), R.rounding.shape[0]
    noise = _starting_uniquenesses(R, k, floor) if noise is None else at_least(noise, floor)
    # EM gets near an interior optimum soon, and crawls toward a Heywood case. A scoring step
    # costs about as much as d / k of its steps, or 30 once it goes by Lanczos.
    with closing(em(R, _Profile(R, noise, k).loadings, noise, floor, tol / 10, False)) as cycles:
        for step in islice(cycles, 3 * (8 + min(d // k, 30))):
            yield step._replace(converged=False)
            if step.converged:
                break
    best, damping = _Profile(R, step.state[1], k), 1e-3
    while True:
        previous = best
        for _ in range(12):  # Levenberg's damping; steps in the uniquenesses reach the floor
            change = best.scoring_step(floor, damping)
            if abs(float(best.gradient @ change)) <= tol * d / 10:
                break
            if (
                trial := _Profile(R, at_least(best.noise * (1 + change), floor), k)
            ).loss < best.loss:
                best, damping = trial, max(damping / 5, 1e-6)
                break
            damping *= 10
        done = previous.loss - best.loss <= tol * d / 10
        yield Step((best.loadings, xp.where(R.diagonal() > 0, best.noise, floor)), best.loss, done)


def canonical(loadings: Array, noise: Array) -> Array:
    """Of all rotations, the one with W diag(noise)^-1 W' diagonal and descending."""
    xp = namespace(noise)
    whitened = loadings * reciprocal(xp.sqrt(noise))
    left, strength, _ = xp.linalg.svd(whitened, full_matrices=False)
    return scale_rows(left.T @ loadings, cast(strength > 1e-6, noise.dtype))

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
    namespace,
    pad_rows,
    reciprocal,
    scale_rows,
    stack,
)
from ca_learn._core.covariance import Covariance, MatrixCovariance
from ca_learn._core.iteration import Step, Steps, accelerate

# EM gets near an interior optimum within a few cycles; it crawls toward a Heywood case.
_EM_CYCLES = 6


def unpack_noise(log_noise: Array, floor: float) -> Array:
    """An extrapolated point may lie anywhere; on standardised data, noise stays modest."""
    xp = namespace(log_noise)
    return xp.exp(xp.clip(log_noise, math.log(floor), 10.0))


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
        new_W = (
            xp.linalg.inv(xp.linalg.cholesky(second + 1e-14 * xp.linalg.trace(second) * identity))
            @ cross
        )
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

    def scoring_step(self, floor: float) -> Array:
        """Solve (I - V'V)^2 step = -gradient, squared entrywise, by conjugate gradients."""
        xp, V = namespace(self.noise), self.axes
        leverage = xp.sum(V**2, axis=0)
        held = (self.noise <= floor * (1 + 1e-9)) & (self.gradient > 0)
        damping = 1e-4 * (1 - leverage) ** 2 + 1e-15  # the model may not be identified
        inverse = cast(~held, V.dtype) / ((1 - leverage) ** 2 + damping)
        step, residual = 0 * leverage, -self.gradient
        direction = inverse * residual
        size = first = float(residual @ direction)
        for _ in range(30):
            if size <= 1e-4 * first:
                break
            image = (1 - 2 * leverage + damping) * direction
            image = image + xp.sum((((V * direction) @ V.T) @ V) * V, axis=0)
            curvature = float(direction @ image)
            if curvature <= 0:
                break
            step, residual = (
                step + size / curvature * direction,
                residual - size / curvature * image,
            )
            size, previous = float(residual @ (inverse * residual)), size
            direction = inverse * residual + size / previous * direction
        return step


def _starting_uniquenesses(R: Covariance, k: int, floor: float) -> Array:
    """Joreskog's start: somewhat under what the other variables leave unexplained."""
    xp, variances = namespace(R.rounding), R.diagonal()
    if isinstance(R, MatrixCovariance):
        d = variances.shape[0]
        unexplained = 1 / xp.linalg.diagonal(xp.linalg.inv(R.matrix + 1e-3 * eye(d, variances)))
        return at_least((1 - k / d / 2) * unexplained, floor)
    return at_least(variances / 2, floor)


def factor_analysis(R: Covariance, k: int, floor: float, tol: float, noise: Array = None) -> Steps:
    """EM on a correlation matrix, finished by Fisher scoring on the uniquenesses."""
    xp, d = namespace(R.rounding), R.rounding.shape[0]
    noise = _starting_uniquenesses(R, k, floor) if noise is None else at_least(noise, floor)
    with closing(em(R, _Profile(R, noise, k).loadings, noise, floor, tol, False)) as cycles:
        for step in islice(cycles, _EM_CYCLES):
            yield step._replace(converged=False)
            if step.converged:
                break
    best, length = _Profile(R, step.state[1], k), 1.0
    while True:
        direction, previous = best.scoring_step(floor), best
        promised = -float(best.gradient @ direction) / 4
        if promised > tol * d / 100:
            best, length = _line_search(R, best, direction, min(2 * length, 1.0), k, floor)
        done = previous.loss - best.loss <= tol * d
        yield Step((best.loadings, xp.where(R.diagonal() > 0, best.noise, floor)), best.loss, done)


def _line_search(
    R: Covariance, start: _Profile, direction: Array, length: float, k: int, floor: float
) -> tuple[_Profile, float]:
    """Step in the uniquenesses themselves, not their logarithms, to reach the floor."""
    xp = namespace(direction)
    for _ in range(20):
        change = xp.clip(1 + length * direction, 0.1, 10.0)
        trial = _Profile(R, at_least(start.noise * change, floor), k)
        if trial.loss < start.loss:
            return trial, length
        length /= 4
    return start, 1.0


def canonical(loadings: Array, noise: Array) -> Array:
    """Of all rotations, the one with W diag(noise)^-1 W' diagonal and descending."""
    xp = namespace(noise)
    whitened = loadings * reciprocal(xp.sqrt(noise))
    left, strength, _ = xp.linalg.svd(whitened, full_matrices=False)
    return scale_rows(left.T @ loadings, cast(strength > 1e-6, noise.dtype))

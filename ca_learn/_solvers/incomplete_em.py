"""EM for the linear-Gaussian model from the observed entries of a table with gaps.

Fits are in units of `scale`, and their state is the model in those units, about `data.mean`.
The loss is minus the log-likelihood of the observed entries, per row.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from ca_learn._core.backend import (
    Array,
    at_least,
    double,
    eye,
    namespace,
    precision,
    reciprocal,
    stack,
)
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.covariance import Covariance
from ca_learn._core.iteration import Step, Steps, accelerate, run
from ca_learn._core.memory import TooLargeError, fits_in_memory
from ca_learn._core.products import split_gaps
from ca_learn._core.sample import describe_for_axes
from ca_learn._core.threads import on_own_threads
from ca_learn._solvers.factor import factor_analysis, unpack_noise
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.linear_gaussian import LinearGaussian
from ca_learn._solvers.principal import principal_axes

Update = Callable[[Array], tuple[Array, float]]


@on_own_threads
def incomplete_ppca(
    data: Incomplete, scale: Array, k: int, tol: float, center: bool = True
) -> Steps:
    """One noise variance for all columns, started from the axes of the filled table."""
    em, d = _EM(data, scale, k, 1e-12), data.X.shape[1]
    filled = data.filled(scale, partial(describe_for_axes, k=k, center=center), center)
    variances, axes, remainder = principal_axes(filled, k, precision(data.X))
    noise = max(remainder / max(d - k, 1), 1e-3 * float(variances[0]) / d, em.floor)
    update = partial(em.step, isotropic=True, center=center)
    yield from em.steps(update, axes * variances[:, None] ** 0.5, 0 * scale + noise, tol)


@on_own_threads
def incomplete_factors(
    data: Incomplete, scale: Array, filled: Covariance, k: int, floor: float, tol: float
) -> Steps:
    """A noise variance for each column, started from the factors of the `filled` correlations.

    The likelihood has several peaks, and a few gaps should not move the fit to another.
    """
    em = _EM(data, scale, k, floor)
    loadings, noise = run(factor_analysis(filled, k, floor, tol), 300).state

    def update(point: Array) -> tuple[Array, float]:
        point, loss = em.step(point, isotropic=False)
        return em.with_better_noise(point), loss

    yield from em.steps(update, loadings, noise, tol)


class _EM:
    """Maps between points, whose rows are the k loadings, the mean and the log of the noise."""

    def __init__(self, data: Incomplete, scale: Array, k: int, floor: float) -> None:
        d = data.X.shape[1]
        if not fits_in_memory(8 * d * k * k):
            raise TooLargeError(
                f"With missing values, {k} components of {d} features need "
                f"{64e-9 * d * k * k:,.1f} GB of memory. Ask for fewer components."
            )
        self.data, self.k, self.floor, self.xp = data, k, floor, namespace(scale)
        self.factors, self.shares = reciprocal(scale), data.weights / self.xp.sum(data.weights)

    def steps(self, update: Update, loadings: Array, noise: Array, tol: float) -> Steps:
        start = stack([loadings, 0 * noise[None, :], self.xp.log(noise)[None, :]])
        least = tol * noise.shape[0]
        for point, loss, done in accelerate(update, start, lambda a, b: a - b <= least):
            yield Step(self._model_at(point), loss, done)

    def _model_at(self, point: Array) -> LinearGaussian:
        k = self.k
        return LinearGaussian(point[k, :], point[:k, :], unpack_noise(point[k + 1, :], self.floor))

    def _mean_of(self, statistic: Callable[..., Any], model: LinearGaussian) -> Any:
        """Over the rows; `statistic` is given a block, its weights and its `Posterior`."""

        def of_block(block: Array, w: Array) -> Any:
            block = (double(block) - self.data.mean) * self.factors
            return statistic(block, w, *model.posterior(block, True, self.data.X.shape[0]))

        return reduce_rows(
            of_block, add, self.data.X, self.shares, width=self.k**2 // 2, min_rows=32
        )

    def step(self, point: Array, isotropic: bool, center: bool = True) -> tuple[Array, float]:
        """The next point, and the loss at this one."""
        xp, k = self.xp, self.k

        def expectations(
            block: Array, w: Array, z: Array, spread: Array, log_density: Array
        ) -> tuple[Array, ...]:
            values, seen = split_gaps(block)
            spread += z[:, :, None] * z[:, None, :]
            flat = xp.reshape(spread, (-1, k * k))
            seen = seen * w[:, None]
            weighted = z * w[:, None]
            by_column = seen.T @ flat, seen.T @ z, xp.sum(seen, axis=0)
            with_values = values.T @ weighted, w @ values, w @ values**2
            return *by_column, *with_values, w @ flat, w @ z, w @ log_density

        sums = self._mean_of(expectations, self._model_at(point))
        return _maximise(sums[:-1], k, self.floor, isotropic, center), -float(sums[-1])

    def with_better_noise(self, point: Array) -> Array:
        """Scale each variance by the root of its squared residuals over what the model expects.

        That minimises a bound on the loss. Toward a Heywood case it keeps its pace, where EM's
        step shrinks with the variance itself.
        """
        xp, k, model = self.xp, self.k, self._model_at(point)

        def residuals(
            block: Array, w: Array, z: Array, spread: Array, _: Array
        ) -> tuple[Array, ...]:
            errors, seen = split_gaps(block - model.mean - z @ model.loadings)
            return w @ errors**2, w @ seen, (seen * w[:, None]).T @ xp.reshape(spread, (-1, k * k))

        squares, counts, spreads = self._mean_of(residuals, model)
        W, rounding = model.loadings.T, 1e-14 * counts
        absorbed = xp.sum((xp.reshape(spreads, (-1, k, k)) @ W[:, :, None])[:, :, 0] * W, axis=1)
        ratios = (squares + rounding) / (at_least(counts * model.noise - absorbed, 0.0) + rounding)
        noise = at_least(model.noise * xp.sqrt(ratios), self.floor)
        return stack([point[: k + 1, :], xp.log(noise)[None, :]])


def _maximise(
    sums: tuple[Array, ...], k: int, floor: float, isotropic: bool, center: bool
) -> Array:
    """Regress each column on [z, 1] over the rows that have it."""
    zz, z, counts, xz, x, xx, all_zz, all_z = sums
    xp, d = namespace(x), x.shape[0]
    z_mean, x_mean = z / counts[:, None] * float(center), x / counts * float(center)
    zz = xp.reshape(zz, (d, k, k)) - z[:, :, None] * z_mean[:, None, :]
    xz = xz - x[:, None] * z_mean
    W = xp.linalg.solve(zz, xz[:, :, None])[:, :, 0]
    mean = x_mean - xp.sum(W * z_mean, axis=1)
    unexplained = xx - x * x_mean - xp.sum(W * xz, axis=1)
    noise = 0 * x + xp.sum(unexplained) / xp.sum(counts) if isotropic else unexplained / counts
    # Parameter expansion: fold the mean and covariance that z turned out to have into W.
    all_z = all_z * float(center)
    spread = xp.reshape(all_zz, (k, k)) - all_z * all_z[:, None]
    expansion = xp.linalg.cholesky(spread + 1e-14 * xp.linalg.trace(spread) * eye(k, x))
    log_noise = xp.log(at_least(noise, floor))
    return stack([(W @ expansion).T, (mean + W @ all_z)[None, :], log_noise[None, :]])

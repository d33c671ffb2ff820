"""EM for the linear-Gaussian model from the observed entries of a table with gaps."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    at_least,
    double,
    eye,
    namespace,
    on_device,
    precision,
    reciprocal,
    stack,
    zeros,
)
from ca_learn._core.blocks import add, is_streamed, map_rows, reduce_rows
from ca_learn._core.conventions import rounding_variance
from ca_learn._core.covariance import Covariance
from ca_learn._core.iteration import Step, Steps, accelerate
from ca_learn._core.memory import TooLargeError, fits_in_memory
from ca_learn._core.moments import block_moments, effective_size, merge, rows_per_block
from ca_learn._core.products import split_gaps
from ca_learn._core.sample import Sample, describe_for_axes, from_moments, is_wide
from ca_learn._core.threads import on_own_threads
from ca_learn._solvers.factor import unpack_noise
from ca_learn._solvers.linear_gaussian import LinearGaussian
from ca_learn._solvers.principal import principal_axes


class Incomplete(NamedTuple):
    """A table with gaps, and the moments of what each column has."""

    X: Array
    weights: Array  # zero for an empty row, which says nothing
    mean: Array
    variances: Array
    rounding: Array
    n: float

    @classmethod
    def of(cls, X: Array, weights: Array) -> Incomplete:
        # Extrapolated EM magnifies rounding, which must not depend on the memory order.
        xp, X = namespace(X), X if on_device(X) or is_streamed(X) else np.ascontiguousarray(X)
        present = map_rows(lambda block: double(xp.any(block == block, axis=1)), X)
        weights = present if weights is None else weights * present

        def column_means(origin: Array, power: int) -> Array:
            def sums(block: Array, w: Array) -> tuple[Array, Array]:
                values, seen = split_gaps(double(block) - origin)
                return w @ values**power, w @ seen

            total, weight = reduce_rows(sums, add, X, weights)
            return total / weight

        mean = column_means(0.0, 1)
        mean = mean + column_means(mean, 1)
        variances = column_means(mean, 2)
        n = effective_size(float(xp.sum(weights)), int(xp.count_nonzero(weights)))
        rounding = rounding_variance(mean, variances, precision(X), n)
        return cls(X, weights, mean, xp.where(variances > rounding, variances, 0.0), rounding, n)

    def log_scales(self, scale: Array) -> float:
        """What dividing the columns by `scale` adds to the mean log-density."""
        xp = namespace(scale)
        total = reduce_rows(
            lambda x, w: w @ double(x == x) @ xp.log(scale), add, self.X, self.weights
        )
        return float(total / xp.sum(self.weights))

    def filled(
        self, scale: Array, describe: Callable[[Array, Array], Sample], center: bool = True
    ) -> Covariance:
        """The covariance of the standardised table, with the column's mean in each gap."""
        factors, d = reciprocal(scale), self.X.shape[1]

        def fill(block: Array) -> Array:
            return split_gaps((double(block) - self.mean) * factors)[0]

        if not is_streamed(self.X) or is_wide(self.X, d):
            return describe(map_rows(fill, self.X), self.weights).covariance
        found = reduce_rows(
            lambda block, w: block_moments(fill(block), w),
            merge,
            self.X,
            self.weights,
            min_rows=rows_per_block(d, self.X),
        )
        return from_moments(found, center).covariance


@on_own_threads
def incomplete_em(
    data: Incomplete,
    scale: Array,
    k: int,
    floor: float,
    tol: float,
    isotropic: bool,
    center: bool = True,
) -> Steps:
    """Fit in units of `scale`; the state is the model in those units, about `data.mean`.

    The loss is minus the log-likelihood of the observed entries, per row.
    """
    xp, (n, d) = namespace(scale), data.X.shape
    if not fits_in_memory(8 * d * k * k):
        raise TooLargeError(
            f"With missing values, {k} components of {d} features need {64e-9 * d * k * k:,.1f} GB "
            "of memory. Ask for fewer components."
        )
    factors, shares = reciprocal(scale), data.weights / xp.sum(data.weights)

    def model_at(point: Array) -> LinearGaussian:
        return LinearGaussian(point[k, :], point[:k, :], unpack_noise(point[k + 1, :], floor))

    def update(point: Array) -> tuple[Array, float]:
        model = model_at(point)

        def expectations(block: Array, w: Array) -> tuple[Array, ...]:
            block = (double(block) - data.mean) * factors
            z, spread, log_density = model.posterior(block, True, n)
            values, seen = split_gaps(block)
            spread += z[:, :, None] * z[:, None, :]
            flat = xp.reshape(spread, (-1, k * k))
            seen = seen * w[:, None]
            weighted = z * w[:, None]
            by_column = seen.T @ flat, seen.T @ z, xp.sum(seen, axis=0)
            with_values = values.T @ weighted, w @ values, w @ values**2
            return *by_column, *with_values, w @ flat, w @ z, w @ log_density

        sums = reduce_rows(expectations, add, data.X, shares, width=k * k // 2, min_rows=32)
        return _maximise(sums[:-1], k, floor, isotropic, center), -float(sums[-1])

    filled = data.filled(scale, partial(describe_for_axes, k=k, center=center), center)
    variances, axes, remainder = principal_axes(filled, k, precision(data.X))
    noise = max(remainder / max(d - k, 1), 1e-3 * float(variances[0]) / d, floor)
    start = [axes * xp.sqrt(variances)[:, None], zeros((1, d), scale)]
    start.append(xp.log(start[1] + noise))
    for point, loss, done in accelerate(update, stack(start), lambda a, b: a - b <= tol * d):
        yield Step(model_at(point), loss, done)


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

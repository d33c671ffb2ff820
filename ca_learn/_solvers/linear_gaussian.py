"""The model x = mean + z W + noise, with z ~ N(0, I) and independent noise."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    at_least,
    dense,
    double,
    eye,
    less_row,
    like,
    namespace,
    on_device,
    squared_norms,
    stack,
)
from ca_learn._core.products import masked_grams, split_gaps, worth_compiling


class Posterior(NamedTuple):
    means: Array  # (n, k)
    covariances: Array  # (k, k), or (n, k, k) if there are gaps
    log_density: Array  # (n,) of the observed entries


class LinearGaussian:
    """Results come through k x k systems, and d x d ones only where d is at most 2k."""

    def __init__(self, mean: Array, rows: Array, noise: Array, lengths: Array = None) -> None:
        """W is `rows`, times any `lengths`: PCA need not keep a scaled copy of its axes."""
        self.mean, self.rows, self.noise, self.lengths = mean, rows, noise, lengths
        self.xp = namespace(mean)
        self._gain = noise**-0.5
        self._identity = eye(rows.shape[0], mean)
        self._log_noise = self.xp.log(2 * math.pi * noise)

    @classmethod
    def isotropic(cls, mean: Array, variances: Array, axes: Array, noise: float) -> LinearGaussian:
        """PPCA's closed form, from the leading eigenpairs of the covariance."""
        lengths = namespace(mean).sqrt(at_least(variances - noise, 0.0))
        return cls(mean, axes, 0 * mean + noise, lengths)

    @cached_property
    def loadings(self) -> Array:
        return self.rows if self.lengths is None else self.rows * self.lengths[:, None]

    @cached_property
    def _whitened(self) -> Array:
        return self.loadings * self._gain

    @cached_property
    def _complete(self) -> tuple[Array, Array]:
        return _invert(self._identity + self._whitened @ self._whitened.T)

    @cached_property
    def _to_means(self) -> Array:
        return self._complete[0] @ self._whitened

    @cached_property
    def _grams(self) -> Array:
        return masked_grams(self._whitened)

    def regression_weights(self) -> Array:
        """B with E[z | x] = B (x - mean)."""
        return self._to_means * self._gain

    def posterior(self, block: Array, gaps: bool, batch: int = 0) -> Posterior:
        """`batch` is the number of rows in the whole job, of which this is a block."""
        xp, Y = self.xp, less_row(double(dense(block)), self.mean)
        Y *= self._gain
        if gaps:
            Y, seen = split_gaps(Y)
            precisions = self._grams(seen)
            precisions += self._identity
            covariances, log_det = _invert(precisions, batch)
            means = (covariances @ (Y @ self._whitened.T)[:, :, None])[:, :, 0]
            Y -= (means @ self._whitened) * seen
            log_det = log_det + seen @ self._log_noise
        else:
            covariances, log_det = self._complete
            means = Y @ self._to_means.T
            Y -= means @ self._whitened
            log_det = log_det + xp.sum(self._log_noise)
        # As a sum of squares, the Mahalanobis distance cannot cancel.
        distance = squared_norms(Y) + squared_norms(means)
        return Posterior(means, covariances, -(log_det + distance) / 2)

    def log_density(self, block: Array, gaps: bool = False, batch: int = 0) -> Array:
        k, d = self.rows.shape
        if gaps or d > 2 * k or max(batch, block.shape[0]) < 8 * d:
            return self.posterior(block, gaps, batch).log_density
        distance = squared_norms(less_row(double(dense(block)), self.mean) @ self._precision_root)
        return -(self._complete[1] + self.xp.sum(self._log_noise) + distance) / 2

    @cached_property
    def _precision_root(self) -> Array:
        """The maps to the means and to the residual in one, for d that is not far above k."""
        to_residual = eye(self.mean.shape[0], self.mean) - self._whitened.T @ self._to_means
        return (self.xp.linalg.qr(stack([self._to_means, to_residual]))[1] * self._gain).T

    def sample(self, n: int, rng: np.random.Generator) -> Array:
        z, noise = (like(rng.standard_normal((n, size)), self.mean) for size in self.loadings.shape)
        return self.mean + z @ self.loadings + noise / self._gain

    def impute(self, block: Array, batch: int = 0) -> Array:
        """Replace NaN by its expectation given the rest of the row."""
        xp = self.xp
        if not xp.any(xp.isnan(block)):
            return block
        expected = self.mean + self.posterior(block, True, batch).means @ self.loadings
        return xp.where(xp.isnan(block), xp.astype(expected, block.dtype), block)

    def covariance(self) -> Array:
        return self.loadings.T @ self.loadings + eye(self.noise.shape[0], self.noise) * self.noise

    def precision(self) -> Array:
        explained = (self._whitened * self._gain).T @ self.regression_weights()
        return eye(self.noise.shape[0], self.noise) / self.noise - explained


def _invert(matrices: Array, batch: int = 0) -> tuple[Array, Array]:
    """Inverses and log-determinants of positive definite matrices."""
    xp, k = namespace(matrices), matrices.shape[-1]
    if not on_device(matrices) and k <= 64 and worth_compiling(matrices, batch * k * k / 4):
        from ca_learn._solvers.inverse_loops import invert_all

        return invert_all(matrices)
    return xp.linalg.inv(matrices), xp.linalg.slogdet(matrices)[1]


def overall_scale(variances: Array) -> Array:
    """The same unit for every column."""
    return 0 * variances + (math.sqrt(float(namespace(variances).mean(variances))) or 1.0)


def units_of(deviations: Array) -> Array:
    """A unit for each column; a constant one borrows the others', for its floored noise."""
    return namespace(deviations).where(deviations > 0, deviations, overall_scale(deviations**2))

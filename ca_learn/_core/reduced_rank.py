"""The reduced-rank core: whiten one side, then take leading singular vectors.

Whitening works on the correlation scale, so that no column's units matter, and within
the span of the data, so that no rounding noise is amplified.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ca_learn._core.backend import (
    Array,
    cast,
    count,
    namespace,
    on_device,
    pad_rows,
    reciprocal,
    scale_rows,
    squared_norms,
    stack,
    zeros,
)
from ca_learn._core.conventions import NULL_IN_ONE_PASS
from ca_learn._core.covariance import Covariance, FactoredCovariance, MatrixCovariance
from ca_learn._core.eigen import Eigenpairs, positive_part

Shrinkage = float | str | None

# Where there is signal and no noise, the noise is taken as this share of the signal.
NOISELESS = 1e-8


class Whitening(NamedTuple):
    """The eigenpairs of a correlation matrix, within the span of the data."""

    deviations: Array  # (d,) zero for a constant column
    values: Array  # (r,) zero where there is signal and no noise
    axes: Array  # (r, d)

    @property
    def rank(self) -> int:
        return self.values.shape[0]

    def shrinkage(self, asked: Shrinkage, n: float, spare_freedom: bool) -> float:
        """The amount to use. Short of singular, the textbook model already overfits."""
        if asked is None and spare_freedom:
            # With rows to spare, a direction without noise is real: more would blur it.
            return 0.0 if count(self.values > 0) == self.rank else NOISELESS
        if asked is not None and asked != "auto":
            return float(asked)
        # Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010).
        d = count(self.deviations > 0)
        squares = float(self.values @ self.values)
        off_diagonal = squares - float(namespace(self.values).sum(self.values)) ** 2 / max(d, 1)
        return min(1.0, (squares + d * d) / ((n + 1) * off_diagonal)) if off_diagonal > 0 else 1.0

    def rows(self, shrinkage: float) -> Array:
        """W with W ((1 - a) S + a diag(S)) W' = I."""
        xp = namespace(self.values)
        shrunk = (1 - shrinkage) * self.values + shrinkage
        gains = xp.where(shrunk > 0, shrunk, NOISELESS) ** -0.5
        return scale_rows(self.axes, gains) * reciprocal(self.deviations)

    def precision_diagonal(self, shrinkage: float) -> Array:
        """The diagonal of the inverse of the shrunk covariance."""
        inside = squared_norms(self.rows(shrinkage).T)
        if shrinkage == 0:
            return inside
        outside = (1 - squared_norms(self.axes.T)) * reciprocal(self.deviations) ** 2
        return inside + outside / shrinkage


def whitening(noise: Covariance, signal: Array = None) -> Whitening:
    """Prepare to whiten `noise`, over its own span and that of the rows of `signal`."""
    xp, deviations = namespace(noise.rounding), noise.deviations()
    if signal is None:
        return Whitening(deviations, *noise.scaled(reciprocal(deviations)).spectrum())
    total = deviations**2 + squared_norms(signal.T)
    total = xp.where(total > noise.rounding, total, 0.0)
    noisy = deviations**2 > NULL_IN_ONE_PASS * total
    deviations = xp.where(noisy, deviations, xp.sqrt(NOISELESS * total))
    factors = reciprocal(deviations)
    values, axes = noise.scaled(factors * cast(noisy, factors.dtype)).spectrum()
    if values.shape[0] < count(deviations > 0):
        signal = signal * factors
        outside = signal - (signal @ axes.T) @ axes
        floor = noise.rounding * factors**2 + NULL_IN_ONE_PASS * xp.sum(total * factors**2)
        axes = stack([axes, FactoredCovariance(outside, floor).spectrum()[1]])
    return Whitening(deviations, pad_rows(values, axes.shape[0]), axes)


def ridge_whitener(covariance: Covariance, ridge: float) -> Array:
    """W with W (S + ridge I) W' = I, at least over the span of S."""
    if ridge == 0:
        rows = whitening(covariance).rows(0.0)
        return pad_rows(rows, max(rows.shape[0], 1))
    if (
        isinstance(covariance, MatrixCovariance)
        and not on_device(S := covariance.matrix)
        and ridge > 1e-8 * S.trace()
    ):
        factor = lapack.dpotrf(S + ridge * np.eye(len(S)), lower=True)[0]
        return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    values, axes = covariance.spectrum()
    return pad_rows(scale_rows(axes, (values + ridge) ** -0.5), max(axes.shape[0], 1))


def root(covariance: Covariance) -> Array:
    """Rows F with F'F equal to the covariance."""
    if isinstance(covariance, FactoredCovariance):
        return covariance.rows
    deviations, values, axes = whitening(covariance)
    return scale_rows(axes, namespace(values).sqrt(values)) * deviations


def leading_directions(whitened: Array, k: int, floor: float = 0.0) -> Eigenpairs:
    """At most k squared singular values above `floor`, and their right vectors."""
    return FactoredCovariance(whitened, zeros(whitened.shape[1], whitened) + floor).spectrum(k)


def best_ratios(signal: Array, whitener: Array, rounding: Array, k: int) -> Eigenpairs:
    """The k leading solutions of F'F a = lam N a, with a N a' = 1 and zeros past the rank.

    F is `signal`, and `whitener` whitens N.
    """
    ratios, directions = leading_directions(signal @ whitener.T, k)
    weights = directions @ whitener
    if ratios.shape[0]:
        real = ratios > weights**2 @ rounding + 1e-20 * ratios[0]
        ratios, weights = positive_part(ratios * cast(real, ratios.dtype), weights)
    return pad_rows(ratios, k), pad_rows(weights, k)

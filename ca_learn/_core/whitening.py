"""Whitening on the correlation scale, so that no column's units matter, and within the span
of the data, so that no rounding noise is amplified.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ca_learn._core.backend import (
    Array,
    cast,
    count,
    inner,
    inverse_factor,
    namespace,
    on_device,
    pad_rows,
    reciprocal,
    scale_rows,
    squared_norms,
    stack,
)
from ca_learn._core.conventions import NULL_IN_ONE_PASS
from ca_learn._core.covariance import Covariance, FactoredCovariance, MatrixCovariance
from ca_learn._core.eigen import Eigenpairs, orthonormal_rows
from ca_learn._core.threads import serial_blas

Shrinkage = float | str | None

# Where there is signal and no noise, the noise is taken as this share of the signal.
NOISELESS = 1e-8
_LEAST_PIVOT = 1e-9


class Whitening:
    """Of `noise`, over its own span and that of the rows of `signal`."""

    def __init__(self, noise: Covariance, signal: Array = None) -> None:
        xp, deviations = namespace(noise.rounding), noise.deviations()
        factors = reciprocal(deviations)
        self._signal = None
        if signal is not None:
            total = deviations**2 + squared_norms(signal.T)
            total = xp.where(total > noise.rounding, total, 0.0)
            noisy = deviations**2 > NULL_IN_ONE_PASS * total
            deviations = xp.where(noisy, deviations, xp.sqrt(NOISELESS * total))
            factors = reciprocal(deviations)
            self._signal = signal * factors
            self._floor = noise.rounding * factors**2 + NULL_IN_ONE_PASS * xp.sum(
                total * factors**2
            )
            factors = factors * cast(noisy, factors.dtype)
        self.deviations = deviations  # zero for a constant column
        self._noise, self._to_correlations = noise, factors

    @cached_property
    def _correlation(self) -> Covariance:
        return self._noise.scaled(self._to_correlations)

    @cached_property
    def spectrum(self) -> Eigenpairs:
        """Of the correlation matrix. A value is zero where there is signal and no noise."""
        values, axes = self._correlation.spectrum()
        if self._signal is not None and values.shape[0] < count(self.deviations > 0):
            outside = self._signal - (self._signal @ axes.T) @ axes
            axes = stack([axes, FactoredCovariance(outside, self._floor).spectrum()[1]])
        return pad_rows(values, axes.shape[0]), axes

    @cached_property
    def _factors(self) -> _Factors | None:
        """At a tenth of the cost of `spectrum`."""
        R = self._correlation
        if not isinstance(R, MatrixCovariance) or on_device(R.matrix) or len(R.matrix) < 32:
            return None
        found = _cholesky(R)
        if found is None or self._signal is None:
            return found
        outside = np.sum((self._signal @ found.null.T) ** 2)
        return found if outside <= self._floor.min() else None

    @property
    def _definite(self) -> np.ndarray | None:
        """The correlation matrix, if only constant columns keep it from being definite."""
        whole = self._factors and self.rank == count(self.deviations > 0)
        return self._correlation.matrix if whole else None  # type: ignore[attr-defined]

    @property
    def rank(self) -> int:
        return len(self._factors.root) if self._factors else self.spectrum[0].shape[0]

    def shrinkage(self, asked: Shrinkage, n: float, spare_freedom: bool) -> float:
        """The amount to use. Short of singular, the textbook model already overfits."""
        if asked is None and spare_freedom:
            # With rows to spare, a direction without noise is real: more would blur it.
            return 0.0 if self._factors or count(self.spectrum[0] > 0) == self.rank else NOISELESS
        if asked is not None and asked != "auto":
            return float(asked)
        # Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010).
        d = count(self.deviations > 0)
        if (R := self._definite) is not None:
            squares, trace = float(inner(R, R)), float(R.trace())
        else:
            values = self.spectrum[0]
            squares, trace = float(values @ values), float(namespace(values).sum(values))
        off_diagonal = squares - trace**2 / max(d, 1)
        return min(1.0, (squares + d * d) / ((n + 1) * off_diagonal)) if off_diagonal > 0 else 1.0

    def rows(self, shrinkage: float) -> Array:
        """W with W ((1 - a) S + a diag(S)) W' = I."""
        if shrinkage == 0 and self._factors:
            return self._factors.inverse * reciprocal(self.deviations)
        if (R := self._definite) is not None:
            shrunk = (1 - shrinkage) * R
            shrunk.flat[:: len(R) + 1] += shrinkage
            rows = inverse_factor(shrunk.T)
            rows *= reciprocal(self.deviations)
            return rows if self.rank == len(R) else rows[self.deviations > 0]
        values, axes = self.spectrum
        shrunk = (1 - shrinkage) * values + shrinkage
        gains = namespace(values).where(shrunk > 0, shrunk, NOISELESS) ** -0.5
        return scale_rows(axes, gains) * reciprocal(self.deviations)

    def root(self) -> Array:
        """F with F'F = S."""
        if isinstance(self._noise, FactoredCovariance):
            return self._noise.rows
        if self._factors:
            return self._factors.root * self.deviations
        values, axes = self.spectrum
        return scale_rows(axes, namespace(values).sqrt(values)) * self.deviations

    def precision_diagonal(self, shrinkage: float) -> Array:
        """The diagonal of the inverse of the shrunk covariance."""
        inside = squared_norms(self.rows(shrinkage).T)
        if shrinkage == 0 or self._definite is not None:
            return inside
        outside = (1 - squared_norms(self.spectrum[1].T)) * reciprocal(self.deviations) ** 2
        return inside + outside / shrinkage


class _Factors(NamedTuple):
    root: np.ndarray  # (r, d), with root' root = R
    inverse: np.ndarray  # (r, d) in the same span, with inverse root' = I
    null: np.ndarray  # (d - r, d) orthonormal


@serial_blas()  # SciPy's BLAS threads would spin against NumPy's
def _cholesky(R: MatrixCovariance) -> _Factors | None:
    """None unless each direction is clearly null or clearly not."""
    d, (lower, failed) = len(R.matrix), lapack.dpotrf(R.matrix.T, lower=True)
    if failed or lower.diagonal().min() ** 2 <= _LEAST_PIVOT:
        found = _pivoted_cholesky(R)
    else:
        found = _Factors(lower.T, lapack.dtrtri(lower, lower=True)[0], np.zeros((0, d)))
    # The greatest eigenvalue is under d, and the least is over 1 / |inverse|^2.
    floor = NULL_IN_ONE_PASS * d + R.rounding.max()
    return found if found and inner(found.inverse.T, found.inverse.T) * floor <= 1 else None


def _pivoted_cholesky(R: MatrixCovariance) -> _Factors | None:
    """None unless what it leaves out is null."""
    factor, pivots, r, _ = lapack.dpstrf(R.matrix.T, _LEAST_PIVOT)
    if r == 0:
        return None
    d, order, upper = len(factor), pivots - 1, np.triu(factor[:r])
    root, inverse, null = np.empty((d, r)).T, np.zeros((d, r)).T, np.zeros((d - r, d))
    root[:, order], inverse[:, order[:r]] = upper, lapack.dtrtri(upper[:, :r])[0].T
    null[:, order[r:]] = np.eye(d - r)
    null = orthonormal_rows(null - upper[:, r:].T @ inverse)
    # The greatest eigenvalue is over |root[0]|^2.
    dropped = np.sum(R.times(null) * null, axis=1)
    if np.any(dropped > NULL_IN_ONE_PASS * root[0] @ root[0] + null**2 @ R.rounding):
        return None
    inverse -= (inverse @ null.T) @ null
    return _Factors(root, inverse, null)


def ridge_whitener(covariance: Covariance, ridge: float) -> Array:
    """W with W (S + ridge I) W' = I, at least over the span of S."""
    if ridge == 0:
        rows = Whitening(covariance).rows(0.0)
        return pad_rows(rows, max(rows.shape[0], 1))
    if (
        isinstance(covariance, MatrixCovariance)
        and not on_device(S := covariance.matrix)
        and ridge > 1e-8 * S.trace()
    ):
        return inverse_factor(S + ridge * np.eye(len(S)))
    values, axes = covariance.spectrum()
    return pad_rows(scale_rows(axes, (values + ridge) ** -0.5), max(axes.shape[0], 1))

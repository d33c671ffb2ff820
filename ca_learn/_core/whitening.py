"""Whitening on the correlation scale, so that no column's units matter, and within the span
of the data, so that no rounding noise is amplified.
"""

from functools import cached_property
from typing import Any, NamedTuple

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
    positive_solver,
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
_LEAST_SHRINKAGE = 1e-3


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
        if not isinstance(R, MatrixCovariance) or self._products is None:
            return None
        found = _cholesky(R)
        if found is None or self._signal is None:
            return found
        outside = np.sum((self._signal @ found.null.T) ** 2)
        return found if outside <= self._floor.min() else None

    @cached_property
    def _products(self) -> Array:
        """A matrix with the correlations' spectrum, if factoring it would spare finding that."""
        R: Any = self._correlation
        if on_device(R.rounding) or len(R.rounding) < 32:
            return None
        if isinstance(R, MatrixCovariance):
            return R.matrix
        few_signals = self._signal is not None and 4 * len(self._signal) <= R.shape[0]
        return R.row_products() if few_signals else None

    @property
    def rank(self) -> int:
        return len(self._factors.root) if self._factors else self.spectrum[0].shape[0]

    def rank_is_within(self, most: float) -> bool:
        """Where it is not, a corner of the matrix with a few more rows shows that, as a rule."""
        if count(self.deviations > 0) <= most:
            return True
        P, size = self._products, int(1.25 * most) + 8
        if P is not None and size < len(live := np.flatnonzero(P.diagonal())):
            kept = live[np.arange(size) * len(live) // size]
            least = 1e-6 * P.diagonal().max() + self._correlation.rounding.sum()
            with serial_blas():
                if lapack.dpstrf(P[np.ix_(kept, kept)].T, least)[2] > most:
                    return False
        return self.rank <= most

    def shrinkage(self, asked: Shrinkage, n: float, spare_freedom: bool) -> float:
        """The amount to use. Short of singular, the textbook model already overfits."""
        if asked is None and spare_freedom:
            # With rows to spare, a direction without noise is real: more would blur it.
            return 0.0 if self._factors or count(self.spectrum[0] > 0) == self.rank else NOISELESS
        if asked is not None and asked != "auto":
            return float(asked)
        # Oracle approximating shrinkage (Chen, Wiesel, Eldar and Hero, 2010).
        d = count(self.deviations > 0)
        if (P := self._products) is not None:
            squares, trace = float(inner(P, P)), float(P.trace())
        else:
            values = self.spectrum[0]
            squares, trace = float(values @ values), float(namespace(values).sum(values))
        off_diagonal = squares - trace**2 / max(d, 1)
        return min(1.0, (squares + d * d) / ((n + 1) * off_diagonal)) if off_diagonal > 0 else 1.0

    def _can_factor(self, shrinkage: float) -> bool:
        """Null directions are then kept, so their rounding must not be amplified much."""
        if shrinkage >= _LEAST_SHRINKAGE:
            return self._products is not None
        return bool(self._factors) and self.rank == count(self.deviations > 0)

    def rows(self, shrinkage: float) -> Array:
        """W with W N W' = I, for N = (1 - a) S + a diag(S), and W'W s = N^-1 s for each signal s.

        If no signal was given, that holds for any in the span of S.
        """
        if shrinkage == 0 and self._factors:
            return self._factors.inverse * reciprocal(self.deviations)
        if self._can_factor(shrinkage):
            rows = self._shrunk_by_cholesky(shrinkage)
            rows *= reciprocal(self.deviations)
            return rows
        values, axes = self.spectrum
        shrunk = (1 - shrinkage) * values + shrinkage
        gains = namespace(values).where(shrunk > 0, shrunk, NOISELESS) ** -0.5
        return scale_rows(axes, gains) * reciprocal(self.deviations)

    def _shrunk_by_cholesky(self, a: float) -> np.ndarray:
        R: Any = self._correlation
        shrunk = (1 - a) * self._products
        shrunk.flat[:: len(shrunk) + 1] += a
        if isinstance(R, MatrixCovariance):
            rows = inverse_factor(shrunk.T)
            return rows if self.deviations.all() else rows[self.deviations > 0]
        # Woodbury's identity takes the inverse from the side of the rows.
        basis = orthonormal_rows(self._signal)
        shares = positive_solver(shrunk)(R.along(basis).T).T
        images = (basis - (1 - a) * R.combine(shares)) / a
        return inverse_factor(images @ basis.T) @ images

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
        if shrinkage == 0 or self._can_factor(shrinkage):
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

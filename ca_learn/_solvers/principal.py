"""Principal axes of a covariance: how many to keep, and the variance that they leave."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from ca_learn._core.backend import EPS, Array, count, namespace, pad_rows, to_numpy
from ca_learn._core.conventions import fix_signs, signs
from ca_learn._core.covariance import Covariance
from ca_learn._core.deflation import variance_without
from ca_learn._core.eigen import complete_rows
from ca_learn._core.reduced_rank import leading_directions


class Axes(NamedTuple):
    variances: Array  # (k,) zero past the numerical rank
    axes: Array  # (k, d) orthonormal
    remainder: float  # the variance outside them

    def truncated(self, k: int) -> Axes:
        dropped = (
            float(namespace(self.axes).sum(self.variances[k:])) if k < self.axes.shape[0] else 0.0
        )
        return Axes(self.variances[:k], self.axes[:k, :], self.remainder + dropped)

    @property
    def total(self) -> float:
        return self.remainder + float(namespace(self.axes).sum(self.variances))


def principal_axes(
    covariance: Covariance,
    k: int,
    eps: float,
    outside: Callable[[Array], float] | None = None,
    share: float = 1,
) -> Axes:
    """After single-precision products, `outside(axes)` measures the remainder in double.

    With a `share` of the variance, k must be all of them, and fewer that hold it may be returned.
    """
    values, axes = covariance.spectrum(k, share)
    k = k if share == 1 else max(values.shape[0], 1)
    has_rest = values.shape[0] == k < axes.shape[1]
    remainder = _remainder(covariance, values, axes, eps, outside) if has_rest else 0.0
    axes = complete_rows(axes, k)
    axes *= signs(axes, eps)[:, None]  # in place, as wide axes are large
    return Axes(pad_rows(values, k), axes, remainder)


def _remainder(
    covariance: Covariance,
    values: Array,
    axes: Array,
    eps: float,
    outside: Callable[[Array], float] | None,
) -> float:
    """The total less the values, by the cheapest route on which it keeps its digits."""
    xp, variances, rounding = namespace(values), covariance.diagonal(), covariance.rounding
    total = float(xp.sum(variances))
    remainder = max(total - float(xp.sum(values)), 0.0)
    if remainder < (1e-2 if eps > EPS else 1e-6) * total:
        errors = (3e4 if eps > EPS else 1e8) * xp.sqrt(rounding) * xp.sqrt(variances)
        if left := variance_without(axes, covariance.times, variances, errors):
            return left
    if outside and remainder < 1e-3 * total:
        remainder = outside(axes)
    if remainder < 1e-8 * total + float(xp.sum(rounding)):
        return covariance.variance_past(axes.shape[0], remainder)
    return remainder


def count_for_share(found: Axes, share: float) -> int:
    """The fewest components whose variance exceeds this share of the total."""
    cumulative = np.cumsum(to_numpy(found.variances))
    needed = int(np.searchsorted(cumulative, share * found.total, side="right")) + 1
    return min(needed, max(count(found.variances > 0), 1))


def minka_count(variances: Array, n: float, d: int) -> int:
    """The k of greatest PPCA evidence, by Laplace's approximation (Minka, 2000).

    `d` counts the columns that vary.
    """
    values = to_numpy(variances)
    values = values[values > 0]
    if len(values) < d or d < 2:
        return max(len(values), 1)  # no noise: the rank is known
    values = values / values[0]
    gaps = np.log(np.maximum(values[:, None] - values, EPS * values))
    gap_terms = np.cumsum(np.triu(gaps, 1).sum(axis=1))
    inverse_gaps = np.tril((gaps - np.log(values) - np.log(values)[:, None]).T, -1)
    inner_terms = np.cumsum(inverse_gaps.sum(axis=1))
    halves = (d - np.arange(d)) / 2
    priors = np.cumsum(gammaln(halves) - halves * math.log(math.pi) - math.log(2))

    def evidence(k: int) -> float:
        noise, free = values[k:].mean(), d * k - k * (k + 1) / 2
        outer = (d - k) * np.log(np.maximum(1 / noise - 1 / values[:k], EPS)).sum()
        curvature = gap_terms[k - 1] + inner_terms[k - 1] + outer + free * math.log(n)
        fit = -n / 2 * (np.log(values[:k]).sum() + (d - k) * math.log(noise))
        volume = (free + k) / 2 * math.log(2 * math.pi) - k / 2 * math.log(n)
        return priors[k - 1] + fit + volume - curvature / 2

    return max(range(1, d), key=evidence)


def isotropic_noise(found: Axes, rounding: Array) -> float:
    """PPCA's noise variance, floored so that the density exists."""
    xp, (k, d) = namespace(rounding), found.axes.shape
    noise = found.remainder / (d - k) if k < d else float(found.variances[-1])
    if noise > 0:
        return noise
    return max(1e-12 * float(found.variances[0]), float(xp.mean(rounding))) or EPS


def axes_of_model(loadings: Array, noise: float, k: int, eps: float) -> Axes:
    """The k leading eigenpairs of W'W + noise I."""
    d = loadings.shape[1]
    values, axes = leading_directions(loadings, k)
    return Axes(
        pad_rows(values, k) + noise, fix_signs(complete_rows(axes, k), eps), (d - k) * noise
    )


def axes_for_share(leading: Callable[[int], Axes], share: float, most: int) -> Axes:
    """Enough axes to hold this share, for a covariance too large to decompose whole."""
    k = min(16, most)
    while (found := leading(k)).remainder >= (1 - share) * found.total and k < most:
        k = min(4 * k, most)
    return found

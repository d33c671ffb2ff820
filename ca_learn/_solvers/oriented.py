"""Directions of greatest variance against a noise covariance."""

from typing import NamedTuple

from ca_learn._core.backend import Array, namespace, pad_rows, scale_rows, squared_norms, stack
from ca_learn._core.covariance import Covariance, FactoredCovariance
from ca_learn._core.reduced_rank import best_ratios
from ca_learn._core.sample import Sample
from ca_learn._core.whitening import Shrinkage, Whitening


class Noise(NamedTuple):
    covariance: Covariance
    freedom: float
    source: str

    @classmethod
    def of_sample(cls, sample: Sample, source: str) -> Noise:
        """The unbiased covariance about the class means."""
        freedom = sample.n - len(sample.moments.classes)
        unbias = (sample.n / freedom) ** 0.5 if freedom > 0 else 1.0
        return cls(sample.covariance.scaled(0 * sample.mean + unbias), freedom, source)


def total_rows(sample: Sample, own: Whitening) -> Array:
    """F with F'F the unbiased covariance of all the rows, whatever their classes."""
    found, rows = sample.moments, own.root()
    if len(found.classes) > 1:
        shares = found.weights / found.weight
        rows = stack([rows, scale_rows(found.offsets - shares @ found.offsets, shares**0.5)])
    return rows * (sample.n / (sample.n - 1)) ** 0.5


def deviations(rows: Array) -> Array:
    return namespace(rows).sqrt(squared_norms(rows.T))


def directions(
    signal: Array, sample: Sample, own: Whitening, noise: Noise | None, shrinkage: Shrinkage, k: int
) -> tuple[Array, Array, float]:
    """The ratios, their directions, and the shrinkage used.

    No noise means the residuals, which come from the sample's `own` whitening.
    """
    rounding = sample.covariance.rounding
    if noise is not None:
        white = Whitening(noise.covariance, signal)
        n = min(noise.freedom + 1, sample.n) if noise.source == "matrix" else noise.freedom + 1
        amount = white.shrinkage(shrinkage, n, white.rank_is_within(noise.freedom / 3))
        return *best_ratios(signal, white.rows(amount), rounding, k), amount
    amount = own.shrinkage(shrinkage, sample.n, sample.n - 1 >= 3 * own.rank)
    # The variance of a feature given the others is one over its precision.
    gains = (own.precision_diagonal(amount) * (1 - 1 / sample.n)) ** 0.5
    ratios, axes = FactoredCovariance(signal, rounding).scaled(gains).spectrum(k)
    return pad_rows(ratios, k), pad_rows(axes * gains, k), amount

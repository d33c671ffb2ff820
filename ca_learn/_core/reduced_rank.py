"""The reduced-rank core: with one side whitened, take leading singular vectors."""

from ca_learn._core.backend import Array, cast, double, pad_rows, zeros
from ca_learn._core.covariance import FactoredCovariance
from ca_learn._core.eigen import Eigenpairs, positive_part


def leading_directions(rows: Array, k: int | None, floor: float = 0.0) -> Eigenpairs:
    """At most k squared singular values above `floor`, and their right vectors."""
    return FactoredCovariance(rows, double(zeros(rows.shape[1], rows)) + floor).spectrum(k)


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

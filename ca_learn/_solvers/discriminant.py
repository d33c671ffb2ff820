"""Fisher's discriminants and Bayes' rule, from class means and a pooled covariance."""

from typing import NamedTuple

from ca_learn._core.backend import Array, namespace, scale_rows, squared_norms
from ca_learn._core.conventions import signs
from ca_learn._core.reduced_rank import best_ratios
from ca_learn._core.sample import Sample
from ca_learn._core.whitening import NOISELESS, Shrinkage, Whitening


class Discriminants(NamedTuple):
    centre: Array  # (d,) the prior-weighted mean
    ratios: Array  # (k,) of between- to within-class variance
    directions: Array  # (k, d) of unit pooled variance
    class_scores: Array  # (c, k)
    shrinkage: float = 0.0
    rank: int = 0  # of the data, for tests that only the textbook model has

    def rule(self, priors: Array) -> tuple[Array, Array]:
        """Weights and biases of -|z - z_j|^2 / 2 + log prior_j, less what all classes share.

        Of two classes, only the second's against the first.
        """
        xp = namespace(priors)
        log_priors = xp.where(priors > 0, xp.log(priors + 1e-300), -1e30)
        weights = self.class_scores @ self.directions
        biases = log_priors - squared_norms(self.class_scores) / 2
        if priors.shape[0] == 2:
            return weights[1:, :] - weights[:1, :], biases[1:] - biases[:1]
        return weights, biases


def discriminants(sample: Sample, priors: Array, shrinkage: Shrinkage) -> Discriminants:
    """All min(c - 1, d) of them: top(between, within), zero past the rank."""
    xp, offsets, within = namespace(priors), sample.moments.offsets, sample.covariance
    (c, d), middle = offsets.shape, priors @ offsets
    between = scale_rows(offsets - middle, xp.sqrt(priors))
    white = Whitening(within, between)
    amount = white.shrinkage(shrinkage, sample.n, white.rank_is_within((sample.n - c) / 3))
    ratios, directions = best_ratios(between, white.rows(amount), within.rounding, min(c - 1, d))
    total_sd = xp.sqrt(within.diagonal() + squared_norms(between.T))
    directions = scale_rows(directions, signs(directions * total_sd, sample.eps))
    centre = sample.moments.origin + middle
    rank = 0 if amount > NOISELESS else white.rank
    return Discriminants(
        centre, ratios, directions, (offsets - middle) @ directions.T, amount, rank
    )

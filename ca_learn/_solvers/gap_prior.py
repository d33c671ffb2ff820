"""A gap as a weak observation of its column's mean, for fits that have no prior of their own.

The observed entries alone can leave a component all but unseen, and the gaps then go anywhere.
"""

import math
from typing import NamedTuple

from ca_learn._core.backend import Array, at_least, double, like, namespace, reciprocal, zeros
from ca_learn._core.products import split_gaps

NO_PULL = 0.0, 0.0, 1
_TIE_BREAK = 1e-10  # among exact fits, the one nearest the means


def low_rank_size(n: float, d: int, k: int) -> float:
    """How many numbers determine an n x d matrix of rank k."""
    return min(k, n, d) * (n + d - min(k, n, d))


def noise_variance(misfit: float, n_entries: float, n_parameters: float) -> float:
    """From a sum of squared errors. A fit with as many parameters as entries has next to none."""
    return misfit / max(n_entries - n_parameters, n_entries / 10)


class GapPrior(NamedTuple):
    """What a gap in each column is drawn to, and its weight beside an observed entry's 1."""

    means: Array
    pulls: Array
    k: int  # the number of coordinates that a row has

    @classmethod
    def of(cls, means: Array, variances: Array, noise: float, k: int, beta: float = 2) -> GapPrior:
        """Each pull is a ratio of precisions, so that an exact fit feels none.

        The noise counts twice, as a fit's own errors are smaller than those in its gaps.
        """
        if beta != 2:  # the divergence of a small error e is e^2 mean^(beta - 2) / 2
            variances = variances * reciprocal(means) ** 2 * at_least(means, 0.0) ** beta
        return cls(means, 2 * noise * reciprocal(variances + 2 * noise) + _TIE_BREAK, k)

    def weights(self, seen: Array) -> Array:
        """More than k gaps in a row share their pull, or they would say the same many times."""
        gaps = 1 - seen
        gaps *= self.k / at_least(namespace(seen).sum(gaps, axis=1, keepdims=True), self.k)
        gaps *= like(self.pulls, seen)
        gaps += seen
        return gaps

    def split(self, X: Array) -> tuple[Array, Array]:
        """New rows with the means in their gaps, and the entries' weights."""
        values, seen = split_gaps(X)
        return values + (1 - seen) * like(self.means, X), self.weights(seen)


class Gaps:
    """A table during its fit. The noise only ever falls, and so the loss with it."""

    prior: GapPrior

    def __init__(self, X: Array, beta: float = 2) -> None:
        xp, (values, self.seen) = namespace(X), split_gaps(X)
        counts = xp.sum(self.seen, axis=0, dtype=xp.float64)
        self.means = xp.sum(values, axis=0, dtype=xp.float64) * reciprocal(counts)
        self.filled = values + (1 - self.seen) * like(self.means, X)
        squares = xp.sum((double(self.filled) - self.means) ** 2, axis=0)
        self.variances = squares * reciprocal(counts - 1)
        # Three entries say nothing of a precision, and many gaps must not outvote a few entries.
        self.trust = at_least(counts - 3, 0.0) / X.shape[0]
        self.n_entries, self.beta = float(xp.sum(counts)), beta
        self.noise = zeros((), counts) + math.inf

    def reweigh(self, misfit: Array, k: int, n_parameters: float) -> Array:
        """The entries' weights, for a fit with this sum of squares on the observed ones."""
        noise = noise_variance(misfit, self.n_entries, n_parameters)
        self.noise = namespace(self.noise).minimum(self.noise, noise)
        prior = GapPrior.of(self.means, self.variances, self.noise, k, self.beta)
        self.prior = prior._replace(pulls=prior.pulls * self.trust)
        return self.prior.weights(self.seen)

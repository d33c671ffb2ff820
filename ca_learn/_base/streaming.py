"""Estimators that solve from moments, and so can go on learning from more rows."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from ca_learn._base.estimator import Estimator, fitting
from ca_learn._base.parameters import TooFewRowsError, integer
from ca_learn._base.targets import check_weights
from ca_learn._base.validation import finite_vector, symmetric_matrix
from ca_learn._core.backend import Array, double, zeros
from ca_learn._core.moments import Moments, merge, moments
from ca_learn._core.sample import Sample, from_matrix, from_moments


class MomentEstimator(Estimator):
    """Subclasses write `_solve`; `fit` and `partial_fit` differ only in its input."""

    _moments: dict[str, Any] | None = None  # a dict, so that stored models name no class

    def _solve(self, sample: Sample, X: Array) -> None:
        """Set the fitted attributes, in the type and place of X."""
        raise NotImplementedError

    def _sample_of(self, found: Moments) -> Sample:
        return from_moments(found)

    def _measure(self, X: Array, describe: Callable[[Array], Sample]) -> Any:
        """`describe(X)`, with the values of X checked on the way; None if it has gaps."""

        def squares(sample: Sample) -> float:
            found = sample.moments
            if found.n_rows < len(X):
                return math.nan  # rows without weight were not read
            between = found.weights @ (found.origin + found.offsets) ** 2 / found.weight
            return len(X) * float((found.variances + between)[: X.shape[1]].sum())

        return self._checked_by_result(X, describe, squares, fitting=True)

    def _learn(self, sample: Sample, X: Array) -> Self:
        found = sample.moments
        self._moments = found._asdict() if found.scatter.ndim == 2 else None
        self.n_samples_seen_ = found.n_rows
        self._solve(sample, X)
        return self

    def _learn_more(self, batch: Moments | None, X: Array) -> Self:
        if self._moments is None and self.__sklearn_is_fitted__():
            raise ValueError(
                f"partial_fit cannot continue this {type(self).__name__}: its fit formed no "
                "d x d moments, as the data were wide, sparse, incomplete or large beside "
                "n_components. Give every batch to partial_fit, on a fresh clone."
            )
        if batch is not None:
            if self._moments is not None:
                batch = merge(Moments(**self._moments), batch)
            sample, was_fitted = self._sample_of(batch), self.__sklearn_is_fitted__()
            with suppress(*() if was_fitted else (TooFewRowsError,)):
                self._learn(sample, X)
        return self


class CovarianceEstimator(MomentEstimator):
    """A model of the mean and covariance of one table."""

    @fitting
    def partial_fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Learn from more rows; the result equals one `fit` on all of them.

        Until it has enough rows, the estimator keeps their moments and stays unfitted.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Complete rows.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_batch(X)
        return self._learn_more(moments(X, check_weights(sample_weight, X, True)), X)

    @fitting
    def fit_covariance(self, covariance: Array, n_samples: int, mean: Array = None) -> Self:
        """Fit to a covariance or correlation matrix, as papers print them.

        Parameters
        ----------
        covariance : array-like of shape (n_features, n_features)
            With the divisor n - 1, as from `numpy.cov`.
        n_samples : int
            The number of rows behind it.
        mean : array-like of shape (n_features,), default=None
            Zero if None.

        Returns
        -------
        self
        """
        integer(2).check("n_samples", n_samples, "fit_covariance")
        matrix = symmetric_matrix(self._check_fit_input(covariance), "covariance")
        origin = double(zeros(matrix.shape[0], matrix))
        mean = origin if mean is None else finite_vector(mean, "mean", origin)
        sample = from_matrix(matrix, n_samples, mean)
        return self._learn(self._sample_of(sample.moments), matrix)

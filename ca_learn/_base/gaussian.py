"""What PCA, PPCA and factor analysis share: a Gaussian of low rank plus diagonal noise."""

from collections.abc import Callable
from typing import Any, Self

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.parameters import RandomState, require_rows
from ca_learn._base.scoring import mean_over_rows
from ca_learn._base.streaming import CovarianceEstimator
from ca_learn._base.targets import check_weights
from ca_learn._core.backend import (
    Array,
    copy,
    dense,
    double,
    is_dask,
    like,
    namespace,
    squared_norms,
)
from ca_learn._core.blocks import map_rows
from ca_learn._core.iteration import Steps
from ca_learn._core.memory import require_square
from ca_learn._core.projection import project
from ca_learn._core.sample import Sample
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.linear_gaussian import LinearGaussian


class GaussianModel(CovarianceEstimator, InvertibleTransformer):
    """Subclasses fit `_gaussian`: the arguments of `LinearGaussian`, in the input's units."""

    _gaussian: tuple[Array, ...]
    mean_: Array

    def _describe(self, X: Array, weights: Array) -> Sample:
        raise NotImplementedError

    def _solve_incomplete(self, data: Incomplete) -> None:
        raise NotImplementedError

    @fitting
    def fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            NaN marks a missing value.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_form(X, reset=True)
        weights = check_weights(sample_weight, X)
        if sample := self._measure(X, lambda X: self._describe(X, weights)):
            return self._learn(sample, X)
        self._require_columns(X, weights)
        data = Incomplete.of(X, weights)
        require_rows(data.n, 2, "a covariance")
        self._moments, self.n_samples_seen_ = None, X.shape[0]
        self._solve_incomplete(data)
        return self

    def _in_units(self, steps: Steps, log_scales: float) -> Steps:
        """Turn a loss on standardised data into minus the log-likelihood of the input."""
        return (step._replace(loss=step.loss + log_scales) for step in steps)

    def _set_model(self, X: Array, model: LinearGaussian) -> None:
        self._gaussian = model.mean, model.rows, model.noise, model.lengths
        self._store(X, mean_=model.mean, n_components_=model.rows.shape[0])

    def _model(self) -> LinearGaussian:
        self._require_fitted()
        return LinearGaussian(*self._gaussian)

    def _by_rows(
        self, X: Array, gaps: bool, function: Callable[[LinearGaussian, Array], Array]
    ) -> Array:
        model, k = self._model(), self._n_features_out
        width = max(X.shape[1], k * k // 2 if gaps else 0)
        return map_rows(
            lambda block: like(function(model, block), block), X, width=width, min_rows=64
        )

    def _completed(self, X: Array, method: str, function: Callable[[Array], Array]) -> Array:
        """Apply a function of complete rows. Linear ones commute with the expectation."""
        X, gaps = self._check_new_with_gaps(X, method)
        return self._imputing(X, function) if gaps else function(X)

    def _imputing(self, X: Array, function: Callable[[Array], Array]) -> Array:
        return self._by_rows(
            X, True, lambda model, block: function(model.impute(block, X.shape[0]))
        )

    def transform(self, X: Array) -> Array:
        """Return the scores of each row, given the entries that it has.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        X = self._new_form(X, "transform", linear=True)
        if is_dask(X):  # whose gaps show only as it is read
            X = self._check_values(X, fitting=False)[0]
        elif (scores := self._projected(X, self._origin, self._weights)) is not None:
            return scores
        return self._imputing(X, lambda rows: project(rows, self._origin, self._weights))

    def impute(self, X: Array) -> Array:
        """Replace each NaN by its expectation given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        completed : array of shape (n_samples, n_features)
        """
        return self._completed(X, "impute", copy)

    def _log_density(self, X: Array, gaps: bool) -> Callable[[LinearGaussian, Array], Array]:
        def of_block(model: LinearGaussian, block: Array) -> Array:
            has_gaps = gaps and bool(model.xp.any(model.xp.isnan(block)))
            return model.log_density(block, has_gaps, X.shape[0])

        return of_block

    def score_samples(self, X: Array) -> Array:
        """Return the log-density of each row's observed entries.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        log_density : array of shape (n_samples,)
        """
        X, gaps = self._check_new_with_gaps(X, "score_samples")
        return self._by_rows(X, gaps, self._log_density(X, gaps))

    def score(self, X: Array, y: Any = None, sample_weight: Array = None) -> float:
        """Return the mean log-likelihood of the rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        log_likelihood : float
        """
        X, gaps = self._check_new_with_gaps(X, "score")
        model, of_block = self._model(), self._log_density(X, gaps)
        width = max(X.shape[1], self._n_features_out**2 // 2 if gaps else 0)
        weights = check_weights(sample_weight, X)
        return mean_over_rows(lambda block, _: of_block(model, block), X, None, weights, width)

    def _square_model(self) -> LinearGaussian:
        model = self._model()
        require_square(model.mean.shape[0], 3, model.mean, "Use score_samples instead.")
        return model

    def get_covariance(self) -> Array:
        """Return the model's (n_features, n_features) covariance."""
        return like(self._square_model().covariance(), self.mean_)

    def get_precision(self) -> Array:
        """Return the inverse of the model's covariance."""
        return like(self._square_model().precision(), self.mean_)

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> Array:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or Generator, default=None
            None uses the estimator's own.

        Returns
        -------
        rows : array of shape (n_samples, n_features)
        """
        rng = self._sampler(n_samples, random_state)
        return like(self._model().sample(n_samples, rng), self.mean_)


class SubspaceModel(GaussianModel):
    """Noise that is the same in every direction, so that the loadings are principal axes."""

    _subspace: tuple[Array, Array, Array]  # orthonormal axes, 1 / variances, 1 / scale

    def distances(self, X: Array) -> tuple[Array, Array]:
        """Measure each row within the principal subspace, and from it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        t_squared : array of shape (n_samples,)
            Hotelling's T^2: the squared scores, each over its variance.
        q : array of shape (n_samples,)
            The squared residual.
        """

        def of_block(block: Array) -> Array:
            axes, precisions, factors = self._subspace
            rows = (double(dense(block)) - self._gaussian[0]) * factors
            scores = rows @ axes.T
            both = scores**2 @ precisions, squared_norms(rows - scores @ axes)
            return like(namespace(rows).stack(both, axis=1), block)

        both = self._completed(
            X, "distances", lambda rows: map_rows(of_block, rows, width=rows.shape[1])
        )
        return both[:, 0], both[:, 1]

"""Probabilistic canonical correlation analysis."""

import numpy as np

from ca_learn._base.parameters import RandomState, component_count, require_rows
from ca_learn._base.scoring import mean_over_rows
from ca_learn._base.targets import check_weights
from ca_learn._base.two_views import TwoViewEstimator
from ca_learn._core.backend import Array, double, like, precision
from ca_learn._core.conventions import signs
from ca_learn._core.projection import project
from ca_learn._core.sample import Sample
from ca_learn._core.whitening import Shrinkage, Whitening
from ca_learn._solvers.canonical import Views, whitened_pairs
from ca_learn._solvers.linear_gaussian import LinearGaussian, units_of


class ProbabilisticCCA(TwoViewEstimator):
    r"""Probabilistic CCA: maximise the likelihood of :math:`x = m_x + W_x z + e_x`,
    :math:`y = m_y + W_y z + e_y`.

    The views share :math:`z \sim N(0, I)`, and each has noise with a full covariance. The
    maximum is at the canonical pairs (Bach and Jordan, 2005). :meth:`transform` and
    :meth:`transform_y` give the posterior mean of :math:`z`.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    shrinkage : float, "auto" or None, default=None
        Of the joint covariance, which keeps the correlations below 1; see
        :class:`LinearDiscriminantAnalysis`.
    random_state : int, RandomState or Generator, default=None
        For :meth:`sample`.

    Attributes
    ----------
    correlations_ : array of shape (n_components,)
        The model's. The posterior variance is ``1 - r`` given one view, and
        ``(1 - r) / (1 + r)`` given both.
    x_loadings_, y_loadings_ : array of shape (n_columns, n_components)
        :math:`W_x` and :math:`W_y`.
    x_mean_, y_mean_ : array of shape (n_columns,)
    intercept_ : array of shape (n_targets,)
    shrinkage_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from ca_learn import ProbabilisticCCA
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> ProbabilisticCCA(1).fit(exercise, body).correlations_.round(3)
    array([0.796])
    """

    _takes = ()
    correlations_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        shrinkage: Shrinkage = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.random_state = random_state

    def _solve(self, sample: Sample, X: Array) -> None:
        require_rows(sample.n, 2, "a covariance")
        views, d = Views(sample.covariance, X.shape[1]), X.shape[1]
        k = component_count(
            self.n_components,
            2,
            min(d, self._y_width),
            sample.n,
            "min(n_samples, n_features, n_targets)",
        )
        x, y, joint = Whitening(views.x), Whitening(views.y), Whitening(sample.covariance)
        spare = joint.rank == x.rank + y.rank and sample.n - 1 >= 3 * joint.rank
        a = joint.shrinkage(self.shrinkage, sample.n, spare)
        strengths, A, B, _ = whitened_pairs(views, x.rows(a), y.rows(a), k)
        rho = np.minimum((1 - a) * strengths, 1 - 1e-12)
        flips = signs(A * x.deviations, precision(X))[:, None]
        A, B, root = A * flips, B * flips, np.sqrt(rho)[:, None]
        marginals = _marginal(x, sample.mean[:d], a), _marginal(y, sample.mean[d:], a)
        x_patterns, y_patterns = (
            V @ m.loadings.T @ m.loadings + V * m.noise
            for V, m in zip((A, B), marginals, strict=True)
        )
        self._marginals = tuple((m.mean, m.loadings, m.noise) for m in marginals)
        self._pairs = rho, A, B, y_patterns
        self._set_views(X, sample.mean, A * root, B * root, x_patterns * root, y_patterns * root)
        self._store(
            X,
            correlations_=rho,
            x_loadings_=(x_patterns * root).T,
            y_loadings_=(y_patterns * root).T,
            shrinkage_=a,
        )

    def transform(self, X: Array, y: Array = None) -> Array:
        """Return the posterior mean of z given X, or given both views.

        `fit_transform` uses X alone, as a pipeline must.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets), default=None

        Returns
        -------
        z : array of shape (n_samples, n_components)
        """
        X = self._check_new(X, "transform")
        z = project(X, self._origin, self._weights)
        if y is None:
            return z
        return like(
            (z + self.transform_y(self._check_second_view(y, X))) / (1 + self.correlations_), X
        )

    def _log_density(self, X: Array, Y: Array) -> Array:
        """The two marginals, and a bivariate correction for each pair of variates."""
        (rho, A, B, _), (x, y) = self._pairs, (LinearGaussian(*m) for m in self._marginals)
        u, v = (double(X) - x.mean) @ A.T, (double(Y) - y.mean) @ B.T
        correction = v**2 - (v - rho * u) ** 2 / (1 - rho**2) - np.log(1 - rho**2)
        return x.log_density(X) + y.log_density(Y) + correction.sum(axis=1) / 2

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """Return the mean joint log-likelihood of the two views.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        log_likelihood : float
        """
        X = self._check_new(X, "score")
        return mean_over_rows(
            self._log_density, X, self._check_second_view(y, X), check_weights(sample_weight, X)
        )

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> tuple[Array, Array]:
        """Draw rows of both views from the model.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or Generator, default=None
            None uses the estimator's own.

        Returns
        -------
        X, Y : arrays with `n_samples` rows
        """
        rng = self._sampler(n_samples, random_state)
        (rho, A, B, y_patterns), (x, y) = self._pairs, (LinearGaussian(*m) for m in self._marginals)
        X, Y = x.sample(n_samples, rng), y.sample(n_samples, rng)
        u, v = (X - x.mean) @ A.T, (Y - y.mean) @ B.T
        Y += (rho * u + np.sqrt(1 - rho**2) * v - v) @ y_patterns
        return like(X, self._origin), like(Y, self._origin)


def _marginal(white: Whitening, mean: Array, shrinkage: float) -> LinearGaussian:
    """A view's shrunk covariance is low rank plus diagonal; the floor keeps a density."""
    values, axes = white.spectrum
    full_rank = len(values) == np.count_nonzero(white.deviations)
    noise = max(shrinkage, 1e-4 * values.min(initial=1) if full_rank else 1e-12)
    variances = (1 - shrinkage) * values + shrinkage
    loadings = axes * np.sqrt((variances - noise).clip(0))[:, None] * white.deviations
    return LinearGaussian(mean, loadings, noise * units_of(white.deviations) ** 2)

"""Partial least squares."""

from numbers import Integral

import numpy as np
from sklearn.base import RegressorMixin

from ca_learn._base.parameters import FLAG, component_count, one_of, require_rows
from ca_learn._base.scoring import r_squared
from ca_learn._base.targets import check_weights
from ca_learn._base.two_views import TwoViewEstimator
from ca_learn._core.backend import Array, reciprocal, squared_norms
from ca_learn._core.conventions import NULL_IN_ONE_PASS
from ca_learn._core.sample import Sample, describe_for_passes
from ca_learn._solvers.canonical import Views
from ca_learn._solvers.pls import cost_by_passes, pls


class PLS(RegressorMixin, TwoViewEstimator):
    r"""Partial least squares: maximise :math:`\mathrm{cov}(X a, Y b)` over unit directions.

    Components past the rank of X are zero, so asking for too many gives the fit of that
    rank. The second view is passed as `y`.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    method : {"regression", "svd", "orthonormal"}, default="regression"
        "regression" deflates X after each component, and reaches least squares at full
        rank. "svd" takes the singular vectors of the cross-covariance. "orthonormal" gives
        white scores that explain the most of Y: reduced-rank regression.
    scale : bool, default=True
        Standardise the columns of both views first.

    Attributes
    ----------
    x_weights_, x_rotations_, x_loadings_ : array of shape (n_features, n_components)
        On the scaled columns: the unit directions, the map to the scores, and the
        regression of X on the scores.
    y_weights_, y_rotations_, y_loadings_ : array of shape (n_targets, n_components)
    explained_variance_ratio_, y_explained_variance_ratio_ : array of shape (n_components,)
        The share of each scaled view that a component explains.
    x_mean_, y_mean_ : array of shape (n_columns,)
    intercept_ : array of shape (n_targets,)

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from ca_learn import PLS
    >>> X, y = load_diabetes(return_X_y=True)
    >>> round(PLS(3).fit(X, y).score(X, y), 3)
    0.513
    """

    x_weights_: Array
    y_explained_variance_ratio_: Array

    _takes = ("sparse", "dask")
    _rules = {"method": one_of("regression", "svd", "orthonormal"), "scale": FLAG}

    def __init__(
        self, n_components: int | None = None, *, method: str = "regression", scale: bool = True
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.scale = scale

    def _describe(self, X: Array, Y: Array, weights: Array) -> Sample:
        k = self.n_components if isinstance(self.n_components, Integral) else 2
        return describe_for_passes(X, weights, Y, cost_by_passes(self.method, int(k), Y.shape[1]))

    def _solve(self, sample: Sample, X: Array) -> None:
        S, n, d = sample.covariance, sample.n, X.shape[1]
        require_rows(n, 2, "a covariance")
        if self.method == "regression":
            most, limits = d, "min(n_samples, n_features)"
        else:
            most, limits = min(d, self._y_width), "min(n_samples, n_features, n_targets)"
        k, deviations = component_count(self.n_components, 2, most, n, limits), S.deviations()
        units = deviations * (n / (n - 1)) ** 0.5 if self.scale else 1.0 * (deviations > 0)
        factors = reciprocal(units)
        views = Views(S.scaled(factors), d)
        found = pls(views, self.method, k, n, sample.eps)
        y_rotations = found.y_weights
        if self.method == "regression":  # whose weights on y are its loadings
            y_rotations = np.linalg.pinv(found.y_loadings, rtol=NULL_IN_ONE_PASS**0.5).T
        self._set_views(
            X,
            sample.mean,
            found.rotations * factors[:d],
            y_rotations * factors[d:],
            found.x_loadings * units[:d],
            found.y_loadings * units[d:],
        )
        x_explained, y_explained = (
            found.variances * squared_norms(L) for L in (found.x_loadings, found.y_loadings)
        )
        self._store(
            X,
            x_weights_=found.weights.T,
            x_rotations_=found.rotations.T,
            x_loadings_=found.x_loadings.T,
            y_weights_=found.y_weights.T,
            y_rotations_=y_rotations.T,
            y_loadings_=found.y_loadings.T,
            explained_variance_ratio_=x_explained * reciprocal(views.x.diagonal().sum()),
            y_explained_variance_ratio_=y_explained * reciprocal(views.y.diagonal().sum()),
        )

    @property
    def vip_(self) -> Array:
        """(n_features,) each variable's importance in projection; the mean square is 1."""
        self._require_fitted()
        explained = self.y_explained_variance_ratio_
        shares = explained * reciprocal(explained.sum(keepdims=True))
        return np.sqrt(self.x_weights_**2 @ (len(self.x_weights_) * shares))

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """Return R^2, averaged over the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        X = self._check_new(X, "score")
        return r_squared(
            self._check_second_view(y, X), self._predicted(X), check_weights(sample_weight, X)
        )

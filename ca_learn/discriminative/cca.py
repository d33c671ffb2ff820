"""Canonical correlation analysis."""

from typing import Any

from ca_learn._base.parameters import (
    SHRINKAGE,
    component_count,
    for_each_view,
    per_view,
    require_rows,
)
from ca_learn._base.report import add_wilks
from ca_learn._base.scoring import summed_correlations
from ca_learn._base.summary import Summary
from ca_learn._base.targets import check_weights
from ca_learn._base.two_views import TwoViewEstimator
from ca_learn._core.backend import Array, namespace
from ca_learn._core.projection import project
from ca_learn._core.sample import Sample
from ca_learn._solvers.canonical import Views, canonical_pairs, regress_on, standardised


class CCA(TwoViewEstimator):
    r"""Canonical correlation analysis: maximise :math:`\mathrm{corr}(X a, Y b)`, each pair
    uncorrelated with the earlier ones.

    It is solved directly, as the SVD of :math:`C_{xx}^{-1/2} C_{xy} C_{yy}^{-1/2}`. The
    second view is passed as `y`. No column's units matter.

    Parameters
    ----------
    n_components : int, default=None
        None gives all the pairs.
    shrinkage : float, "auto", None, or a pair of these, default=None
        Of each view's covariance, as in :class:`LinearDiscriminantAnalysis`; the rank that
        the default looks at is the sum of the two views'.

    Attributes
    ----------
    correlations_ : array of shape (n_components,)
        Pearson's, of the training variates. They are optimistic on wide data, where
        :meth:`score` on held-out rows is honest.
    eigenvalues_ : array of shape (n_components,)
        The squares of what is maximised: of the correlations, if there is no shrinkage.
    x_weights_, y_weights_ : array of shape (n_columns, n_components)
        From centred data to variates of unit variance (divisor n - 1).
    x_loadings_, y_loadings_ : array of shape (n_columns, n_components)
        The covariance of each column with its own view's variates.
    x_mean_, y_mean_ : array of shape (n_columns,)
    intercept_ : array of shape (n_targets,)
    shrinkage_ : tuple of two floats

    Examples
    --------
    >>> from sklearn.datasets import load_linnerud
    >>> from ca_learn import CCA
    >>> exercise, body = load_linnerud(return_X_y=True)
    >>> CCA().fit(exercise, body).correlations_.round(3)
    array([0.796, 0.201, 0.073])
    """

    _component_name = "CV"
    _rules = {"shrinkage": for_each_view(SHRINKAGE)}
    _wilks: tuple[Any, ...]

    def __init__(self, n_components: int | None = None, *, shrinkage: Any = None) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage

    def _solve(self, sample: Sample, X: Array) -> None:
        require_rows(sample.n, 2, "a correlation")
        xp = namespace(sample.mean)
        views = Views(sample.covariance, X.shape[1])
        width = min(X.shape[1], self._y_width)
        k = component_count(
            self.n_components, width, width, sample.n, "min(n_samples, n_features, n_targets)"
        )
        pairs = canonical_pairs(sample, X.shape[1], k, per_view(self.shrinkage))
        A, x_cross = standardised(pairs.x_weights, views.x)
        B, y_cross = standardised(pairs.y_weights, views.y)
        to_x, to_y = (regress_on(A, x_cross, cross) for cross in (x_cross, views.x_to_y(A)))
        unbias = (1 - 1 / sample.n) ** 0.5
        self._set_views(X, sample.mean, A * unbias, B * unbias, to_x / unbias, to_y / unbias)
        self._store(
            X,
            correlations_=xp.clip(xp.sum(views.x_to_y(A) * B, axis=1), 0.0, 1.0),
            x_weights_=A.T * unbias,
            y_weights_=B.T * unbias,
            x_loadings_=x_cross.T / unbias,
            y_loadings_=y_cross.T / unbias,
            shrinkage_=pairs.shrinkage,
            eigenvalues_=pairs.squares[:k],
            _wilks=(pairs.squares, sample.n, pairs.ranks, any(pairs.shrinkage)),
        )

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """Return the sum of the pairs' correlations on these rows.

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
        U = project(X, self._origin, self._weights)
        V = project(self._check_second_view(y, X), self._y_origin, self._y_weights)
        return summed_correlations(U, V, check_weights(sample_weight, X))

    def _add_to(self, summary: Summary) -> None:
        add_wilks(summary, *self._wilks)

"""Linear discriminant analysis."""

from typing import Any, Self

import numpy as np

from ca_learn._base.classifier import ProbabilisticClassifier
from ca_learn._base.estimator import fitting
from ca_learn._base.linear import LinearTransformer
from ca_learn._base.parameters import (
    ARRAY,
    FLAG,
    NONE,
    component_count,
    require_classes,
    require_rows,
)
from ca_learn._base.report import add_wilks
from ca_learn._base.streaming import MomentEstimator
from ca_learn._base.summary import Summary
from ca_learn._base.targets import check_labels, check_priors, check_weights
from ca_learn._core.backend import Array, eye, namespace
from ca_learn._core.memory import require_square
from ca_learn._core.moments import moments
from ca_learn._core.sample import Sample, describe
from ca_learn._core.whitening import NOISELESS, Shrinkage
from ca_learn._solvers.discriminant import discriminants


class LinearDiscriminantAnalysis(ProbabilisticClassifier, LinearTransformer, MomentEstimator):
    r"""LDA: maximise :math:`a^T S_b a / a^T S_w a`, the variance between classes over that within.

    It classifies by Bayes' rule for Gaussian classes with one covariance, and projects on
    at most ``n_classes - 1`` directions of unit pooled variance. No column's units matter.

    Parameters
    ----------
    n_components : int, default=None
        The columns of :meth:`transform`; None gives all. Prediction always uses all.
    priors : array-like of shape (n_classes,), default=None
        None takes the classes' shares of the rows.
    shrinkage : float, "auto" or None, default=None
        Replace the pooled covariance S by ``(1 - a) * S + a * diag(S)``. "auto" picks a by
        OAS. None is "auto" unless S has three degrees of freedom for each dimension of the
        data. Then it is the textbook model: a = 0, or 1e-8 if the classes differ in a
        direction in which none of them varies.
    store_covariance : bool, default=False
        Keep `covariance_`.

    Attributes
    ----------
    scalings_ : array of shape (n_features, min(n_classes - 1, n_features))
    eigenvalues_, explained_variance_ratio_ : array of shape (n_components,)
        The variance ratios, and their shares of the total.
    coef_ : array of shape (n_classes, n_features), or (1, n_features) for two classes
    intercept_ : array of shape (n_classes,), or (1,)
    means_ : array of shape (n_classes, n_features)
    xbar_ : array of shape (n_features,)
    covariance_ : array of shape (n_features, n_features)
        Pooled, with the divisor n, and shrunk.
    classes_, priors_ : array of shape (n_classes,)
    shrinkage_ : float

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import LinearDiscriminantAnalysis
    >>> X, y = load_iris(return_X_y=True)
    >>> LinearDiscriminantAnalysis().fit(X, y).score(X, y)
    0.98
    """

    _takes = ("sparse", "dask", "device")
    _component_name = "LD"
    _rules = {"priors": ARRAY | NONE, "store_covariance": FLAG}
    _wilks: tuple[Any, ...]

    def __init__(
        self,
        n_components: int | None = None,
        *,
        priors: Array = None,
        shrinkage: Shrinkage = None,
        store_covariance: bool = False,
    ) -> None:
        self.n_components = n_components
        self.priors = priors
        self.shrinkage = shrinkage
        self.store_covariance = store_covariance

    @fitting
    def fit(self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Fit the discriminants.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_form(X, reset=True)
        labels, weights = check_labels(y, X, type(self).__name__), check_weights(sample_weight, X)
        sample = self._measure(X, lambda X: describe(X, weights, labels))
        return self._learn(sample, X)._classes_beside(y)

    @fitting
    def partial_fit(
        self, X: Array, y: Array, classes: Any = None, sample_weight: Array = None
    ) -> Self:
        """Learn from more rows; the result equals one `fit` on all of them.

        New classes may arrive at any time. Until there are enough rows and classes, the
        estimator keeps their moments and stays unfitted.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        classes : array-like, default=None
            If given, a label outside it is an error.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_batch(X)
        labels = check_labels(y, X, type(self).__name__)
        batch = moments(X, check_weights(sample_weight, X, allow_all_zero=True), labels)
        if batch and classes is not None and len(unknown := np.setdiff1d(batch.classes, classes)):
            raise ValueError(f"y has the labels {unknown}, which are not in classes. Add them.")
        return self._learn_more(batch, X)._classes_beside(y)

    def _solve(self, sample: Sample, X: Array) -> None:
        xp, found, d = namespace(sample.mean), sample.moments, X.shape[1]
        c = require_classes(found.classes)
        require_rows(sample.n, c + 1, f"a pooled covariance of {c} classes")
        k = component_count(self.n_components, d, d, c - 1, "min(n_features, n_classes - 1)")
        priors = check_priors(self.priors, found.weights)
        fisher = discriminants(sample, priors, self.shrinkage)
        self._set_projection(X, fisher.centre, fisher.directions[:k, :])
        self.classes_ = found.classes
        self._set_rule(X, fisher.centre, *fisher.rule(priors))
        self._store(
            X,
            scalings_=fisher.directions.T,
            eigenvalues_=fisher.ratios[:k],
            explained_variance_ratio_=fisher.ratios[:k] / (float(xp.sum(fisher.ratios)) or 1.0),
            means_=found.origin + found.offsets,
            xbar_=fisher.centre,
            priors_=priors,
            shrinkage_=fisher.shrinkage,
            _wilks=(
                fisher.ratios / (1 + fisher.ratios),
                sample.n,
                (fisher.rank, c - 1),
                fisher.shrinkage > NOISELESS,
            ),
        )
        if self.store_covariance:
            require_square(d, 3, X, "Leave store_covariance as False.")
            identity = eye(d, priors)
            S = sample.covariance.times(identity)
            self._store(X, covariance_=S * (1 - fisher.shrinkage * (1 - identity)))

    def _add_to(self, summary: Summary) -> None:
        add_wilks(summary, *self._wilks)

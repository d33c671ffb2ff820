"""Kernel discriminant analysis."""

from typing import Any, Self

import numpy as np

from ca_learn._base.classifier import ProbabilisticClassifier
from ca_learn._base.estimator import fitting
from ca_learn._base.kernel_regression import KernelRegressionEstimator
from ca_learn._base.parameters import (
    ARRAY,
    NONE,
    RandomState,
    component_count,
    number,
    one_of,
    require_classes,
)
from ca_learn._base.targets import check_labels, check_priors, check_weights
from ca_learn._core.backend import Array, like, precision
from ca_learn._core.conventions import signs
from ca_learn._solvers.discriminant import Discriminants
from ca_learn._solvers.kernel_regression import Side, pose
from ca_learn._solvers.regression import by_eigenvectors


class KernelLDA(ProbabilisticClassifier, KernelRegressionEstimator):
    r"""Kernel LDA: maximise :math:`a^T S_b a / a^T (S_w + r I) a` in a kernel's feature space.

    It is the reduced-rank regression of the class indicators on the kernel. Scores have
    unit pooled variance, the ridge included.

    Parameters
    ----------
    n_components : int, default=None
        The columns of :meth:`transform`; None gives all. Prediction always uses all.
    alpha : float or "auto", default="auto"
        The ridge r, added to the scatter. "auto" is a tenth of the rows' total variance in
        the feature space, which is free of units.
    priors : array-like of shape (n_classes,), default=None
        For prediction; None takes the classes' shares of the rows.
    kernel : str or callable, default="rbf"
    gamma : float or "median", default="median"
    degree, coef0, kernel_params, n_landmarks, random_state
        As in :class:`KernelPCA`.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : array of shape (n_components,)
        The ratios of between- to within-class variance, and their shares.
    classes_, priors_ : array of shape (n_classes,)
    alpha_, gamma_ : float

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from ca_learn import KernelLDA
    >>> X, ring = make_circles(300, factor=0.5, noise=0.05, random_state=0)
    >>> KernelLDA().fit(X[:200], ring[:200]).score(X[200:], ring[200:])
    1.0
    """

    _component_name = "LD"
    _rules = KernelRegressionEstimator._rules | {
        "alpha": number(0) | one_of("auto"),
        "priors": ARRAY | NONE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: Any = "auto",
        priors: Array = None,
        kernel: Any = "rbf",
        gamma: Any = "median",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.priors = priors
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.random_state = random_state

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
        X = self._check_fit_input(X)
        labels, weights = check_labels(y, X, type(self).__name__), check_weights(sample_weight, X)
        self.classes_ = np.unique(labels if weights is None else labels[weights > 0])
        c = require_classes(self.classes_)
        k = component_count(self.n_components, c, c - 1, c - 1, "n_classes - 1")
        G = (labels[:, None] == self.classes_).astype(float)

        def ridge_for(variance: float, n: float) -> float:
            return (variance / 10 if self.alpha == "auto" else self.alpha) / n

        problem = pose(self._input_side(X, weights), Side(G), weights, ridge_for)
        shares = problem.target_mean
        found = by_eigenvectors(problem.regress, np.diag(shares**-0.5), c - 1)
        # Of each direction's unit total variance, the eigenvalue lies between the classes.
        within = np.maximum(1 - found.eigenvalues, 1e-12)
        class_scores = found.loadings.T / shares[:, None] * within**-0.5
        flips = signs(class_scores.T, precision(X))
        self._set_map(problem.x_map(found.coefficients), flips * within**-0.5)
        self._n_features_out, priors = k, check_priors(self.priors, shares)
        ratios = found.eigenvalues / within
        self._rule = Discriminants(None, ratios, np.eye(c - 1), class_scores * flips).rule(priors)
        self._store(
            X,
            eigenvalues_=ratios[:k],
            explained_variance_ratio_=ratios[:k] / (ratios.sum() or 1.0),
            priors_=priors,
            alpha_=problem.ridge * problem.n,
        )
        return self

    def transform(self, X: Array) -> Array:
        """Project each row on the discriminants.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        return self._scores(self._check_new(X, "transform"))[:, : self._n_features_out]

    def _decide(self, X: Array) -> Array:
        X = self._check_values(X, fitting=False)[0]
        return like(self._scores(X) @ self._rule[0].T + self._rule[1], X)

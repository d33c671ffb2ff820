"""Kernel canonical correlation analysis."""

from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.kernel import choose_kernel, scores_by_map
from ca_learn._base.kernel_regression import KernelRegressionEstimator
from ca_learn._base.parameters import (
    RandomState,
    component_count,
    for_each_view,
    number,
    one_of,
    per_view,
)
from ca_learn._base.scoring import summed_correlations
from ca_learn._base.targets import check_weights
from ca_learn._base.two_views import SecondViewMixin
from ca_learn._core.backend import Array, double, reciprocal
from ca_learn._core.kernels import Kernel
from ca_learn._core.sample import describe
from ca_learn._core.whitening import ridge_whitener
from ca_learn._solvers.kernel_regression import pose
from ca_learn._solvers.regression import by_eigenvectors


class KernelCCA(SecondViewMixin, KernelRegressionEstimator):
    r"""Kernel CCA: maximise :math:`\alpha^T K_x K_y \beta` with
    :math:`\alpha^T (K_x^2 + r_x K_x) \alpha = \beta^T (K_y^2 + r_y K_y) \beta = 1`.

    It finds functions of the two views that correlate. Without ridges, any two views would
    correlate perfectly. The second view is passed as `y`.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    alpha : float, "auto", or a pair of these, default="auto"
        The ridges, added to each view's scatter. "auto" is a tenth of that scatter's trace,
        which is free of units.
    kernel : str or callable, default="rbf"
        For both views. With "precomputed", y takes the linear kernel.
    gamma : float or "median", default="median"
        "median" is taken on each view's own rows.
    degree, coef0, kernel_params, n_landmarks, random_state
        As in :class:`KernelPCA`.

    Attributes
    ----------
    correlations_ : array of shape (n_components,)
        Pearson's, of the training variates, which have unit variance.
    eigenvalues_ : array of shape (n_components,)
        The squares of the objective, by which the pairs are ordered.
    alpha_ : tuple of two floats
    gamma_ : float

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import KernelCCA
    >>> x = np.random.default_rng(0).normal(size=(400, 1))
    >>> KernelCCA(1).fit(x[:300], x[:300] ** 2).score(x[300:], x[300:] ** 2) > 0.95
    True
    """

    _component_name = "CV"
    _rules = KernelRegressionEstimator._rules | {"alpha": for_each_view(number(0) | one_of("auto"))}
    _y_kernel: tuple[Any, ...]

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: Any = "auto",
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
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    def _ridge(self, view: int, variance: float, n: float) -> float:
        alpha = per_view(self.alpha)[view]
        return variance / 10 if alpha == "auto" else alpha / n

    @fitting
    def fit(self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Find the pairs of functions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        Y, weights = self._check_second_view(y, X, reset=True), check_weights(sample_weight, X)
        x = self._input_side(X, weights)
        name = "linear" if self.kernel == "precomputed" else self.kernel
        y_kernel = choose_kernel(
            Y, weights, name, self.gamma, self.degree, self.coef0, self.kernel_params
        )
        k = component_count(self.n_components, 2, len(X), len(X), "n_samples")
        problem = pose(
            x, self._side(Y, weights, y_kernel), weights, lambda *size: self._ridge(0, *size)
        )
        y_ridge = self._ridge(1, float(problem.target.diagonal().sum()), problem.n)
        found = by_eigenvectors(problem.regress, ridge_whitener(problem.target, y_ridge), k)

        self._set_map(problem.x_map(found.coefficients))
        y_points, y_baseline, y_coefficients = problem.y_map(found.target_weights)
        U, flips = self._training_scores(X, weights)
        V = scores_by_map(y_kernel, double(Y), y_points, y_baseline, y_coefficients)
        C = describe(U, weights, second_view=V).covariance.times(np.eye(2 * k)) * (
            problem.n / (problem.n - 1)
        )
        x_gains, y_gains = reciprocal(np.sqrt(np.diag(C))).reshape(2, k) * flips
        self._set_map(self._map, x_gains)
        self._y_kernel = tuple(y_kernel)
        self._y_map = (y_points, y_baseline, y_coefficients * y_gains[:, None])
        self._store(
            X,
            correlations_=np.minimum(np.diag(C, k) * x_gains * y_gains, 1),
            eigenvalues_=found.eigenvalues,
            alpha_=(problem.ridge * problem.n, y_ridge * problem.n),
        )
        return self

    def transform_y(self, y: Array) -> Array:
        """Return the variates of the second view.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_targets) or (n_samples,)

        Returns
        -------
        variates : array of shape (n_samples, n_components)
        """
        self._require_fitted()
        return scores_by_map(Kernel(*self._y_kernel), self._check_second_view(y), *self._y_map)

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
        V = self.transform_y(self._check_second_view(y, X))
        return summed_correlations(self._scores(X), V, check_weights(sample_weight, X))

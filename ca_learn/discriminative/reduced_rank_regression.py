"""Least-squares weighted kernel reduced-rank regression."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from ca_learn._base.estimator import fitting
from ca_learn._base.kernel import ROW_KERNEL, choose_kernel
from ca_learn._base.kernel_regression import KernelRegressionEstimator
from ca_learn._base.linear import reconstruct
from ca_learn._base.parameters import ARRAY, RandomState, component_count, generator, number, one_of
from ca_learn._base.scoring import r_squared
from ca_learn._base.targets import check_weights
from ca_learn._base.two_views import SecondViewMixin
from ca_learn._base.validation import finite_matrix, require_shape
from ca_learn._core.backend import Array, double
from ca_learn._core.whitening import ridge_whitener
from ca_learn._solvers import regression
from ca_learn._solvers.kernel_regression import Problem, pose


def _predicts(estimator: ReducedRankRegression) -> bool:
    return estimator.target_kernel == "linear"


class ReducedRankRegression(SecondViewMixin, KernelRegressionEstimator):
    r"""Reduced-rank regression: minimise :math:`\|W_c (T - U A B^T) W_r\|^2 + r \|A B^T W_r\|^2`.

    :math:`U` is X and :math:`T` is y, each centred and optionally passed through a kernel;
    :math:`W_c^2` holds the sample weights. PCA, LDA, CCA, OCA and their kernel forms are
    settings of this one problem: see :doc:`/unified`. With ``y=None``, X is regressed on
    itself.

    Parameters
    ----------
    n_components : int, default=None
        The rank. None means two, or as many as the data allow.
    alpha : float, default=0.0
        The ridge r. A kernel needs one above zero, or it fits any target exactly.
    kernel, target_kernel : str or callable, default="linear"
        As in :class:`KernelPCA`. Only `kernel` can be "precomputed".
    target_weight : "whiten" or array-like of shape (n_targets, m), default=None
        :math:`W_r`: the identity, :math:`(T^T T + r_y I)^{-1/2}`, or the matrix given.
    target_alpha : float, default=0.0
        The ridge :math:`r_y` of "whiten".
    gamma : float or "median", default="median"
        For both kernels; "median" is taken on each side's own rows.
    degree, coef0, kernel_params, n_landmarks
        As in :class:`KernelPCA`.
    solver : {"auto", "eigen", "als"}, default="auto"
        Eigenvectors, which "auto" takes, or alternating least squares.
    tol : float, default=1e-8
        The relative residual at which "als" stops.
    max_iter : int, default=10000
    random_state : int, RandomState or Generator, default=None
        For the landmarks and the start of "als".
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features) or (n_components, n_points)
        :math:`A^T`, with :math:`A^T (U^T W_c^2 U + r I) A = I`; with a kernel, the weights
        on its values.
    y_loadings_ : array of shape (n_targets, n_components)
        :math:`B`.
    eigenvalues_ : array of shape (n_components,)
        What each component takes off the objective.
    coef_, intercept_ : array
        With linear kernels, ``X @ coef_.T + intercept_`` is :meth:`predict`.
    n_iter_ : int
    loss_curve_ : list of float
        The objective.

    Examples
    --------
    Whitening the targets gives the squared canonical correlations.

    >>> from sklearn.datasets import load_linnerud
    >>> from ca_learn import ReducedRankRegression
    >>> X, Y = load_linnerud(return_X_y=True)
    >>> model = ReducedRankRegression(target_weight="whiten").fit(X, Y)
    >>> (model.eigenvalues_**0.5).round(3)
    array([0.796, 0.201])
    """

    _rules = KernelRegressionEstimator._rules | {
        "alpha": number(0),
        "target_alpha": number(0),
        "target_kernel": ROW_KERNEL,
        "target_weight": one_of(None, "whiten") | ARRAY,
        "solver": one_of("auto", "eigen", "als"),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 0.0,
        kernel: Any = "linear",
        target_kernel: Any = "linear",
        target_weight: Any = None,
        target_alpha: float = 0.0,
        gamma: Any = "median",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        solver: str = "auto",
        tol: float = 1e-8,
        max_iter: int = 10000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.kernel = kernel
        self.target_kernel = target_kernel
        self.target_weight = target_weight
        self.target_alpha = target_alpha
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    @fitting
    def fit(self, X: Array, y: Array = None, sample_weight: Array = None) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,), default=None
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        Y = self._check_second_view(X if y is None else y, X, reset=True)
        weights = check_weights(sample_weight, X)
        x = self._input_side(X, weights)
        options = self.gamma, self.degree, self.coef0, self.kernel_params
        target = self._side(Y, weights, choose_kernel(Y, weights, self.target_kernel, *options))
        problem = pose(x, target, weights, lambda variance, n: self.alpha / n)
        widths = [side.rows.shape[1] for side in (x, target) if side.kernel is None]
        k = component_count(
            self.n_components,
            2,
            min(widths, default=len(X)),
            problem.n,
            "min(n_samples, n_features, n_targets)",
        )
        Wr = self._target_rows(problem)
        total = float(np.sum(problem.target.times(Wr) * Wr))

        def publish(
            model: ReducedRankRegression, solved: Callable[[], regression.Solution]
        ) -> None:
            model._publish(X, weights, problem, solved())

        if self.solver == "als":
            start = generator(self.random_state).standard_normal((k, len(Wr)))
            steps = regression.by_alternation(problem.regress, Wr, start, total, self.tol)
            self._iterate([(step._replace(loss=step.loss * problem.n) for step in steps)], publish)
        else:
            found = regression.by_eigenvectors(problem.regress, Wr, k)
            self._solved_directly(problem.n * (total - found.eigenvalues.sum()))
            self._publish(X, weights, problem, found)
        return self

    def _target_rows(self, problem: Problem) -> Array:
        """Wr transposed; the identity is needed only within the span of the targets."""
        if self.target_weight is None:
            Wr = problem.target.spectrum()[1]
        elif isinstance(self.target_weight, str):
            Wr = ridge_whitener(problem.target, self.target_alpha / problem.n) / problem.n**0.5
        elif not _predicts(self):
            raise ValueError("A target_weight matrix needs target_kernel='linear'. Use 'whiten'.")
        else:
            Wr = double(finite_matrix(self.target_weight, "target_weight"))
            Wr = require_shape(Wr, (self._y_width, Wr.shape[1]), "target_weight").T
        return Wr if len(Wr) else np.zeros((1, Wr.shape[1]))

    def _publish(
        self, X: Array, weights: Array, problem: Problem, found: regression.Solution
    ) -> None:
        self._set_map(problem.x_map(found.coefficients), problem.n**-0.5)
        flips = self._training_scores(X, weights)[1]
        self._set_map(self._map, flips)
        B, self._y_origin = found.loadings.T * flips * problem.n**0.5, problem.target_mean
        self._store(
            X, components_=self._map[2], y_loadings_=B, eigenvalues_=problem.n * found.eigenvalues
        )
        self._y_patterns = B.T
        if self.kernel == "linear" and _predicts(self):
            self._store(X, intercept_=self._y_origin - B @ (self._map[2] @ self._map[1]))

    @property
    def coef_(self) -> Array:
        """(n_targets, n_features), with linear kernels."""
        return (self._y_patterns.T @ self._map[2]).astype(self.intercept_.dtype)

    @available_if(_predicts)
    def predict(self, X: Array) -> Array:
        """Predict y, or rebuild X if there was none.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : array of shape (n_samples, n_targets) or (n_samples,)
        """
        return self._shaped_as_y(self._predicted(self._check_new(X, "predict")))

    def _predicted(self, X: Array) -> Array:
        return reconstruct(self._scores(X), self._y_patterns, self._y_origin)

    @available_if(_predicts)
    def inverse_transform(self, X: Array) -> Array:
        """Return the targets that these scores predict: the rows of X, if `y` was None.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        targets : array of shape (n_samples, n_targets)
        """
        return reconstruct(self._check_scores(X), self._y_patterns, self._y_origin)

    @available_if(_predicts)
    def score(self, X: Array, y: Array = None, sample_weight: Array = None) -> float:
        """Return R^2, averaged over the targets.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,), default=None
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        X = self._check_new(X, "score")
        Y = self._check_second_view(X if y is None else y, X)
        return r_squared(Y, self._predicted(X), check_weights(sample_weight, X))

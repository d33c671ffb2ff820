"""Kernel principal component analysis."""

from typing import Any, Self

from sklearn.exceptions import NotFittedError

from ca_learn._base.estimator import fitting
from ca_learn._base.kernel import (
    KernelEstimator,
    centrable,
    landmarks_of,
    scores_by_map,
    similarity_to,
)
from ca_learn._base.linear import Transformer, reconstruct
from ca_learn._base.parameters import FLAG, RandomState, component_count, number, require_rows
from ca_learn._base.targets import check_weights
from ca_learn._core.backend import (
    Array,
    copy,
    dense,
    double,
    eye,
    is_dask,
    like,
    namespace,
    pad_rows,
    positive_solver,
    reciprocal,
    scale_rows,
)
from ca_learn._core.kernels import Kernel, kernel_matrix
from ca_learn._core.memory import require_square
from ca_learn._solvers import kernel_axes
from ca_learn._solvers.kernel_axes import KernelAxes


class KernelPCA(KernelEstimator, Transformer):
    r"""Kernel PCA: maximise variance in a kernel's feature space, by solving
    :math:`H K H v = \lambda v`.

    :math:`H` centres, and the training scores are :math:`\sqrt{\lambda} v`. An indefinite
    kernel keeps its positive part. The exact fit holds half of the n x n matrix; a linear
    kernel is solved as PCA and holds none.

    Parameters
    ----------
    n_components : int, default=None
        None keeps every component with a positive eigenvalue.
    kernel : str or callable, default="linear"
        "linear", "poly", "rbf", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2",
        "precomputed", or a function of two rows.
    gamma : float or "median", default=None
        None is ``1 / n_features``. "median" is one over the median squared distance, which
        makes the RBF kernel free of units.
    degree : float, default=3
    coef0 : float, default=1
    kernel_params : dict, default=None
        Keywords for a callable kernel.
    n_landmarks : int, default=None
        Work in the span of at most this many rows (Nystrom), in memory linear in n.
    fit_inverse_transform : bool, default=False
        Learn :meth:`inverse_transform` by kernel ridge regression from the scores.
    alpha : float, default=1.0
        The ridge of that regression.
    remove_zero_eig : bool, default=False
        Drop null components even if `n_components` asks for them.
    random_state : int, RandomState or Generator, default=None
        Draws the landmarks.

    Attributes
    ----------
    eigenvalues_, explained_variance_ratio_ : array of shape (n_components,)
    eigenvectors_ : array of shape (n_samples, n_components)
        Absent with landmarks and for Dask input.
    X_fit_ : array
        The rows that new ones are compared with; None if none are needed.
    dual_coef_, X_transformed_fit_ : array
        With `fit_inverse_transform`.
    gamma_ : float
    n_components_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from ca_learn import KernelPCA
    >>> X, ring = make_circles(200, factor=0.3, noise=0.03, random_state=0)
    >>> side = KernelPCA(1, kernel="rbf", gamma=4).fit_transform(X)[:, 0] > 0
    >>> bool((side == ring).all() or (side != ring).all())
    True
    """

    _takes = ("sparse", "dask", "device")
    _component_name = "PC"
    _rules = KernelEstimator._rules | {
        "fit_inverse_transform": FLAG,
        "remove_zero_eig": FLAG,
        "alpha": number(0),
    }
    X_fit_: Array
    eigenvalues_: Array
    eigenvectors_: Array
    dual_coef_: Array
    X_transformed_fit_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        kernel: Any = "linear",
        gamma: Any = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        fit_inverse_transform: bool = False,
        alpha: float = 1.0,
        remove_zero_eig: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.fit_inverse_transform = fit_inverse_transform
        self.alpha = alpha
        self.remove_zero_eig = remove_zero_eig
        self.random_state = random_state

    @fitting
    def fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        weights = check_weights(sample_weight, X)
        n = 2**62 if is_dask(X) else X.shape[0]
        require_rows(n, 2, "a variance")
        k = component_count(
            self.n_components, n, self.n_landmarks or n, n, "min(n_samples, n_landmarks)"
        )
        if self.kernel != "linear" and self.n_landmarks is None and not is_dask(X):
            kernel_axes.require_kernel_matrix(X, k)
        kernel = self._choose_kernel(X, weights)
        if kernel.name == "linear":
            self.X_fit_, found = None, kernel_axes.linear_axes(X, weights, k)
        elif self.n_landmarks is None:
            kernel = centrable(kernel, X)
            self.X_fit_ = None if kernel.name == "precomputed" else copy(X)
            found = kernel_axes.exact_axes(kernel_matrix(kernel, X), weights, k)
        else:
            self.X_fit_ = landmarks_of(X, weights, self.n_landmarks, self.random_state)
            similarity = similarity_to(kernel, self.X_fit_, X)
            found = kernel_axes.landmark_axes(similarity, self.X_fit_, X, weights, k)
        self._kernel = tuple(kernel)
        self._publish(X, found)
        if self.fit_inverse_transform:
            self._fit_inverse(X, weights, kernel._replace(less_one=False))
        return self

    def _publish(self, X: Array, found: KernelAxes) -> None:
        k = found.eigenvalues.shape[0]
        k = max(k, 1) if self.remove_zero_eig or self.n_components is None else self.n_components
        values = pad_rows(found.eigenvalues, k)
        self._map = found.baseline, pad_rows(found.coefficients, k)
        self._store(
            X,
            eigenvalues_=values,
            explained_variance_ratio_=values / found.total,
            n_components_=k,
            _n_features_out=k,
        )
        if found.scores is not None:
            self._store(
                X, eigenvectors_=scale_rows(pad_rows(found.scores, k), reciprocal(values) ** 0.5).T
            )

    def _fit_inverse(self, X: Array, weights: Array, kernel: Kernel) -> None:
        if kernel.name == "precomputed":
            raise ValueError(
                "Cannot fit_inverse_transform with a precomputed kernel. Give the rows."
            )
        if self.n_landmarks is not None or is_dask(X):
            X, weights = landmarks_of(X, weights, self.n_landmarks or 1000, self.random_state), None
        require_square(X.shape[0], 3, X, "Set n_landmarks.")
        scores, rows = double(self._scores(X)), double(dense(X))
        xp, K = namespace(rows), kernel.against(scores)(scores)
        weights = 1 + 0 * rows[:, 0] if weights is None else weights
        # About the mean, so that the ridge shrinks toward the data and not the origin.
        self._inverse_mean = weights @ rows / xp.sum(weights)
        roots = xp.sqrt(weights)  # on both sides, to keep the system symmetric
        K *= roots
        K *= roots[:, None]
        K += self.alpha * eye(K.shape[0], K)
        solution = positive_solver(K)(scale_rows(rows - self._inverse_mean, roots))
        self.dual_coef_ = scale_rows(solution, roots)
        self.X_transformed_fit_ = scores

    def _scores(self, X: Array) -> Array:
        return scores_by_map(Kernel(*self._kernel), X, self.X_fit_, *self._map)

    def transform(self, X: Array) -> Array:
        """Project each row on the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With a precomputed kernel, its values against the training rows.

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        return self._scores(self._check_new(X, "transform"))

    def fit_transform(self, X: Array, y: Any = None, sample_weight: Array = None) -> Array:
        """Fit, and return the training rows' scores without a second kernel matrix."""
        if not hasattr(self.fit(X, y, sample_weight), "eigenvectors_"):
            return self.transform(X)
        return self.eigenvectors_ * self.eigenvalues_**0.5

    def inverse_transform(self, X: Array) -> Array:
        """Estimate the rows that would have these scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        rows : array of shape (n_samples, n_features)
        """
        scores, kernel = self._check_scores(X), Kernel(*self._kernel)._replace(less_one=False)
        if hasattr(self, "dual_coef_"):
            similarity = similarity_to(kernel, self.X_transformed_fit_, scores)
            rows = kernel_axes.kernel_scores(
                similarity, scores, 0 * self.dual_coef_[:, 0], self.dual_coef_.T
            )
            return rows + like(self._inverse_mean, scores)
        if kernel.name == "linear":
            return reconstruct(scores, self._map[1], self._map[0])
        raise NotFittedError(
            "The fit_inverse_transform parameter was not set to True, so there is no inverse. "
            "Set it and fit again."
        )

"""Kernel k-means."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from ca_learn._base.estimator import fitting
from ca_learn._base.kernel import (
    KernelEstimator,
    centrable,
    landmarks_of,
    scores_by_map,
    similarity_to,
)
from ca_learn._base.parameters import (
    ARRAY,
    RandomState,
    generator,
    integer,
    one_of,
    require_clusters,
)
from ca_learn._base.targets import check_weights
from ca_learn._base.validation import finite_matrix, require_shape
from ca_learn._core.backend import Array, double, squared_norms
from ca_learn._core.iteration import Steps
from ca_learn._core.kernels import Kernel, kernel_matrix
from ca_learn._solvers import kernel_axes, seeding
from ca_learn._solvers.kernel_kmeans import Centres, kernel_lloyd
from ca_learn._solvers.kmeans import Points
from ca_learn._solvers.nearest import labels_of
from ca_learn._solvers.reassignment import k_means


class KernelKMeans(ClusterMixin, KernelEstimator):
    r"""Kernel k-means: minimise :math:`\sum_i w_i \|\phi(x_i) - c_{label(i)}\|^2` in a kernel's
    feature space.

    The start is seeded among the leading kernel principal components, which are this
    problem's relaxation. With landmarks it is k-means within their span.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"} or array-like, default="k-means++"
        Or `n_clusters` rows, like those of X, whose images are the first centres.
    n_init : int, default=1
    kernel : str or callable, default="rbf"
    gamma : float or "median", default="median"
    degree, coef0, kernel_params, n_landmarks
        As in :class:`KernelPCA`.
    tol : float, default=1e-6
        Stop when an iteration lowers the inertia by less than this share.
    max_iter : int, default=1000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        Always ``predict(X)``.
    cluster_sizes_ : array of shape (n_clusters,)
    inertia_, gamma_ : float
    n_iter_ : int
    loss_curve_ : list of float

    Examples
    --------
    >>> from ca_learn import KernelKMeans
    >>> labels = KernelKMeans(2, random_state=0).fit_predict([[0], [1], [10], [11]])
    >>> bool(labels[0] == labels[1] != labels[2] == labels[3])
    True
    """

    _rules = KernelEstimator._rules | {
        "init": one_of("k-means++", "random") | ARRAY,
        "n_init": integer(1),
    }

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int = 1,
        kernel: Any = "rbf",
        gamma: Any = "median",
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_landmarks: int | None = None,
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_landmarks = n_landmarks
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = double(self._check_fit_input(X))
        weights, given = check_weights(sample_weight, X), None
        require_clusters(len(X), self.n_clusters)
        if not isinstance(self.init, str):
            given = require_shape(
                double(finite_matrix(self.init, "init")), (self.n_clusters, X.shape[1]), "init"
            )
        kernel = self._choose_kernel(X, weights)
        if kernel.name == "linear" or self.n_landmarks is not None:
            self._fit_coordinates(X, weights, kernel, given)
        else:
            self._fit_matrix(X, weights, centrable(kernel, X), given)
        self.labels_, self.inertia_ = self._label(X), self.loss_curve_[-1]
        self.cluster_sizes_ = np.bincount(self.labels_, weights, self.n_clusters).astype(float)
        return self

    def _starts(self, points: Points) -> Iterator[Array]:
        rng = generator(self.random_state)
        start = seeding.random_start if self.init == "random" else seeding.careful_start
        return (start(points, self.n_clusters, rng) for _ in range(self.n_init))

    def _fit_coordinates(self, X: Array, weights: Array, kernel: Kernel, given: Array) -> None:
        """Where the feature space has explicit coordinates, this is plain k-means."""
        if kernel.name == "linear" or self.n_landmarks is None:
            landmarks, found = None, kernel_axes.linear_axes(X, weights, min(X.shape))
        else:
            landmarks = landmarks_of(X, weights, self.n_landmarks, self.random_state)
            found = kernel_axes.landmark_axes(
                similarity_to(kernel, landmarks, X), landmarks, X, weights, len(landmarks)
            )
        axes = found.coefficients if len(found.coefficients) else 0 * found.baseline[None]
        points = Points(scores_by_map(kernel, X, landmarks, found.baseline, axes), weights)
        starts = (
            self._starts(points)
            if given is None
            else [scores_by_map(kernel, given, landmarks, found.baseline, axes)]
        )

        def publish(model: KernelKMeans, centres: Array) -> None:
            model._kernel, model._map = tuple(kernel), (landmarks, found.baseline, centres @ axes)
            model._norms = squared_norms(centres)

        self._iterate((k_means(points, start, self.tol) for start in starts), publish)

    def _fit_matrix(self, X: Array, weights: Array, kernel: Kernel, given: Array) -> None:
        k = self.n_clusters
        kernel_axes.require_kernel_matrix(X, k)
        K, rows = kernel_matrix(kernel, X), None if kernel.name == "precomputed" else X.copy()

        def from_labels(labels: Array) -> Steps:
            return kernel_lloyd(
                K, np.ones(len(X)) if weights is None else weights, labels, k, self.tol
            )

        def publish(model: KernelKMeans, centres: Centres) -> None:
            model._kernel = tuple(kernel)
            model._map = (rows, np.zeros(len(X)), centres.coefficients)
            model._norms = centres.norms

        if given is None:
            scores = kernel_axes.exact_axes(K, weights, k, rough=True).scores
            points = Points(
                np.ascontiguousarray(scores.T) if len(scores) else np.zeros((len(X), 1)), weights
            )
            labellings = (labels_of(points, start) for start in self._starts(points))
        elif rows is None:
            raise ValueError("With kernel='precomputed', init cannot be rows. Use 'k-means++'.")
        else:
            similarity = kernel.against(given)
            labellings = iter([Centres(None, np.diag(similarity(given))).nearest(similarity(X))])  # type: ignore[assignment]
        self._iterate(map(from_labels, labellings), publish)

    def _label(self, X: Array) -> np.ndarray:
        products = scores_by_map(Kernel(*self._kernel), double(X), *self._map)
        return Centres(None, self._norms).nearest(products).astype(np.int32)

    def predict(self, X: Array) -> np.ndarray:
        """Return the nearest centre of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self._label(self._check_new(X, "predict"))

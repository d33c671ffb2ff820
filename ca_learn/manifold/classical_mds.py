"""Classical multidimensional scaling."""

from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if

from ca_learn._base.distances import DistanceEstimator
from ca_learn._base.estimator import fitting
from ca_learn._base.linear import reconstruct
from ca_learn._base.parameters import RandomState, component_count, generator, one_of
from ca_learn._core.backend import Array, beside, double, eye, like, namespace, pad_rows, rows_of
from ca_learn._core.blocks import map_rows
from ca_learn._core.kernels import SymmetricTiles
from ca_learn._core.memory import require_square
from ca_learn._core.projection import project
from ca_learn._solvers import kernel_axes
from ca_learn._solvers.additive_constant import additive_constant
from ca_learn._solvers.kernel_axes import KernelAxes


class ClassicalMDS(DistanceEstimator):
    r"""Classical MDS: minimise :math:`\|B - Z Z^T\|^2`, where :math:`B = -H E^{\circ 2} H / 2` for
    distances :math:`E`.

    The coordinates are the leading eigenvectors of :math:`B` times the roots of their
    eigenvalues; an axis with no positive eigenvalue is zero. Euclidean distances are never
    formed, since they give the PCA scores. The fitted model keeps no n x n matrix.

    Parameters
    ----------
    n_components : int, default=2
    metric : str or callable, default="euclidean"
        A name that :func:`scipy.spatial.distance.cdist` knows, "manhattan", "haversine", a
        function of two rows, or "precomputed".
    metric_params : dict, default=None
    correction : {"cailliez", "lingoes"}, default=None
        Add the least constant to the distances, or to their squares, that makes them
        Euclidean.
    n_landmarks : int, default=None
        Scale only this many rows and place the others by them, in memory linear in n.
    random_state : int, RandomState or Generator, default=None
        Draws the landmarks.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    eigenvalues_, explained_variance_ratio_ : array of shape (n_components,)
        The ratio is to the trace of :math:`B`, or to these eigenvalues' sum if larger.
    additive_constant_ : float
        Added to the distances (Cailliez), or twice to their squares (Lingoes).

    Examples
    --------
    >>> from ca_learn import ClassicalMDS
    >>> distances = [[0, 1, 5], [1, 0, 4], [5, 4, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(distances).round(6)
    array([[-2.],
           [-1.],
           [ 3.]])
    """

    _takes = ("device",)
    _component_name = "Axis"
    _rules = DistanceEstimator._rules | {"correction": one_of(None, "cailliez", "lingoes")}

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        correction: str | None = None,
        n_landmarks: int | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.metric_params = metric_params
        self.correction = correction
        self.n_landmarks = n_landmarks
        self.random_state = random_state

    @property
    def _is_euclidean(self) -> bool:
        return self.metric in ("euclidean", "l2") and not self.metric_params

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Find the coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        self._check_distances(X)
        n, self.additive_constant_, self._landmarks = X.shape[0], 0.0, None
        k = component_count(
            self.n_components, 2, self.n_landmarks or n, n, "min(n_samples, n_landmarks)"
        )
        if self._is_euclidean:
            found = kernel_axes.linear_axes(X, None, k)
        else:
            if self.n_landmarks is not None and self.n_landmarks < n:
                self._landmarks = beside(
                    np.sort(
                        generator(self.random_state).choice(n, self.n_landmarks, replace=False)
                    ),
                    X,
                )
            found = self._scale(X, k)
        self._map = found.baseline, pad_rows(found.coefficients, k)
        self._known = pad_rows(found.scores, k).T
        values = pad_rows(found.eigenvalues, k)
        embedding = self._known if self._landmarks is None else self._place(X)
        self._store(
            X,
            embedding_=embedding,
            eigenvalues_=values * (n / self._known.shape[0]),
            explained_variance_ratio_=values / found.total,
            _n_features_out=k,
        )
        return self

    def _to_landmarks(self, block: Array) -> Array:
        if self.metric == "precomputed" and self._landmarks is not None:
            block = namespace(block).take(block, self._landmarks, axis=1)
        return self._distances(block, self._points)

    def _scale(self, X: Array, k: int) -> KernelAxes:
        points = X if self._landmarks is None else rows_of(X, self._landmarks)
        kernel_axes.require_kernel_matrix(points, k)
        self._keep_points(X, points)
        if self.correction is not None:
            require_square(points.shape[0], 6, X, "Set n_landmarks.")
            distances = double(self._to_landmarks(points))
            self.additive_constant_ = additive_constant(distances, self.correction)
            K = SymmetricTiles.of_matrix(
                self._inner(distances, 1 - eye(distances.shape[0], distances))
            )
        elif self.metric == "precomputed":
            K = SymmetricTiles.of_matrix(
                X if self._landmarks is None else self._to_landmarks(points), self._inner
            )
        else:
            K = SymmetricTiles.of_function(
                lambda B: lambda A: self._inner(self._distances(A, B)), points
            )
        self._zero = 1e-12 * K.largest**0.5
        return kernel_axes.exact_axes(K, None, k)

    def _inner(self, distances: Array, apart: Array = 1.0) -> Array:
        """Minus half the corrected squares; `apart` is zero from a row to itself."""
        if self.correction == "cailliez":
            distances = distances + self.additive_constant_ * apart
        inner = distances * distances
        inner *= -0.5
        return inner - self.additive_constant_ * apart if self.correction == "lingoes" else inner

    def _place(self, X: Array) -> Array:
        """Gower's formula; a row at distance zero from a scaled one takes its place."""
        xp, (baseline, coefficients) = namespace(X), self._map

        def of_block(block: Array) -> Array:
            distances = double(self._to_landmarks(block))
            placed = (self._inner(distances) - baseline) @ coefficients.T
            known = rows_of(self._known, xp.argmin(distances, axis=1))
            return like(
                xp.where(xp.min(distances, axis=1, keepdims=True) <= self._zero, known, placed),
                block,
            )

        return map_rows(of_block, X, width=baseline.shape[0])

    def transform(self, X: Array) -> Array:
        """Place new rows among the training rows.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With ``metric="precomputed"``, the distances to the training rows.

        Returns
        -------
        coordinates : array of shape (n_samples, n_components)
        """
        X = self._check_new(X, "transform")
        return project(X, self._map[0], self._map[1].T) if self._is_euclidean else self._place(X)

    @available_if(lambda self: self._is_euclidean)
    def inverse_transform(self, X: Array) -> Array:
        """Rebuild rows from their coordinates; for the Euclidean metric only.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        rows : array of shape (n_samples, n_features)
        """
        return reconstruct(self._check_scores(X), self._map[1], self._map[0])

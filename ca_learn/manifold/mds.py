"""Multidimensional scaling by stress."""

from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from scipy.sparse import csgraph
from scipy.spatial.distance import pdist, squareform

from ca_learn._base.distances import DistanceEstimator
from ca_learn._base.estimator import fitting
from ca_learn._base.inputs import Kind
from ca_learn._base.parameters import (
    FLAG,
    RandomState,
    component_count,
    generator,
    integer,
    number,
    one_of,
)
from ca_learn._base.validation import (
    finite_matrix,
    require_non_negative,
    require_shape,
    sum_of_squares,
)
from ca_learn._core.backend import Array, double, like, pad_rows
from ca_learn._core.blocks import map_rows
from ca_learn._core.kernels import SymmetricTiles
from ca_learn._core.memory import require_square
from ca_learn._solvers import kernel_axes, smacof


class MDS(DistanceEstimator):
    r"""Stress MDS: minimise :math:`\sum_{i<j} w_{ij} (e_{ij} - \|z_i - z_j\|)^2` for
    dissimilarities :math:`e`.

    Non-metric scaling replaces :math:`e` by its best increasing function. The result is a
    local optimum, turned to its principal axes. With ``metric="precomputed"``, NaN marks a
    missing dissimilarity.

    Parameters
    ----------
    n_components : int, default=2
    metric_mds : bool, default=True
        False keeps only the order of the dissimilarities.
    metric, metric_params
        As in :class:`ClassicalMDS`.
    init : {"classical_mds", "random"}, default="classical_mds"
    n_init : int, default=1
        The number of starts; all but the first are random.
    normalized_stress : bool or "auto", default="auto"
        Report Kruskal's Stress-1 instead of the raw stress; "auto" does so if non-metric.
    eps : float, default=1e-6
        Stop when the stress falls by less than this share of the summed squared
        dissimilarities.
    max_iter : int, default=3000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    stress_ : float
    dissimilarity_matrix_ : array of shape (n_samples, n_samples)
    n_iter_ : int
    loss_curve_ : list of float
        The raw stress.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import MDS
    >>> distances = [[0, 1, np.nan], [1, 0, 4], [np.nan, 4, 0]]
    >>> MDS(1, metric="precomputed").fit_transform(distances).round(6)
    array([[-2.],
           [-1.],
           [ 3.]])
    """

    _component_name = "Axis"
    _rules = DistanceEstimator._rules | {
        "metric_mds": FLAG,
        "init": one_of("classical_mds", "random"),
        "n_init": integer(1),
        "normalized_stress": FLAG | one_of("auto"),
        "eps": number(0),
    }

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric_mds: bool = True,
        metric: Any = "euclidean",
        metric_params: dict[str, Any] | None = None,
        init: str = "classical_mds",
        n_init: int = 1,
        normalized_stress: Any = "auto",
        eps: float = 1e-6,
        max_iter: int = 3000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.metric_mds = metric_mds
        self.metric = metric
        self.metric_params = metric_params
        self.init = init
        self.n_init = n_init
        self.normalized_stress = normalized_stress
        self.eps = eps
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _kinds(self) -> tuple[Kind, ...]:
        return ("missing",) if self.metric == "precomputed" else ()

    @fitting
    def fit(self, X: Array, y: Any = None, init: Array = None, weights: Array = None) -> Self:
        """Find the coordinates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored
        init : array-like of shape (n_samples, n_components), default=None
            A start, in place of the parameter's.
        weights : array-like of shape (n_samples, n_samples), default=None
            How much each pair counts.

        Returns
        -------
        self
        """
        X = self._check_fit_with_gaps(X)[0]
        self._check_distances(X)
        n = len(X)
        k = component_count(self.n_components, 2, n, n, "n_samples")
        require_square(
            n,
            3 if self.metric_mds else 8,
            X,
            "Scale a sample and transform the rest, or use ClassicalMDS with n_landmarks.",
        )
        self._keep_points(X, double(X))
        given = self._distances(double(X), self._points)
        D, weights = _complete(given, weights)
        self._zero = 1e-12 * float(D.max())
        monotone = None if self.metric_mds else smacof.Monotone(D, weights)

        def publish(model: MDS, Z: Array) -> None:
            Z = pad_rows(kernel_axes.linear_axes(Z, None, k).scores, k).T
            model._known, model._knots = Z, monotone and monotone.knots(Z)
            model._store(X, embedding_=Z, dissimilarity_matrix_=given + 0, _n_features_out=k)

        self._iterate(
            (
                smacof.smacof(start, D, weights, monotone, self.eps)
                for start in self._starts(D, k, init)
            ),
            publish,
        )
        self.stress_ = self.loss_curve_[-1]
        if not self.metric_mds if self.normalized_stress == "auto" else self.normalized_stress:
            squares = pdist(self._known, "sqeuclidean") * (
                1 if weights is None else squareform(weights, checks=False)
            )
            self.stress_ = float(np.sqrt(self.stress_ / (squares.sum() or 1.0)))
        return self

    def _starts(self, D: Array, k: int, given: Array) -> Iterator[Array]:
        rng, size = generator(self.random_state), np.sqrt(sum_of_squares(D) / D.size) or 1.0
        unit = 1.0 if self.metric_mds else 1 / size
        K = SymmetricTiles.of_matrix(D, lambda tile: tile * tile / -2)
        for attempt in range(self.n_init):
            if attempt == 0 and given is not None:
                yield require_shape(double(finite_matrix(given, "init")), (len(D), k), "init")
            elif attempt == 0 and self.init == "classical_mds":
                yield pad_rows(kernel_axes.exact_axes(K, None, k).scores, k).T * unit
            else:
                yield rng.standard_normal((len(D), k)) * size * unit

    def transform(self, X: Array) -> Array:
        """Place each new row at a minimum of its own stress, the training rows staying fixed.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With ``metric="precomputed"``, the dissimilarities to the training rows.

        Returns
        -------
        coordinates : array of shape (n_samples, n_components)
        """

        def of_block(block: Array) -> Array:
            targets = self._distances(double(block), self._points)
            same = targets <= self._zero
            placed, new = self._known[same.argmax(axis=1)], ~same.any(axis=1)
            if new.any():
                placed[new] = smacof.place(
                    np.interp(targets[new], *self._knots) if self._knots else targets[new],
                    self._known,
                )
            return like(placed, block)

        return map_rows(of_block, self._check_new(X, "transform"), width=len(self._known))


def _complete(D: Array, weights: Any) -> tuple[Array, Array]:
    """Pair weights that are zero for what is missing, and path lengths in its place."""
    if weights is None and not np.isnan(D).any():
        return D, None
    if weights is None:
        weights = np.ones(D.shape)
    weights = require_non_negative(
        require_shape(double(finite_matrix(weights, "weights")), D.shape, "weights"), "weights"
    )
    D = np.where(np.isnan(D), D.T, D)
    weights = (weights + weights.T) / 2 * ~np.isnan(D) * (1 - np.eye(len(D)))
    if csgraph.connected_components(weights > 0)[0] > 1:
        raise ValueError(
            "The known, weighted pairs leave some rows unconnected to the rest. "
            "Scale each group alone."
        )
    if np.count_nonzero(weights) < len(D) * (len(D) - 1):
        D = np.where(
            weights > 0,
            D,
            csgraph.shortest_path(
                csgraph.csgraph_from_dense(np.where(weights > 0, D, np.inf), np.inf)
            ),
        )
    return D, weights

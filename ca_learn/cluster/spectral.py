"""Spectral clustering."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from ca_learn._base.estimator import fitting
from ca_learn._base.graph import GraphEstimator
from ca_learn._base.parameters import RandomState, generator, integer, one_of
from ca_learn._core.backend import Array, group_sums
from ca_learn._core.graphs import Graph
from ca_learn._core.iteration import first_best, run
from ca_learn._solvers import laplacian, rounding
from ca_learn._solvers.kmeans import Points
from ca_learn._solvers.nearest import labels_of
from ca_learn._solvers.reassignment import k_means
from ca_learn._solvers.seeding import careful_start, merge_down

_MOST_AUTOMATIC = 30


class SpectralClustering(ClusterMixin, GraphEstimator):
    r"""Spectral clustering: minimise the normalised cut :math:`\sum_j g_j^T L g_j / g_j^T D g_j`
    of a graph.

    The indicators :math:`g_j` are relaxed to the lowest solutions of
    :math:`L v = \mu D v`, whose rows are then clustered. If the graph has more connected
    components than `n_clusters`, the nearest ones are joined; a precomputed graph, which
    has no distances, joins the smallest.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        "auto" takes the largest relative gap among the 30 lowest eigenvalues.
    cut : {"normalized", "ratio"}, default="normalized"
        "ratio" divides by the number of nodes instead, and solves :math:`L v = \mu v`.
    affinity : str or callable, default="local_scaling"
        "local_scaling" is a sparse neighbour graph whose widths come from the data;
        "nearest_neighbors" has weights of one. A kernel such as "rbf" gives a dense graph.
        With "precomputed", X is the affinity matrix, dense or sparse.
    n_neighbors : int, default=10
        Not counting the row itself or its copies.
    gamma : float, default=None
        The kernel's scale. None takes it from the median distance to the last neighbour.
    degree, coef0, kernel_params
        As in :class:`KernelPCA`.
    n_components : int, default=None
        The number of eigenvectors; None means `n_clusters`.
    assign_labels : {"kmeans", "discretize", "cluster_qr"}, default="kmeans"
    n_init : int, default=3
        The number of k-means starts.
    random_state : int, RandomState or Generator, default=None

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
    embedding_ : array of shape (n_samples, n_components)
    eigenvalues_ : array of shape (n_components,)
        The :math:`\mu`, ascending from zero.
    affinity_matrix_ : sparse or dense array
        On the distinct rows, in the order in which they first occur.
    n_clusters_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from ca_learn import SpectralClustering
    >>> X, ring = make_circles(200, factor=0.5, noise=0.03, random_state=0)
    >>> adjusted_rand_score(ring, SpectralClustering(2).fit_predict(X))
    1.0
    """

    _rules = GraphEstimator._rules | {
        "n_clusters": integer(1) | one_of("auto"),
        "cut": one_of("normalized", "ratio"),
        "assign_labels": one_of("kmeans", "discretize", "cluster_qr"),
        "n_init": integer(1),
    }

    def __init__(
        self,
        n_clusters: Any = 8,
        *,
        cut: str = "normalized",
        affinity: Any = "local_scaling",
        n_neighbors: int = 10,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
        n_components: int | None = None,
        assign_labels: str = "kmeans",
        n_init: int = 3,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.cut = cut
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params
        self.n_components = n_components
        self.assign_labels = assign_labels
        self.n_init = n_init
        self.random_state = random_state

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Build the graph and cut it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features) or (n_samples, n_samples)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        graph = self._build_graph(X)
        S, normalised, k = graph.affinity, self.cut == "normalized", self.n_clusters
        parts, n = laplacian.components(S), S.shape[0]
        if k == "auto":
            most = min(n, max(_MOST_AUTOMATIC, parts.max() + 1) + 1)
            k = laplacian.count_by_eigengap(
                laplacian.lowest_modes(S, most, normalised, parts).eigenvalues
            )
        width = self.n_components or k
        if max(k, width) > n:
            raise ValueError(
                f"n_clusters={k} and n_components={self.n_components} must not exceed the "
                f"{n} distinct rows of X (n_samples={X.shape[0]}). Ask for fewer."
            )
        modes = laplacian.lowest_modes(S, width, normalised, _at_most(parts, width, graph))
        self._modes, self._centres = tuple(modes), self._round(modes.vectors, k)
        self._store(
            X,
            labels_=self._label(modes.vectors)[graph.node_of_row],
            embedding_=modes.vectors[graph.node_of_row],
            eigenvalues_=modes.eigenvalues,
            n_clusters_=k,
        )
        return self

    def _round(self, embedding: np.ndarray, k: int) -> np.ndarray:
        if self.assign_labels == "kmeans":
            points, rng = Points(embedding), generator(self.random_state)
            runs = (
                run(k_means(points, careful_start(points, k, rng), 1e-6), 1000)
                for _ in range(self.n_init)
            )
            return first_best(runs, lambda step: step.loss).state
        if embedding.shape[1] < k:
            raise ValueError(
                f"assign_labels={self.assign_labels!r} needs n_components >= n_clusters."
            )
        if self.assign_labels == "discretize":
            return rounding.discretized_directions(embedding, k)
        return rounding.pivoted_directions(embedding, k)

    def _label(self, embedding: np.ndarray) -> np.ndarray:
        if self.assign_labels == "kmeans":
            return labels_of(Points(embedding), self._centres).astype(np.int32)
        return np.argmax(embedding @ self._centres.T, axis=1).astype(np.int32)

    def predict(self, X: Array) -> np.ndarray:
        """Label new rows, by linking each to the graph and extending the eigenvectors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With ``affinity="precomputed"``, the affinities to the training rows.

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        X = self._check_new(X, "predict")
        return self._label(self._extend(X, laplacian.Modes(*self._modes), self.cut == "normalized"))


def _at_most(parts: np.ndarray, k: int, graph: Graph) -> np.ndarray:
    """Join components until k are left. Every way of doing so cuts nothing."""
    if parts.max() < k:
        return parts
    if graph.linker.points is None:
        return np.minimum(parts, k - 1)
    sums, sizes = group_sums(graph.linker.points, parts, parts.max() + 1)
    return merge_down(sums / sizes[:, None], sizes, k)[1][parts]

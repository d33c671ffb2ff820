"""Laplacian eigenmaps."""

from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.graph import GraphEmbedding
from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import component_count
from ca_learn._core.backend import Array, like
from ca_learn._solvers import laplacian


class LaplacianEigenmaps(GraphEmbedding, Transformer):
    r"""Laplacian eigenmaps: minimise :math:`\sum_{ij} S_{ij} \|z_i - z_j\|^2` with
    :math:`Z^T D Z = I` and :math:`Z^T D 1 = 0`.

    The coordinates are the lowest solutions of :math:`L v = \mu D v` after the constant
    one. If the graph has c connected components, the first c - 1 coordinates have
    :math:`\mu = 0` and only tell them apart: the largest from the rest, then the next.
    Raise `n_neighbors` to connect it.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    affinity, n_neighbors, gamma, degree, coef0, kernel_params
        As in :class:`SpectralClustering`.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
    eigenvalues_ : array of shape (n_components,)
    affinity_matrix_ : sparse or dense array
        On the distinct rows, in the order in which they first occur.
    n_connected_components_ : int

    Examples
    --------
    >>> from scipy.stats import spearmanr
    >>> from sklearn.datasets import make_swiss_roll
    >>> from ca_learn import LaplacianEigenmaps
    >>> X, position = make_swiss_roll(1500, random_state=0)
    >>> first = LaplacianEigenmaps().fit_transform(X)[:, 0]
    >>> bool(abs(spearmanr(first, position).statistic) > 0.99)
    True
    """

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Build the graph and embed it.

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
        n, parts = graph.affinity.shape[0], laplacian.components(graph.affinity)
        k = component_count(self.n_components, 2, n - 1, n - 1, "distinct rows - 1")
        modes = laplacian.without_the_constant(
            laplacian.lowest_modes(graph.affinity, k + 1, True, np.minimum(parts, k))
        )
        self._modes = tuple(modes)
        self._store(
            X,
            embedding_=modes.vectors[graph.node_of_row],
            eigenvalues_=modes.eigenvalues,
            n_connected_components_=int(parts.max()) + 1,
            _n_features_out=k,
        )
        return self

    def fit_transform(self, X: Array, y: Any = None) -> Array:
        """Fit, and return `embedding_`."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Array) -> Array:
        """Place new rows, by linking each to the graph and extending the eigenvectors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With ``affinity="precomputed"``, the affinities to the training rows.

        Returns
        -------
        coordinates : array of shape (n_samples, n_components)
        """
        X = self._check_new(X, "transform")
        return like(self._extend(X, laplacian.Modes(*self._modes)), X)

"""Locality preserving projections."""

from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.graph import ROW_AFFINITY, GraphEmbedding
from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.parameters import component_count
from ca_learn._core.backend import Array, pad_rows, precision
from ca_learn._core.conventions import signs
from ca_learn._core.eigen import eigenpairs
from ca_learn._core.graphs import row_sums
from ca_learn._core.projection import project
from ca_learn._core.sample import describe
from ca_learn._core.whitening import Whitening


class LPP(GraphEmbedding, InvertibleTransformer):
    r"""Locality preserving projections: minimise :math:`\sum_{ij} S_{ij} \|A^T x_i - A^T x_j\|^2`
    with :math:`Z^T D Z = I`.

    This is :class:`LaplacianEigenmaps` with coordinates that are linear in x, about the
    degree-weighted mean. With as many features as rows the two coincide on the training
    set, and LPP overfits: put :class:`PCA` first.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    affinity, n_neighbors, gamma, degree, coef0, kernel_params
        As in :class:`SpectralClustering`, but not "precomputed".

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    eigenvalues_ : array of shape (n_components,)
        Ascending; zero, with a zero component, past the rank.
    mean_ : array of shape (n_features,)
    affinity_matrix_ : sparse or dense array

    Examples
    --------
    Two long parallel bars: neighbours differ along them, not across.

    >>> import numpy as np
    >>> from ca_learn import LPP
    >>> X = np.array([[x, y] for x in range(30) for y in (0, 9)])
    >>> np.abs(np.sign(LPP(1, n_neighbors=4).fit(X).components_.round(9)))
    array([[0., 1.]])
    """

    _takes = ()
    _rules = GraphEmbedding._rules | {"affinity": ROW_AFFINITY}

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Build the graph and find the directions.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        k = component_count(
            self.n_components, 2, X.shape[1], X.shape[0], "min(n_samples, n_features)"
        )
        graph = self._build_graph(X)
        S, points, degrees = graph.affinity, graph.linker.points, row_sums(graph.affinity)
        sample = describe(points.astype(X.dtype), degrees)
        white = Whitening(sample.covariance)
        rows = white.rows(0.0) / np.sqrt(degrees.sum())
        Z = project(points, sample.mean, rows.T)  # Z'DZ = I, so Z'LZ = I - Z'SZ
        values, directions = eigenpairs(Z.T @ (S @ Z), min(k, white.rank))
        A = directions @ rows
        A = pad_rows(A * signs(A * white.deviations, precision(X))[:, None], k)
        self._set_projection(X, sample.mean, A)
        self._store(
            X,
            _patterns=sample.covariance.times(A) * degrees.sum(),
            components_=A,
            eigenvalues_=pad_rows(np.maximum(1 - values, 0), k),
            mean_=sample.mean,
        )
        return self

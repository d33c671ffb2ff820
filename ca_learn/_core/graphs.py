"""Affinity graphs on the rows of the data, and the links from new rows into them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import Array, dense, double
from ca_learn._core.distinct import distinct_rows
from ca_learn._core.kernels import Kernel, SymmetricTiles
from ca_learn._core.memory import require_square
from ca_learn._core.neighbors import nearest_neighbors

# Floors keep every degree positive, so that an outlier follows its neighbours and
# never becomes a cluster of its own.
_NEIGHBOR_FLOOR = 1e-3
_RBF_FLOOR = 1e-12


class Linker(NamedTuple):
    """What it takes to link a row to the graph's nodes."""

    affinity: Any
    points: Array  # the nodes; None if the affinity is precomputed
    n_neighbors: int
    widths: Array = None  # each node's distance to its last neighbour
    kernel: tuple[Any, ...] = ()

    def links(self, X: Array) -> tuple[Array, np.ndarray]:
        """Affinities from each row to the nodes, and the node it coincides with, or -1."""
        if self.affinity == "precomputed":
            return _non_negative(X), np.full(X.shape[0], -1)
        k = 1 if self.kernel else self.n_neighbors
        distances, indices = nearest_neighbors(X, self.points, k)
        same = np.where(distances[:, 0] == 0, indices[:, 0], -1)
        if self.kernel:
            return self._floored(Kernel(*self.kernel).against(self.points)(double(X))), same
        return self._neighbor_links(distances, indices), same

    def _neighbor_links(self, distances: np.ndarray, indices: np.ndarray) -> Array:
        weights = np.ones_like(distances)
        if self.affinity == "local_scaling":  # Zelnik-Manor and Perona, 2004
            widths = distances[:, -1:] * self.widths[indices] + 1e-300
            weights = np.maximum(np.exp(-np.minimum(distances**2 / widths, 50)), _NEIGHBOR_FLOOR)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        shape = len(indices), self.points.shape[0]
        return sparse.csr_array((weights.ravel(), indices.ravel(), starts), shape)

    def _floored(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values, _RBF_FLOOR) if self.affinity == "rbf" else _non_negative(values)


def _non_negative(affinity: Array) -> Array:
    if affinity.min() < 0:
        raise ValueError(
            "Affinities must not be negative. Negative values in data, such as "
            "correlations, can be mapped to weights first, for instance by (1 + r) / 2."
        )
    return double(affinity)


class Graph(NamedTuple):
    affinity: Array  # symmetric, sparse or dense
    linker: Linker
    node_of_row: np.ndarray


def build_graph(
    X: Array, affinity: Any, n_neighbors: int, gamma: float | None, *kernel_options: Any
) -> Graph:
    """The neighbour graphs are on the distinct rows: copies would crowd out neighbours."""
    n = X.shape[0]
    way_out = "Use a sparse graph: affinity='local_scaling' or 'nearest_neighbors'."
    if affinity == "precomputed":
        if not sparse.issparse(X):
            require_square(n, 3, X, way_out)
        S = _non_negative(X)
        if abs(S - S.T).max() > 0:
            S = (S + S.T) / 2  # a neighbour graph is directed
        return Graph(S, Linker(affinity, None, 0), np.arange(n))
    first, node_of_row = distinct_rows(X)
    points = (X if len(first) == n else X[first]).astype(np.float64, copy=len(first) == n)
    k = max(1, min(n_neighbors, len(first) - 1))
    is_kernel = affinity not in ("local_scaling", "nearest_neighbors")
    if is_kernel:
        require_square(len(first), 4, X, way_out)
    if not is_kernel or gamma is None:
        distances, indices = nearest_neighbors(points, points, min(k + 1, len(first)))
    if is_kernel:
        if gamma is None:
            width = float(np.median(distances[:, -1])) or 1.0
            by_width = {"rbf": width**-2, "laplacian": 1 / width}
            gamma = by_width.get(affinity, 1 / X.shape[1])
        kernel = Kernel(affinity, gamma, *kernel_options)
        linker = Linker(affinity, points, k, kernel=tuple(kernel))
        S = linker._floored(SymmetricTiles.of_function(kernel.against, points).to_matrix())
        np.fill_diagonal(S, 0)
        return Graph(S, linker, node_of_row)
    linker = Linker(affinity, points, k, distances[:, -1])
    S = linker._neighbor_links(distances[:, -k:], indices[:, -k:])
    return Graph((S + S.T) / 2, linker, node_of_row)


def row_sums(S: Array) -> np.ndarray:
    return np.asarray(dense(S.sum(axis=1))).ravel()

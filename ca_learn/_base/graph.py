"""What the graph methods share: their parameters, the graph, and links from new rows."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from ca_learn._base.estimator import Estimator
from ca_learn._base.inputs import Kind
from ca_learn._base.parameters import FUNCTION, NONE, integer, number, one_of, require_rows
from ca_learn._base.validation import require_square_input
from ca_learn._core import kernels
from ca_learn._core.backend import Array
from ca_learn._core.graphs import Graph, Linker, build_graph
from ca_learn._solvers.laplacian import Modes, extend

ROW_AFFINITY = one_of("local_scaling", "nearest_neighbors", *kernels.NAMES) | FUNCTION


class GraphEstimator(Estimator):
    _takes: ClassVar[tuple[Kind, ...]] = ("sparse",)
    _rules = {
        "affinity": ROW_AFFINITY | one_of("precomputed"),
        "n_neighbors": integer(1),
        "gamma": number(0, strict=True) | NONE,
    }
    affinity: Any
    n_neighbors: int
    _linker: tuple[Any, ...]
    gamma: float | None
    degree: float
    coef0: float
    kernel_params: dict[str, Any] | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.affinity == "precomputed"
        return tags

    def _build_graph(self, X: Array) -> Graph:
        require_rows(X.shape[0], 2, "a graph")
        if self.affinity == "precomputed":
            require_square_input(X, "affinity")
        options = self.degree, self.coef0, self.kernel_params
        graph = build_graph(X, self.affinity, self.n_neighbors, self.gamma, *options)
        self._linker, self.affinity_matrix_ = tuple(graph.linker), graph.affinity
        return graph

    def _extend(self, X: Array, modes: Modes, normalised: bool = True) -> np.ndarray:
        linker = Linker(*self._linker)
        step = max(2**24 // len(modes.vectors), 1) if linker.kernel else X.shape[0]
        blocks = (X[i : i + step] for i in range(0, X.shape[0], step))
        return np.vstack([extend(modes, *linker.links(block), normalised) for block in blocks])


class GraphEmbedding(GraphEstimator):
    """Coordinates that keep neighbours together, be they free or linear in the rows."""

    def __init__(
        self,
        n_components: int | None = None,
        *,
        affinity: Any = "local_scaling",
        n_neighbors: int = 10,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, Any] | None = None,
    ) -> None:
        self.n_components = n_components
        self.affinity = affinity
        self.n_neighbors = n_neighbors
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.kernel_params = kernel_params

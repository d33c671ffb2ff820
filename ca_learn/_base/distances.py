"""What the scaling methods share: distances by a metric, or given as a matrix."""

from typing import Any

from sklearn.utils import Tags

from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import FUNCTION, MAPPING, NONE, Rule, require_rows
from ca_learn._base.validation import require_non_negative, require_square_input
from ca_learn._core.backend import Array, copy, namespace
from ca_learn._core.metrics import distances_between, fixed_parameters


class DistanceEstimator(Transformer):
    _rules = {
        "metric": Rule(lambda value: isinstance(value, str), "a name") | FUNCTION,
        "metric_params": MAPPING | NONE,
    }
    metric: Any
    metric_params: dict[str, Any] | None
    embedding_: Array

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def _check_distances(self, X: Array) -> None:
        require_rows(X.shape[0], 2, "a distance")
        if self.metric != "precomputed":
            return
        require_square_input(X, "metric")
        xp = namespace(X)
        if xp.any(
            xp.abs(xp.linalg.diagonal(X)) > 1e-6 * xp.max(xp.where(X[0, :] > 0, X[0, :], 0.0))
        ):
            raise ValueError(
                "Precomputed distances must have a zero diagonal. If X holds similarities or "
                "correlations r, pass distances such as sqrt(2 * (1 - r))."
            )
        require_non_negative(X, "X")

    def _keep_points(self, X: Array, points: Array) -> None:
        self._points = None if self.metric == "precomputed" else copy(points)
        self._metric_params = fixed_parameters(self.metric, self.metric_params, X)

    def _distances(self, block: Array, points: Array) -> Array:
        if self.metric == "precomputed":
            return require_non_negative(block, "X")
        return distances_between(block, points, self.metric, self._metric_params)

    def fit_transform(self, X: Array, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and return `embedding_`."""
        return copy(self.fit(X, y, **fit_params).embedding_)

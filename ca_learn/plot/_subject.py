"""The estimator inside a pipeline or search, and what the plots read from it."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ca_learn._base.pipelines import split_pipeline
from ca_learn._base.report import component_names, feature_names, loadings_of
from ca_learn._core.backend import to_numpy


class Subject:
    def __init__(self, model: Any) -> None:
        check_is_fitted(model)
        self.earlier, self.estimator = split_pipeline(getattr(model, "best_estimator_", model))

    def need(self, what: str, *attributes: str) -> Any:
        """The first of these attributes that the estimator has."""
        for name in attributes:
            if (value := getattr(self.estimator, name, None)) is not None:
                return value
        raise TypeError(
            f"{type(self.estimator).__name__} has no {what} to plot: "
            f"this needs {' or '.join(attributes)}."
        )

    def prepared(self, X: Any) -> Any:
        return X if self.earlier is None else self.earlier.transform(X)

    def scores(self, X: Any) -> np.ndarray:
        if X is None:
            return to_numpy(self.need("stored embedding (pass X)", "embedding_"))
        return to_numpy(self.need("scores", "transform")(self.prepared(X)))

    def loadings(self) -> np.ndarray:
        loadings = loadings_of(self.estimator)
        return self.need("loadings", "loadings_") if loadings is None else loadings

    def features(self) -> list[str]:
        if self.earlier is not None and all(
            hasattr(step, "get_feature_names_out") or step == "passthrough"
            for _, step in self.earlier.steps
        ):
            return list(self.earlier.get_feature_names_out())
        return feature_names(self.estimator)

    def names(self, k: int) -> list[str]:
        """Each component's name, with its share of the variance if it has one."""
        names = component_names(self.estimator, k)
        if (shares := getattr(self.estimator, "explained_variance_ratio_", None)) is None:
            return names
        return [
            f"{name} ({share:.1%})" for name, share in zip(names, to_numpy(shares), strict=False)
        ]


def plane(matrix: np.ndarray, components: tuple[int, int]) -> np.ndarray:
    if len(components) != 2 or not all(0 <= j < matrix.shape[1] for j in components):
        raise ValueError(
            f"components={components} must be two indices under {matrix.shape[1]}, "
            "the number fitted."
        )
    return matrix[:, list(components)]

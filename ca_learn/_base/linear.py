"""The shared ways to transform rows and to rebuild them."""

from typing import Any

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ca_learn._base.estimator import Estimator
from ca_learn._base.validation import finite_matrix
from ca_learn._core.backend import Array, add_row, dense, like
from ca_learn._core.blocks import in_memory, is_streamed, map_rows
from ca_learn._core.threads import serial_blas


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An estimator whose `transform` gives `_n_features_out` named columns."""

    _n_features_out: int

    def _check_scores(self, scores: Any) -> Array:
        self._require_fitted()
        scores = self._at_home(finite_matrix(scores, "X"), "inverse_transform")
        if scores.shape[1] != self._n_features_out:
            raise ValueError(
                f"X has {scores.shape[1]} columns, but {type(self).__name__} has "
                f"{self._n_features_out} components. Pass what transform returned."
            )
        return scores


def reconstruct(scores: Array, patterns: Array, mean: Array = None) -> Array:
    """mean + scores @ patterns."""
    patterns = like(patterns, scores)

    if mean is not None and in_memory(scores) and patterns.shape[1] > 4 * len(patterns):
        # As one more pattern, the mean costs no second pass over the result.
        scores = np.hstack([scores, np.ones_like(scores[:, :1])])
        patterns, mean = np.vstack([patterns, like(mean, scores)]), None

    def of_block(block: Array) -> Array:
        rebuilt = dense(block) @ patterns
        return rebuilt if mean is None else add_row(rebuilt, like(mean, block))

    # Blocks would cost a copy, which pays only if adding the mean is much of the work.
    if not is_streamed(scores) and (mean is None or patterns.shape[0] >= 64):
        return of_block(scores)
    return map_rows(of_block, scores, width=patterns.shape[1], min_rows=256)


class LinearTransformer(Transformer):
    """Scores are (X - `_origin`) @ `_weights`."""

    _origin: Array
    _weights: Array

    def _set_projection(self, X: Array, origin: Array, weight_rows: Array) -> None:
        self._store(X, _origin=origin, _weights=weight_rows.T)
        self._n_features_out = weight_rows.shape[0]

    def transform(self, X: Array) -> Array:
        """Project each row of X on the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        X = self._new_form(X, "transform", linear=True)
        return self._projected(X, self._origin, self._weights)

    def fit_transform(self, X: Array, y: Any = None, **fit_params: Any) -> Array:
        """Fit, and return the scores of X."""
        self.fit(X, y, **fit_params)
        with serial_blas():  # or its threads would spin through the next fit
            return self.transform(X)


class InvertibleTransformer(LinearTransformer):
    """Rows are rebuilt as `_origin` + scores @ `_patterns`."""

    _patterns: Array

    def inverse_transform(self, X: Array) -> Array:
        """Rebuild rows from their scores.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        rows : array of shape (n_samples, n_features)
        """
        return reconstruct(self._check_scores(X), self._patterns, self._origin)

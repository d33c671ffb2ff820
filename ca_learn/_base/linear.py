"""The shared ways to use a fitted model: transform, reconstruct, classify."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin

from ca_learn._base.estimator import Estimator
from ca_learn._base.targets import check_labels, check_weights
from ca_learn._base.validation import finite_matrix
from ca_learn._core.backend import (
    Array,
    beside,
    dense,
    like,
    namespace,
    on_device,
    rows_of,
    to_numpy,
)
from ca_learn._core.blocks import add, is_streamed, map_rows, reduce_rows
from ca_learn._core.products import project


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

    def of_block(block: Array) -> Array:
        rebuilt = dense(block) @ patterns
        if mean is not None:
            rebuilt += like(mean, block)
        return rebuilt

    if mean is None and not is_streamed(scores):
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
        return project(self._check_new(X, "transform"), self._origin, self._weights)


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


def _is_text(labels: Array) -> bool:
    return not on_device(labels) and labels.dtype.kind not in "iufb"


class LinearClassifier(ClassifierMixin, Estimator):
    """Decides by (X - `_origin`) @ `coef_`.T + `_bias`, which no offset can spoil."""

    classes_: Array
    coef_: Array
    _origin: Array
    _bias: Array

    def _set_rule(self, X: Array, origin: Array, coef: Array, bias: Array) -> None:
        intercept = bias - coef @ origin
        self._store(X, coef_=coef, intercept_=intercept, _origin=origin, _bias=bias)

    def _classes_beside(self, y: Any) -> Self:
        """Labels are worked on by the host, and reported where `y` lies."""
        if on_device(y) and hasattr(self, "classes_"):
            self.classes_ = beside(self.classes_, y)
        return self

    def _decide(self, X: Array) -> Array:
        """One column for two classes, else one for each."""
        return project(X, self._origin, self.coef_.T, self._bias)

    def _from_decisions(self, X: Array, method: str, finish: Any) -> Array:
        return map_rows(finish, self._decide(self._check_new(X, method)))

    def _labels(self, decisions: Array) -> Array:
        xp = namespace(decisions)
        if decisions.shape[1] == 1:
            chosen = xp.astype(decisions[:, 0] > 0, xp.int64)
        else:
            chosen = xp.argmax(decisions, axis=1)
        return rows_of(
            self.classes_ if _is_text(self.classes_) else beside(self.classes_, chosen), chosen
        )

    def decision_function(self, X: Array) -> Array:
        """Score each class; with two classes, the second against the first.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples,) or (n_samples, n_classes)
        """
        return self._from_decisions(
            X, "decision_function", lambda d: d[:, 0] if d.shape[1] == 1 else d
        )

    def predict(self, X: Array) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        return self._from_decisions(X, "predict", self._labels)

    def score(self, X: Array, y: Array, sample_weight: Array = None) -> float:
        """Return the share of rows that are classified correctly.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples,)
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        accuracy : float
        """
        X = self._check_new(X, "score")
        y, weights = check_labels(y, X, type(self).__name__), check_weights(sample_weight, X)
        if _is_text(y) != _is_text(self.classes_):
            raise ValueError("y must have labels of the type given to fit: text or numbers.")
        return mean_over_rows(
            lambda d, labels: to_numpy(self._labels(d)) == labels, self._decide(X), y, weights
        )


class ProbabilisticClassifier(LinearClassifier):
    """The decisions are log-posteriors, up to a constant for each row."""

    def _set_gaussian_rule(
        self, X: Array, classes: np.ndarray, origin: Array, coef: Array, bias: Array
    ) -> None:
        if len(classes) == 2:
            coef, bias = coef[1:, :] - coef[:1, :], bias[1:] - bias[:1]
        self.classes_ = classes
        self._set_rule(X, origin, coef, bias)

    def predict_log_proba(self, X: Array) -> Array:
        """Return the logarithm of each class's posterior probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        log_probabilities : array of shape (n_samples, n_classes)
        """
        return self._from_decisions(X, "predict_log_proba", _log_posteriors)

    def predict_proba(self, X: Array) -> Array:
        """Return each class's posterior probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        probabilities : array of shape (n_samples, n_classes)
        """
        return self._from_decisions(
            X, "predict_proba", lambda d: namespace(d).exp(_log_posteriors(d))
        )


def _log_posteriors(decisions: Array) -> Array:
    xp = namespace(decisions)
    if decisions.shape[1] == 1:
        decisions = xp.concat([0 * decisions, decisions], axis=1)
    decisions = decisions - xp.max(decisions, axis=1, keepdims=True)
    return decisions - xp.log(xp.sum(xp.exp(decisions), axis=1, keepdims=True))


def mean_over_rows(value: Any, X: Array, y: Array, weights: Array, width: int = 0) -> float:
    """The weighted mean of `value(block, y_block)`, which has an entry per row."""

    def totals(block: Array, y_block: Array, w: Array) -> tuple[float, float]:
        w = np.ones(block.shape[0]) if w is None else to_numpy(w)
        return float(to_numpy(value(block, y_block)) @ w), float(w.sum())

    total, weight = reduce_rows(totals, add, X, y, weights, width=width)
    return total / weight

"""Classifying by linear scores."""

from typing import Any, Self

from sklearn.base import ClassifierMixin

from ca_learn._base.estimator import Estimator
from ca_learn._base.scoring import mean_over_rows
from ca_learn._base.targets import check_labels, check_weights
from ca_learn._core.backend import (
    Array,
    at_least,
    beside,
    copy,
    namespace,
    on_device,
    rows_of,
    to_numpy,
)
from ca_learn._core.blocks import map_rows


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
        """One column for two classes, else one for each. It checks the values of X."""
        return self._projected(X, self._origin, self.coef_.T, self._bias)

    def _from_decisions(self, X: Array, method: str, finish: Any) -> Array:
        return map_rows(finish, self._decide(self._new_form(X, method, linear=True)))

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
        X = self._new_form(X, "score", linear=True)
        y, weights = check_labels(y, X, type(self).__name__), check_weights(sample_weight, X)
        if _is_text(y) != _is_text(self.classes_):
            raise ValueError("y must have labels of the type given to fit: text or numbers.")
        return mean_over_rows(
            lambda d, labels: to_numpy(self._labels(d)) == labels, self._decide(X), y, weights
        )


class ProbabilisticClassifier(LinearClassifier):
    """The decisions are log-posteriors, up to a constant for each row."""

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
        return self._from_decisions(X, "predict_proba", _posteriors)


def _log_odds(decisions: Array) -> Array:
    """Against the likeliest class, with a row for each class: NumPy is slow along short rows."""
    xp = namespace(decisions)
    if decisions.shape[1] == 1:
        return -at_least(xp.stack([decisions[:, 0], -decisions[:, 0]]), 0.0)
    odds = copy(decisions.T) if decisions.shape[1] < 64 else decisions.T
    return odds - xp.max(odds, axis=0)


def _posteriors(decisions: Array) -> Array:
    xp = namespace(decisions)
    odds = xp.exp(_log_odds(decisions))
    odds /= xp.sum(odds, axis=0)
    return odds.T


def _log_posteriors(decisions: Array) -> Array:
    xp, odds = namespace(decisions), _log_odds(decisions)
    odds -= xp.log(xp.sum(xp.exp(odds), axis=0))
    return odds.T

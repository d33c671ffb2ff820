"""What the methods for two views of the same rows share. The second view is passed as `y`."""

from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from ca_learn._base.estimator import Estimator, fitting
from ca_learn._base.inputs import Kind
from ca_learn._base.linear import InvertibleTransformer, reconstruct
from ca_learn._base.streaming import MomentEstimator
from ca_learn._base.targets import aligned, check_weights
from ca_learn._base.validation import finite_matrix
from ca_learn._core.backend import Array, beside, is_dask, on_device
from ca_learn._core.moments import moments
from ca_learn._core.projection import project
from ca_learn._core.sample import Sample, describe


class SecondViewMixin(Estimator):
    """Checks the second view, and remembers its width, names and number of axes."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags

    def _check_second_view(self, y: Any, X: Array = None, reset: bool = False) -> Array:
        owner = type(self).__name__
        if y is None:
            raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
        names = [str(name) for name in y.columns] if hasattr(y, "columns") else None
        if not (names or on_device(y) or is_dask(y) or sparse.issparse(y)):
            y = np.asarray(y)
        is_vector = len(y.shape) == 1
        Y = finite_matrix(y[:, None] if is_vector else y, "y")
        if sparse.issparse(Y) and "sparse" not in self._takes:
            raise TypeError(self._refusal("sparse"))
        if reset:
            self._y_is_vector, self._y_names, self._y_width = is_vector, names, Y.shape[1]
        elif Y.shape[1] != self._y_width or (names and self._y_names and names != self._y_names):
            raise ValueError(
                f"y has {Y.shape[1]} columns, but {owner} was fitted with {self._y_width}, or "
                "their names differ. Give the same columns in the same order."
            )
        if X is None:
            return Y
        return aligned(beside(Y, X) if on_device(X) or on_device(Y) else Y, X, "y")

    def _shaped_as_y(self, predictions: Array) -> Array:
        return predictions[:, 0] if self._y_is_vector else predictions


class TwoViewEstimator(SecondViewMixin, InvertibleTransformer, MomentEstimator):
    """Linear variates of each view, solved from the moments of both."""

    _takes: ClassVar[tuple[Kind, ...]] = ("sparse", "dask", "device")
    _y_origin: Array
    _y_weights: Array
    _y_patterns: Array  # from the X variates to the predicted y

    @fitting
    def fit(self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : array-like of shape (n_samples, n_targets) or (n_samples,)
            The second view.
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_form(X, reset=True)
        Y, weights = self._check_second_view(y, X, reset=True), check_weights(sample_weight, X)
        return self._learn(self._measure(X, lambda X: self._describe(X, Y, weights)), X)

    def _describe(self, X: Array, Y: Array, weights: Array) -> Sample:
        return describe(X, weights, second_view=Y)

    @fitting
    def partial_fit(self, X: Array, y: Array, sample_weight: Array = None) -> Self:
        """Learn from more rows; the result equals one `fit` on all of them.

        The parameters are those of :meth:`fit`. Until it has enough rows, the estimator
        keeps their moments and stays unfitted.
        """
        first, X = not hasattr(self, "n_features_in_"), self._check_batch(X)
        Y = self._check_second_view(y, X, reset=first)
        weights = check_weights(sample_weight, X, True)
        return self._learn_more(moments(X, weights, second_view=Y), X)

    def _set_views(
        self, X: Array, mean: Array, A: Array, B: Array, to_x: Array, to_y: Array
    ) -> None:
        """A and B give the variates; `to_x` and `to_y` rebuild each view from X's."""
        x_mean, y_mean = mean[: X.shape[1]], mean[X.shape[1] :]
        self._set_projection(X, x_mean, A)
        self._store(
            X,
            _patterns=to_x,
            _y_patterns=to_y,
            _y_origin=y_mean,
            _y_weights=B.T,
            x_mean_=x_mean,
            y_mean_=y_mean,
        )
        self._store(X, intercept_=y_mean - A @ x_mean @ to_y)

    @property
    def coef_(self) -> Array:
        """(n_targets, n_features), with ``X @ coef_.T + intercept_`` equal to `predict`."""
        self._require_fitted()
        return (self._weights @ self._y_patterns).T

    def transform(self, X: Array, y: Any = None) -> Array:
        """Return the variates of X; :meth:`transform_y` has the second view's.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        variates : array of shape (n_samples, n_components)
        """
        return super().transform(X)

    def transform_y(self, y: Array) -> Array:
        """Return the variates of the second view.

        Parameters
        ----------
        y : array-like of shape (n_samples, n_targets) or (n_samples,)

        Returns
        -------
        variates : array of shape (n_samples, n_components)
        """
        self._require_fitted()
        return project(
            self._at_home(self._check_second_view(y), "transform_y"),
            self._y_origin,
            self._y_weights,
        )

    def predict(self, X: Array) -> Array:
        """Predict the second view by least squares on the variates of X.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        y : array of shape (n_samples, n_targets) or (n_samples,)
        """
        return self._shaped_as_y(self._predicted(self._check_new(X, "predict")))

    def _predicted(self, X: Array) -> Array:
        return reconstruct(
            project(X, self._origin, self._weights), self._y_patterns, self._y_origin
        )

"""What the supervised kernel methods share: the input side, and its scores."""

import numpy as np

from ca_learn._base.kernel import KernelEstimator, landmarks_of, scores_by_map
from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import require_rows
from ca_learn._core.backend import Array, double
from ca_learn._core.conventions import signs
from ca_learn._core.kernels import Kernel
from ca_learn._solvers.kernel_regression import LinearMap, Side


class KernelRegressionEstimator(KernelEstimator, Transformer):
    _map: LinearMap

    def _side(self, rows: Array, weights: Array, kernel: Kernel) -> Side:
        if kernel.name == "linear":
            return Side(rows)
        if self.n_landmarks is None:
            return Side(rows, kernel)
        return Side(rows, kernel, landmarks_of(rows, weights, self.n_landmarks, self.random_state))

    def _input_side(self, X: Array, weights: Array) -> Side:
        require_rows(X.shape[0], 2, "a variance")
        kernel = self._choose_kernel(X, weights)
        self._kernel = tuple(kernel)
        return self._side(X, weights, kernel)

    def _set_map(self, found: LinearMap, gains: Array = 1.0) -> None:
        self._map = found[0], found[1], found[2] * np.reshape(gains, (-1, 1))
        self._n_features_out = len(found[2])

    def _scores(self, X: Array) -> Array:
        return scores_by_map(Kernel(*self._kernel), X, *self._map)

    def _training_scores(self, X: Array, weights: Array) -> tuple[Array, Array]:
        """The scores in float64, and the signs that the rule gives them."""
        scores = self._scores(double(X))
        return scores, signs(
            (scores if weights is None else scores[weights > 0]).T, np.finfo(X.dtype).eps
        )

    def transform(self, X: Array) -> Array:
        """Project each row on the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            With a precomputed kernel, its values against the training rows.

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        return self._scores(self._check_new(X, "transform"))

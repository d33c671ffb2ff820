"""Principal components with sparse loadings."""

from typing import Any, Self

import numpy as np
import scipy.linalg

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.parameters import NONE, component_count, number, one_of, require_rows
from ca_learn._core.backend import Array, pad_rows, squared_norms
from ca_learn._core.conventions import fix_signs
from ca_learn._core.distances import unit_rows
from ca_learn._core.moments import require_moments
from ca_learn._core.sample import Sample, describe
from ca_learn._core.whitening import Whitening
from ca_learn._solvers.dictionary import elastic_net_pca, learn_dictionary


class SparsePCA(InvertibleTransformer):
    r"""Sparse PCA: minimise :math:`\|X_c - U V\|^2 / 2 + \alpha \sum |V_{ij}|`, each column of U
    of norm at most 1.

    That is scikit-learn's model. ``formulation="elastic_net"`` is Zou, Hastie and
    Tibshirani's: :math:`\|X_c - X_c A B^T\|^2 + r \|A\|^2 + \alpha \sum |A_{ij}|` with
    :math:`B^T B = I`, which forms a d x d matrix. Both start from PCA and equal it at
    ``alpha=0``. Sparse scores correlate, so each is credited only with the variance that
    the earlier ones leave.

    Parameters
    ----------
    n_components : int, default=None
        None keeps as many as there are features.
    alpha : float, default=1.0
        It has units: of X for "dictionary", and of X squared for "elastic_net".
    ridge_alpha : float or None, default=0.01
        For "dictionary", the ridge with which :meth:`transform` regresses a row on the
        components. For "elastic_net", r.
    formulation : {"dictionary", "elastic_net"}, default="dictionary"
    tol : float, default=1e-7
        Stop when the objective falls by less than this share an iteration.
    max_iter : int, default=10000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        Of unit length, or zero.
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        Adjusted, and descending.
    mean_ : array of shape (n_features,)
    n_components_, n_iter_ : int
    loss_curve_, error_ : list of float
        The objective.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import SparsePCA
    >>> SparsePCA(2, alpha=2).fit(load_iris().data).components_[0] != 0
    array([ True, False,  True,  True])
    """

    _component_name = "PC"
    _rules = {
        "alpha": number(0),
        "ridge_alpha": number(0) | NONE,
        "formulation": one_of("dictionary", "elastic_net"),
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1.0,
        ridge_alpha: float | None = 0.01,
        formulation: str = "dictionary",
        tol: float = 1e-7,
        max_iter: int = 10000,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.ridge_alpha = ridge_alpha
        self.formulation = formulation
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Find the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        n, d = X.shape
        require_rows(n, 2, "a variance")
        k, sample = component_count(self.n_components, d, d, d, "n_features"), describe(X)
        if k > n:
            require_moments(k, X)
        # Both objectives see X only through X'X, so a root of that stands in for the rows.
        rows, axes = Whitening(sample.covariance).root() * n**0.5, sample.covariance.spectrum(k)[1]
        if len(axes) == 0:
            self._solved_directly(0.0)
            self._publish(X, sample, rows, axes, k)
        elif self.formulation == "dictionary":
            steps = learn_dictionary(
                np.ascontiguousarray(rows.T),
                unit_rows(axes @ rows.T),
                self.alpha,
                self.tol,
                swaps=False,
            )
            self._iterate(
                [steps], lambda model, state: model._publish(X, sample, rows, state[0].T, k)
            )
        else:
            require_moments(d, X)
            steps = elastic_net_pca(
                rows.T @ rows, axes, self.alpha, self.ridge_alpha or 0.0, self.tol
            )
            self._iterate([steps], lambda model, A: model._publish(X, sample, rows, A, k))
        self.error_ = self.loss_curve_
        return self

    def _publish(self, X: Array, sample: Sample, rows: Array, loadings: Array, k: int) -> None:
        V = fix_signs(unit_rows(loadings[loadings.any(axis=1)]), sample.eps)
        order, variances = _adjusted_variances(V @ rows.T / (sample.n - 1) ** 0.5)
        V = V[order]
        if self.formulation == "dictionary":
            weights = np.linalg.pinv(V @ V.T + (self.ridge_alpha or 0) * np.eye(len(V))) @ V
            patterns = V
        else:
            weights, patterns = V, np.linalg.lstsq(rows @ V.T, rows)[0]
        self._set_projection(X, sample.mean, pad_rows(weights, k))
        self._store(
            X,
            _patterns=pad_rows(patterns, k),
            components_=pad_rows(V, k),
            explained_variance_=pad_rows(variances, k),
            explained_variance_ratio_=pad_rows(variances, k)
            * (sample.n - 1)
            / (squared_norms(rows).sum() or 1.0),
            mean_=sample.mean,
            n_components_=k,
        )


def _adjusted_variances(scores: Array) -> tuple[Array, Array]:
    """Pivoted QR takes next the score with the most variance that the earlier ones leave."""
    if len(scores) == 0:
        return np.zeros(0, np.intp), np.zeros(0)
    triangle, order = scipy.linalg.qr(scores.T, mode="r", pivoting=True)
    return order, pad_rows(np.diag(triangle) ** 2, len(scores))

"""PCA that gross errors in single entries do not disturb."""

from functools import partial
from typing import Any, Self

import numpy as np

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import InvertibleTransformer, reconstruct
from ca_learn._base.parameters import NONE, component_count, number, one_of, require_rows
from ca_learn._core.backend import Array, double, like, pad_rows, precision, reciprocal
from ca_learn._core.blocks import map_rows
from ca_learn._core.conventions import fix_signs
from ca_learn._solvers import robust
from ca_learn._solvers.robust import LowRank


class RobustPCA(InvertibleTransformer):
    r"""Robust PCA: minimise :math:`\|Y\|_* + \alpha \sum |E_{ij}|` with :math:`Y + E = X`.

    That is principal component pursuit, which is convex, finds the rank itself and does not
    centre. ``method="m_estimator"`` instead fits a mean and `n_components` axes under the
    bounded loss :math:`e^2 / (e^2 + s_j^2)`. NaN marks a missing value; the M-estimator
    pulls its fit gently toward the middle of its column.

    Parameters
    ----------
    n_components : int, default=None
        For "pursuit", how many axes of Y :meth:`transform` uses; None takes them all. For
        "m_estimator", the rank; None means two.
    method : {"pursuit", "m_estimator"}, default="pursuit"
    alpha : float, default=None
        For "pursuit". None is ``1 / sqrt(max(n_samples, n_features))``.
    tol : float, default=1e-7
        The relative residual of :math:`Y + E = X`, or the relative fall of the bounded loss.
    max_iter : int, default=10000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    low_rank_, sparse_ : array of shape (n_samples, n_features)
        They sum to X; `sparse_` is zero where X is missing.
    components_ : array of shape (n_components, n_features)
        Orthonormal axes of `low_rank_` less `mean_`.
    singular_values_, explained_variance_ratio_ : array of shape (n_components,)
    mean_ : array of shape (n_features,)
        Zero for "pursuit".
    scale_ : array of shape (n_features,) or None
        The M-estimator's :math:`s_j`. An error over ``scale_ / sqrt(3)`` is an outlier.
    n_components_, n_iter_ : int
    loss_curve_ : list of float

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import RobustPCA
    >>> X = np.outer(np.linspace(1, 2, 30), np.linspace(1, 2, 20))
    >>> X[3, 5] += 100
    >>> np.argwhere(np.abs(RobustPCA().fit(X).sparse_) > 1e-3)
    array([[3, 5]])
    """

    _takes = ("missing",)
    _component_name = "PC"
    _rules = {"method": one_of("pursuit", "m_estimator"), "alpha": number(0, strict=True) | NONE}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        method: str = "pursuit",
        alpha: float | None = None,
        tol: float = 1e-7,
        max_iter: int = 10000,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Split X into low rank and errors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_with_gaps(X)[0]
        self._require_columns(X)
        require_rows(len(X), 2, "a low-rank fit")
        k = component_count(self.n_components, 2, X.shape[1], len(X), "min(n_samples, n_features)")
        if self.method == "pursuit":
            steps = robust.pursuit(double(X), self._alpha_for(X), self.tol)
        elif self.alpha is None:
            steps = robust.m_estimator(double(X), k, self.tol)
        else:
            raise ValueError("alpha is used only by method='pursuit'. Leave it as None.")
        self._iterate([steps], lambda model, found: model._publish(X, found, k))
        return self

    def _alpha_for(self, X: Array) -> float:
        return self.alpha or max(X.shape) ** -0.5

    def _publish(self, X: Array, found: LowRank, k: int) -> None:
        scores, W, mean, scales = found
        low_rank = mean + scores @ W
        if scales is not None:
            scores, mean = scores - scores.mean(axis=0), mean + scores.mean(axis=0) @ W
        _, singular, axes = np.linalg.svd(np.linalg.qr(scores, mode="r") @ W, full_matrices=False)
        rank = np.count_nonzero(
            singular > max(10 * self.tol, precision(X)) * singular.max(initial=0)
        )
        if scales is None and self.n_components is None:
            k = max(int(rank), 1)
        axes, singular = pad_rows(fix_signs(axes[:rank], precision(X)), k), singular[:rank]
        self._fitted = axes, mean, scales
        self._set_projection(X, mean, axes)
        self._store(
            X,
            _patterns=axes,
            components_=axes,
            singular_values_=pad_rows(singular, k),
            explained_variance_ratio_=pad_rows(singular**2 / (singular @ singular or 1.0), k),
            low_rank_=low_rank,
            sparse_=np.nan_to_num(X - low_rank),
            mean_=mean,
            scale_=scales,
            n_components_=k,
        )

    def _scores(self, X: Array) -> Array:
        axes, mean, scales = self._fitted
        singular = double(self.singular_values_)
        if scales is None:
            ridge = reciprocal(self._alpha_for(self.low_rank_) * singular)
            solve = partial(robust.pursuit_scores, axes=axes, ridge=ridge)
        else:  # four deviations of a column, as a scale is four of its noise
            reach = scales + 4 * np.sqrt(singular**2 @ axes**2 / len(self.low_rank_))
            solve = partial(robust.reweighted_scores, axes=axes, scales=scales, reach=reach)

        def of_block(block: Array) -> Array:
            return like(solve(block - mean), block)

        return map_rows(of_block, X, width=4 * X.shape[1], min_rows=len(axes))

    def transform(self, X: Array) -> Array:
        """Return each row's coordinates, by a regression that ignores its gross errors.

        A row takes some tens of steps of ``n_features * n_components**2``, so with hundreds of
        components it pays to ask for fewer. For "pursuit", a row with gaps is shrunk as those of
        `low_rank_` are.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        return self._scores(self._check_new(X, "transform"))

    def impute(self, X: Array) -> Array:
        """Return X with each NaN replaced by its reconstruction from the rest of its row."""
        X = self._check_new(X, "impute")
        return np.where(np.isnan(X), reconstruct(self._scores(X), self._patterns, self._origin), X)

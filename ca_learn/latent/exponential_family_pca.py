"""PCA for binary data and counts."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import component_count, number, one_of, require_rows
from ca_learn._base.validation import require_non_negative
from ca_learn._core.backend import Array, double, like, precision
from ca_learn._core.blocks import map_rows
from ca_learn._core.conventions import fix_signs
from ca_learn._core.distances import unit_rows
from ca_learn._core.iteration import run
from ca_learn._solvers import exponential
from ca_learn._solvers.exponential import FAMILIES, Factors
from ca_learn._solvers.gap_prior import NO_PULL, GapPrior, low_rank_size, noise_variance
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.incomplete_em import incomplete_ppca


class ExponentialFamilyPCA(Transformer):
    r"""Exponential-family PCA: minimise
    :math:`\sum_{ij} [F(\Theta_{ij}) - X_{ij} \Theta_{ij}] + r (\|Z\|^2 + \|W\|^2) / 2`, with
    :math:`\Theta = b + Z W`.

    :math:`F` is the family's cumulant function, and its derivative gives the mean of each
    entry. NaN marks a missing value.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    family : {"gaussian", "bernoulli", "poisson"}, default="gaussian"
        Real values, values in [0, 1], or counts.
    alpha : float or "auto", default="auto"
        The ridge r, which keeps the factors finite. "auto" is 2 for binary data and counts,
        and 0 for "gaussian", which is then PCA. Least squares would overfit gaps, so with them
        it is a third of the noise's singular value, :math:`\sigma \sqrt{n}`, by :class:`PPCA`.
        After a fit with none, a gap in a new row is a weak observation of its column's mean.
    tol : float, default=1e-8
        Stop when a cycle lowers the objective per entry by less; for "gaussian", in units of
        the data's variance.
    max_iter : int, default=3000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        W, with orthogonal rows, of unit length if r is 0.
    intercept_ : array of shape (n_features,)
        b.
    alpha_ : float
    n_iter_ : int
    loss_curve_ : list of float
        The objective; for "gaussian", of the standardised data.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import ExponentialFamilyPCA
    >>> votes = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 1]]).repeat(20, axis=0)
    >>> model = ExponentialFamilyPCA(1, family="bernoulli").fit(votes)
    >>> model.impute([[1, 1, np.nan, 0, 0, np.nan]]).round()
    array([[1., 1., 1., 0., 0., 0.]])
    """

    _takes = ("missing",)
    _rules = {"family": one_of(*FAMILIES), "alpha": number(0) | one_of("auto")}
    _gap_prior: tuple[Any, ...] = NO_PULL  # also for a model stored without one

    def __init__(
        self,
        n_components: int | None = None,
        *,
        family: str = "gaussian",
        alpha: Any = "auto",
        tol: float = 1e-8,
        max_iter: int = 3000,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.alpha = alpha
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.family != "gaussian"
        return tags

    def _in_range(self, X: Array) -> Array:
        if self.family == "bernoulli" and np.any(X > 1):
            raise ValueError(
                "family='bernoulli' needs values in [0, 1]. For counts, use 'poisson'."
            )
        return double(X if self.family == "gaussian" else require_non_negative(X, "X"))

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Fit the factors.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X, gaps = self._check_fit_with_gaps(X)
        self._require_columns(X)
        require_rows(len(X), 2, "a variance")
        k = component_count(self.n_components, 2, X.shape[1], len(X), "min(n_samples, n_features)")
        rows, gaussian = self._in_range(X), self.family == "gaussian"
        origin, unit = np.zeros(X.shape[1]), 1.0
        self.alpha_ = (0.0 if gaussian else 2.0) if self.alpha == "auto" else self.alpha
        if gaussian:
            columns = Incomplete.of(rows, None)
            origin, unit = columns.mean, float(np.sqrt(columns.variances.mean())) or 1.0
        if gaussian and gaps and self.alpha == "auto":
            ppca = incomplete_ppca(columns, 0 * origin + unit, k, 1e-6)
            self.alpha_ = unit * float(run(ppca, 100).state.noise[0] * len(X)) ** 0.5 / 3

        def publish(model: ExponentialFamilyPCA, found: Factors) -> None:
            _, W, b = exponential.balanced(found)
            W = W * unit**0.5 if self.alpha_ else unit_rows(W)
            model._factors = fix_signs(W, precision(X)), origin + unit * b
            model._store(
                X, components_=model._factors[0], intercept_=model._factors[1], _n_features_out=k
            )

        steps = exponential.factorise(
            FAMILIES[self.family], (rows - origin) / unit, k, self.alpha_ / unit, self.tol
        )
        Z, W, b = self._iterate([steps], publish)
        self._gap_prior = NO_PULL
        if gaussian and not gaps and self.alpha == "auto":  # no ridge holds a new row's gaps
            misfit = float(np.sum((rows - origin - unit * (b + Z @ W)) ** 2))
            noise = noise_variance(misfit, rows.size, low_rank_size(len(X), X.shape[1], k))
            self._gap_prior = tuple(GapPrior.of(origin, columns.variances, noise, k))
        return self

    def _encode(self, block: Array) -> Array:
        (W, b), prior = self._factors, GapPrior(*self._gap_prior)
        rows, weights = prior.split(self._in_range(block))
        if self.family == "gaussian":
            rows, b = rows - b, 0 * b
        return exponential.encode(FAMILIES[self.family], rows, weights, W, b, self.alpha_)

    def _means(self, scores: Array) -> Array:
        return FAMILIES[self.family].mean(self._factors[1] + scores @ self._factors[0])

    def transform(self, X: Array) -> Array:
        """Return each row's best z.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        scores : array of shape (n_samples, n_components)
        """
        return map_rows(
            lambda block: like(self._encode(block), block), self._check_new(X, "transform")
        )

    def inverse_transform(self, X: Array) -> Array:
        """Return the means that these scores give: values, probabilities or rates.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        means : array of shape (n_samples, n_features)
        """
        scores = self._check_scores(X)
        return like(self._means(scores), scores)

    def impute(self, X: Array) -> Array:
        """Replace each NaN by its mean given the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        completed : array of shape (n_samples, n_features)
        """
        X = self._check_new(X, "impute")
        return map_rows(
            lambda block: np.where(
                block == block, block, like(self._means(self._encode(block)), block)
            ),
            X,
        )

"""Non-negative matrix factorisation."""

import math
from typing import Any, Self

from scipy import sparse
from sklearn.utils import Tags

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer, reconstruct
from ca_learn._base.parameters import RandomState, generator, integer, number, one_of
from ca_learn._base.validation import finite_matrix, require_non_negative, require_shape
from ca_learn._core.backend import (
    Array,
    double,
    like,
    namespace,
    rows_of,
    squared_norms,
)
from ca_learn._core.blocks import is_streamed, map_rows
from ca_learn._core.sampling import draw_rows
from ca_learn._solvers import nmf
from ca_learn._solvers.gap_prior import NO_PULL, GapPrior, Gaps
from ca_learn._solvers.nmf_loss import Penalty, divergence
from ca_learn._solvers.nmf_online import Totals, factorise_in_passes, learn_from_batch
from ca_learn._solvers.nmf_updates import HalfStep, Objective, half_step

_BETAS = {"frobenius": 2, "kullback-leibler": 1, "itakura-saito": 0}


class NMF(Transformer):
    r"""Non-negative matrix factorisation: minimise :math:`\|X - WH\|^2` over :math:`W, H \ge 0`.

    Other divergences and elastic-net penalties are options. The result is a local optimum,
    from a start that scales with the data. :meth:`transform` solves for each row's
    :math:`w` with :math:`H` fixed. Components come in order of the size of their term.
    A NaN counts as a weak observation of its column's mean, the weaker the closer the fit.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" is the size of a custom start, or else the number of features, as is None.
    init : {"nndsvd", "nndsvda", "nndsvdar", "random", "custom"}, default=None
        None starts from the singular vectors, or from X itself if there are enough
        components to rebuild it exactly. "custom" takes
        ``fit(X, W=..., H=...)``.
    solver : {"auto", "cd", "mu"}, default="auto"
        Coordinate descent (HALS), for the Frobenius loss only, or Lee and Seung's
        multiplicative updates. Both extrapolate, and neither ever raises the loss.
    beta_loss : {"frobenius", "kullback-leibler", "itakura-saito"} or float, default="frobenius"
    alpha_W : float, default=0.0
        The penalty on W is multiplied by ``alpha_W * n_features``.
    alpha_H : float or "same", default="same"
        The penalty on H is multiplied by ``alpha_H * n_samples``.
    l1_ratio : float, default=0.0
        A penalty is ``l1_ratio * sum(F) + (1 - l1_ratio) * sum(F**2) / 2``.
    tol : float, default=1e-4
        Stop when the error falls by less than this share an iteration, averaged over ten;
        for multiplicative updates, by less than a quarter of it.
    max_iter : int, default=5000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        H.
    reconstruction_err_ : float
        The square root of twice the divergence: for "frobenius", the norm of the residual.
    n_components_, n_iter_ : int
    loss_curve_ : list of float
        The divergence plus the penalties, those on gaps included, after each iteration.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import NMF
    >>> X = np.array([[1, 0], [0, 2], [1, 1], [3, 1]]) @ [[2, 1, 0], [0, 1, 3]]
    >>> nmf = NMF(2).fit(X)
    >>> np.allclose(nmf.inverse_transform(nmf.transform(X)), X, atol=1e-4)
    True
    """

    _takes = ("missing", "sparse", "dask", "device")
    _rules = {
        "n_components": integer(1) | one_of("auto", None),
        "init": one_of(None, "nndsvd", "nndsvda", "nndsvdar", "random", "custom"),
        "solver": one_of("auto", "cd", "mu"),
        "beta_loss": one_of(*_BETAS) | number(-math.inf, strict=True),
        "alpha_W": number(0),
        "alpha_H": number(0) | one_of("same"),
        "l1_ratio": number(0, 1),
    }
    components_: Array
    _totals: tuple[Any, ...] | None
    _gap_prior: tuple[Any, ...] = NO_PULL  # for a model stored without one

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        init: str | None = None,
        solver: str = "auto",
        beta_loss: Any = "frobenius",
        alpha_W: float = 0.0,
        alpha_H: Any = "same",
        l1_ratio: float = 0.0,
        tol: float = 1e-4,
        max_iter: int = 5000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.init = init
        self.solver = solver
        self.beta_loss = beta_loss
        self.alpha_W = alpha_W
        self.alpha_H = alpha_H
        self.l1_ratio = l1_ratio
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _objective(self, X: Array, gaps: bool, online: bool = False) -> Objective:
        beta = _BETAS.get(self.beta_loss, self.beta_loss)
        if beta != 2 and self.solver == "cd":
            raise ValueError(f"solver='cd' does not handle beta_loss={self.beta_loss!r}. Use 'mu'.")
        if online and (beta != 2 or self.solver == "mu" or gaps):
            raise ValueError(
                "Batches, memory maps and Dask arrays are fitted by least squares on complete "
                "rows. Leave solver and beta_loss at their defaults, or load the data."
            )
        if sparse.issparse(X) and beta not in (1, 2):
            raise ValueError("Sparse X needs beta_loss='frobenius' or 'kullback-leibler'.")
        if beta <= 0 and namespace(X).any(X == 0):
            raise ValueError(
                "When beta_loss <= 0 and X contains zeros, the loss is infinite. Add a small "
                "value to X, or use a positive beta_loss."
            )
        return Objective(beta, beta != 2 or self.solver == "mu")

    def _penalties(self, n: float, d: int) -> tuple[Penalty, Penalty]:
        on_W = d * self.alpha_W
        on_H = n * (self.alpha_W if self.alpha_H == "same" else self.alpha_H)
        return tuple(Penalty(a * self.l1_ratio, a * (1 - self.l1_ratio)) for a in (on_W, on_H))  # type: ignore[return-value]

    def _start(
        self, X: Array, W: Array, H: Array, objective: Objective, need_W: bool = True
    ) -> tuple[Array, Array]:
        (n, d), k = X.shape, self.n_components
        if (self.init == "custom") != (H is not None) or (H is None and W is not None):
            raise ValueError("init='custom' and a start W, H go together. Give both, or neither.")
        if H is not None:
            H = require_non_negative(finite_matrix(H, "H", X), "H")
            k = H.shape[0] if k == "auto" else k or d
            if need_W:
                W = require_shape(
                    require_non_negative(finite_matrix(W, "W", X), "W"), (n, k), "W"
                ).T
            return nmf.unstuck(W, objective), nmf.unstuck(require_shape(H, (k, d), "H"), objective)
        k = d if k in ("auto", None) else k
        init = self.init or ("nndsvd" if k <= min(n, d) else "random")
        if init != "random" and k > min(n, d):
            raise ValueError(
                f"init={init!r} can only be used when n_components <= min(n_samples, "
                "n_features). Ask for fewer components, or use init='random'."
            )
        if (
            need_W
            and self.init is None
            and k >= min(n, d)
            and not any(sum(self._penalties(n, d), ()))
        ):
            return nmf.trivial_start(X, k)
        return nmf.start(X, k, init, generator(self.random_state), objective.multiplicative)

    @fitting
    def fit(self, X: Array, y: Any = None, W: Array = None, H: Array = None) -> Self:
        """Learn the components.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Non-negative; NaN marks a missing value.
        y : ignored
        W : array-like of shape (n_samples, n_components), default=None
        H : array-like of shape (n_components, n_features), default=None
            The start, with ``init="custom"``.

        Returns
        -------
        self
        """
        X, has_gaps = self._check_fit_with_gaps(X)
        X, d, streamed = require_non_negative(X, "X"), X.shape[1], is_streamed(X)
        objective = self._objective(X, has_gaps, online=streamed)
        if streamed:
            some = draw_rows(
                X,
                None,
                max(
                    2**19 // d,
                    2 * d if self.n_components in ("auto", None) else 2 * self.n_components,
                ),
                generator(0),
            ).rows
            H = self._start(some, W, H, objective, need_W=False)[1]
            penalties = self._penalties(1, d)
            self._iterate(
                [factorise_in_passes(X, H, penalties, self.tol)],
                lambda model, state: model._publish_online(X, *state),
            )
            return self
        penalties, gaps = self._penalties(*X.shape), None
        if has_gaps:
            self._require_columns(X)
            X = (gaps := Gaps(X, objective.beta)).filled

        def ordered(W: Array, H: Array) -> tuple[Array, Array]:
            order = nmf.importance_order(squared_norms(W), H)
            return rows_of(W, order), rows_of(H, order)

        start = self._start(X, W, H, objective)
        steps = nmf.factorise(X, *start, objective, penalties, self.tol, gaps)
        W, H = ordered(
            *self._iterate([steps], lambda model, WH: model._set_components(X, ordered(*WH)[1]))
        )
        if gaps:
            misfit = 2 * float(divergence(X, W, H, objective.beta, gaps.seen))
            self._totals, self._gap_prior = None, tuple(gaps.prior)
        else:
            misfit = 2 * max(self.loss_curve_[-1] - penalties[0].of(W) - penalties[1].of(H), 0)
            totals = Totals.of_fit(W, H)
            self._totals = tuple(totals) if objective.beta == 2 else None  # for partial_fit
            self._gap_prior = tuple(totals.gap_prior(H, misfit, objective.beta))
        self.reconstruction_err_ = math.sqrt(misfit)
        return self

    @fitting
    def partial_fit(self, X: Array, y: Any = None, W: Array = None, H: Array = None) -> Self:
        """Update the components from one batch (Mairal et al., 2010), by least squares.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        W, H : array-like, default=None
            With ``init="custom"``, H is the start on the first call.

        Returns
        -------
        self
        """
        X = require_non_negative(self._check_batch(X), "X")
        objective = self._objective(X, False, online=True)
        penalties = self._penalties(1, X.shape[1])
        if self.__sklearn_is_fitted__():
            H, past, n_iter = self.components_, self._totals, self.n_iter_
        else:
            first = draw_rows(X, None, 4096, generator(0)).rows if is_streamed(X) else X
            H, past, n_iter = self._start(first, W, H, objective, need_W=False)[1], None, 0
        totals, H = learn_from_batch(X, double(H), Totals(*past) if past else None, penalties)
        self.n_iter_, self.loss_curve_ = n_iter + 1, [totals.loss(H)]
        self._publish_online(X, totals, H)
        return self

    def _publish_online(self, X: Array, totals: Totals, H: Array) -> None:
        xp = namespace(H)
        order = nmf.importance_order(xp.linalg.diagonal(totals.codes), H)
        self._set_components(X, rows_of(H, order))
        self.reconstruction_err_ = math.sqrt(misfit := 2 * totals.loss(H))
        self._totals = tuple(totals.in_order(order))
        self._gap_prior = tuple(totals.gap_prior(H, misfit))

    def _set_components(self, X: Array, H: Array) -> None:
        self._store(X, components_=H, n_components_=H.shape[0], _n_features_out=H.shape[0])

    def _encoder(self, X: Array, gaps: bool) -> HalfStep:
        X, objective, weights = require_non_negative(X, "X"), self._objective(X, gaps), None
        if gaps and namespace(X).any(X != X):
            X, weights = GapPrior(*self._gap_prior).split(X)
        return half_step(X, objective, self._penalties(1, X.shape[1])[0], weights)

    def _map_codes(self, X: Array, method: str, finish: Any) -> Array:
        X, gaps = self._check_new_with_gaps(X, method)

        def of_block(block: Array) -> Array:
            return finish(block, self._encoder(block, gaps).solve(like(self.components_, block)).T)

        return map_rows(of_block, X, min_rows=4096) if is_streamed(X) else of_block(X)

    def transform(self, X: Array) -> Array:
        """Return each row's best non-negative weights on the components.

        Losses other than "frobenius" take Newton's steps, of about ``n_components**2`` for each
        stored entry.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        W : array of shape (n_samples, n_components)
        """
        return self._map_codes(X, "transform", lambda block, W: W)

    def inverse_transform(self, X: Array) -> Array:
        """Rebuild rows as W @ H.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        rows : array of shape (n_samples, n_features)
        """
        return reconstruct(self._check_scores(X), self.components_)

    def impute(self, X: Array) -> Array:
        """Replace each NaN by its reconstruction from the rest of its row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        completed : array of shape (n_samples, n_features)
        """

        def fill(block: Array, W: Array) -> Array:
            if sparse.issparse(block):
                return block.copy()
            return namespace(W).where(block == block, block, W @ like(self.components_, W))

        return self._map_codes(X, "impute", fill)

"""The Tucker decomposition."""

import math
from typing import Any, Self

from sklearn.utils import Tags

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import NONE, RANKS, integer, one_of, sequence_of
from ca_learn._base.report import axes_table
from ca_learn._base.summary import Summary
from ca_learn._base.validation import as_table
from ca_learn._core.backend import (
    Array,
    copy,
    like,
    namespace,
    precision,
    reciprocal,
    scale_rows,
    squared_norms,
)
from ca_learn._solvers import tucker, tucker_gaps
from ca_learn._solvers.tucker import Decomposition


class Tucker(Transformer):
    r"""Tucker decomposition: minimise :math:`\|T - Z \times_1 U_1 \cdots \times_N U_N\|^2` with
    orthonormal :math:`U_j`.

    X has any number of axes, samples first, and is not centred. With missing values, the
    observed entries are fitted, and each gap is a weak observation of its mean over the samples.
    A new sample's gaps are filled by their posterior mean, with Gaussian coordinates.

    Parameters
    ----------
    ranks : sequence of int or None, or float, default=0.99
        One entry per axis, the samples' included; None leaves an axis whole. Ranks that
        cannot be attained are lowered. A float is the share of the energy to keep.
    sample_shape : tuple of int, default=None
        The shape of one sample, if X is given as a table with a row per sample.
    solver : {"hooi", "hosvd"}, default="hooi"
        "hosvd" is the truncated N-mode SVD, which "hooi" refines by alternation.
    tol : float, default=1e-4
        Stop when an iteration lowers the squared error by less than this share.
    max_iter : int, default=5000
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    core_ : array with the shape of `ranks_`
    factors_ : list of arrays of shape (size, rank), None for a whole axis
    ranks_ : tuple
    reconstruction_err_ : float
        The norm of the residual, on the observed entries.
    n_iter_ : int
    loss_curve_ : list of float
        The squared error after each iteration, plus the pull on any gaps.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from ca_learn import Tucker
    >>> images = load_digits().images
    >>> Tucker((None, 4, 3)).fit_transform(images).shape
    (1797, 12)
    """

    _takes = ("missing", "device")
    _rules = {
        "ranks": RANKS,
        "sample_shape": sequence_of(integer(1), "a tuple of positive integers") | NONE,
        "solver": one_of("hooi", "hosvd"),
    }
    core_: Array
    factors_: list[Array]

    def __init__(
        self,
        ranks: Any = 0.99,
        *,
        sample_shape: tuple[int, ...] | None = None,
        solver: str = "hooi",
        tol: float = 1e-4,
        max_iter: int = 5000,
        verbose: bool = False,
    ) -> None:
        self.ranks = ranks
        self.sample_shape = sample_shape
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Find the factors and the core.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)
            NaN marks a missing value.
        y : ignored

        Returns
        -------
        self
        """
        X, given = as_table(X)
        X, gaps = self._check_fit_with_gaps(X)
        self._given_shape = given or (X.shape[1],)
        shape = self._given_shape if self.sample_shape is None else tuple(self.sample_shape)
        if math.prod(shape) != X.shape[1] or (given and given != shape):
            raise ValueError(
                f"sample_shape={shape} does not match samples of shape {self._given_shape}."
            )
        T, ranks = namespace(X).reshape(X, (-1, *shape)), self.ranks
        if not isinstance(ranks, float):
            if len(ranks) != T.ndim:
                raise ValueError(
                    f"ranks has {len(ranks)} entries, but X has {T.ndim} axes. Give one per axis, "
                    "samples first, and sample_shape if X is flattened."
                )
            ranks = tucker.attainable([rank and int(rank) for rank in ranks], T.shape)
        self._shape = shape
        if gaps:
            if T.ndim == 2:
                self._require_columns(X)
            _require_slices(T)
            if self.solver == "hosvd":
                raise ValueError("solver='hosvd' cannot fit missing values. Use 'hooi'.")
            self._iterate([tucker_gaps.complete(T, ranks, self.tol)], Tucker._publish)
        elif self.solver == "hooi":
            self._iterate([tucker.hooi(T, ranks, self.tol)], Tucker._publish)
        else:
            found = tucker.n_mode_svd(T, ranks, sequential=False)
            self._solved_directly(tucker.squared_error(T, found, tucker.energy(T)))
            self._publish((found, self.loss_curve_[-1]))
        return self

    def _publish(self, state: tuple[Decomposition, float]) -> None:
        found, misfit = state
        self.core_, self.ranks_ = copy(found.core), tuple(found.ranks)
        self.factors_ = [None if U is None else U.T for U in found.factors]
        self._n_features_out, self.reconstruction_err_ = found.n_coordinates, math.sqrt(misfit)

    def _add_to(self, summary: Summary) -> None:
        kept = tucker.energy(self.core_)
        summary.facts["share of the energy"] = kept / (kept + self.reconstruction_err_**2 or 1.0)
        summary.tables["axes"] = axes_table(self.core_, self.factors_)

    def _basis(self, X: Array) -> tuple[Any, Any, Array]:
        """Maps between rows and orthonormal coordinates, and each coordinate's scale."""
        xp, core = namespace(X), like(self.core_, X)
        factors = [None, *(None if U is None else like(U, X).T for U in self.factors_[1:])]
        slices, sizes = None, 1 + 0 * xp.reshape(core[0, ...], (-1,))
        if self.factors_[0] is not None:  # the core's slices are orthogonal
            slices = xp.reshape(core, (core.shape[0], -1))
            sizes = xp.sqrt(squared_norms(slices))
            sizes = xp.where(sizes > max(1e-12, 10 * precision(core)) * xp.max(sizes), sizes, 0.0)
            slices = scale_rows(slices, reciprocal(sizes))

        def encode(rows: Array) -> Array:
            cores = tucker.compress(xp.reshape(rows, (-1, *self._shape)), factors)
            cores = xp.reshape(cores, (rows.shape[0], -1))
            return cores if slices is None else cores @ slices.T

        def decode(coordinates: Array) -> Array:
            cores = coordinates if slices is None else coordinates @ slices
            return xp.reshape(
                tucker.expand(xp.reshape(cores, (-1, *core.shape[1:])), factors),
                (cores.shape[0], -1),
            )

        return encode, decode, sizes

    def _filled(self, X: Array, encode: Any, decode: Any, sizes: Array) -> Array:
        core, first = like(self.core_, X), self.factors_[0]
        found = Decomposition(core, [None if U is None else U.T for U in self.factors_])
        if first is None:
            coordinates = namespace(X).reshape(core, (core.shape[0], -1))
        else:
            coordinates = like(first, X) * sizes
        misfit = self.reconstruction_err_**2
        return tucker_gaps.fill_rows(X, found, misfit, coordinates, encode, decode)

    def _check_samples(self, X: Array, method: str) -> tuple[Array, bool, tuple[int, ...]]:
        X, given = as_table(X)
        X, gaps = self._check_new_with_gaps(X, method)
        if given and given != self._shape:
            raise ValueError(
                f"X has samples of shape {given}, but Tucker was fitted on {self._shape}."
            )
        return X, gaps, given or (X.shape[1],)

    def transform(self, X: Array) -> Array:
        """Return each sample's row of the first factor, or its flattened core if there is none.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)

        Returns
        -------
        coordinates : array of shape (n_samples, n_components)
        """
        X, gaps, _ = self._check_samples(X, "transform")
        encode, decode, sizes = self._basis(X)
        return encode(self._filled(X, encode, decode, sizes) if gaps else X) * reciprocal(sizes)

    def inverse_transform(self, X: Array) -> Array:
        """Rebuild samples, in the shape that `fit` was given.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)

        Returns
        -------
        samples : array of shape (n_samples, ...)
        """
        scores = self._check_scores(X)
        _, decode, sizes = self._basis(scores)
        return namespace(scores).reshape(decode(scores * sizes), (-1, *self._given_shape))

    def impute(self, X: Array) -> Array:
        """Replace each NaN by its reconstruction from the rest of its sample.

        Parameters
        ----------
        X : array-like of shape (n_samples, ...)

        Returns
        -------
        completed : array with the shape of X
        """
        X, _, shape = self._check_samples(X, "impute")
        return namespace(X).reshape(self._filled(X, *self._basis(X)), (-1, *shape))


def _require_slices(T: Array) -> None:
    """A missing pixel can be inferred from its row and column, but not a whole slice."""
    xp = namespace(T)
    for axis in range(1, T.ndim):
        seen = xp.any(T == T, axis=tuple(j for j in range(T.ndim) if j != axis))
        if not xp.all(seen):
            raise ValueError(
                f"X has no observed value at index {int(xp.nonzero(~seen)[0][0])} of axis "
                f"{axis}. Drop what is empty."
            )

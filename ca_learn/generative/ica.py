"""Independent component analysis."""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.parameters import (
    ARRAY,
    FUNCTION,
    MAPPING,
    NONE,
    RandomState,
    Rule,
    component_count,
    generator,
    number,
    one_of,
    require_rows,
)
from ca_learn._base.validation import finite_matrix, require_shape
from ca_learn._core.backend import (
    Array,
    cast,
    eye,
    like,
    namespace,
    pad_rows,
    precision,
    reciprocal,
    rows_of,
    scale_rows,
    squared_norms,
)
from ca_learn._core.blocks import is_streamed, map_rows
from ca_learn._core.conventions import fix_signs, signs
from ca_learn._core.deflation import RESOLVED
from ca_learn._core.products import worth_compiling
from ca_learn._core.projection import centred_product
from ca_learn._core.sample import Sample, describe
from ca_learn._core.threads import serial_blas
from ca_learn._solvers.ica import CONTRASTS, Contrast, fast_ica

_FALSE = Rule(lambda value: value is False, "False")


class FastICA(InvertibleTransformer):
    r"""Independent components: rotate the whitened data to extremise :math:`E[F(r^T z)]` for each
    row :math:`r`.

    The model is :math:`x = m + A s` with independent sources, at most one of them Gaussian.
    Steps are shortened when the iteration would cycle. Sources come in order of the
    variance that they explain.

    Parameters
    ----------
    n_components : int, default=None
        None means the numerical rank. Sources past the rank are zero.
    algorithm : {"parallel", "deflation"}, default="parallel"
        Treat the sources alike, or keep each orthogonal to those before it.
    whiten : {"unit-variance", "arbitrary-variance", False}, default="unit-variance"
        Sources of unit variance or of unit norm; False if X is already white.
    fun : {"logcosh", "exp", "cube"} or callable, default="logcosh"
        The contrast F. A callable maps sources (as rows) to F' and the row means of F''.
    fun_args : dict, default=None
        Keywords for `fun`: ``{"alpha": a}`` for "logcosh", with a in [1, 2].
    w_init : array-like of shape (n_components, n_components), default=None
        The first rotation; None draws one.
    tol : float, default=1e-5
        Stop when a full step turns no row by more than this, as 1 - cos.
    max_iter : int, default=2000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_, whitening_ : array of shape (n_components, n_features)
        From centred data to sources, and to the white data that were rotated.
    mixing_ : array of shape (n_features, n_components)
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
    mean_ : array of shape (n_features,)
    n_components_, n_iter_ : int
    loss_curve_ : list of float
        The quantity that `tol` bounds, after each iteration.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import FastICA
    >>> sources = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> found = FastICA(random_state=0).fit_transform(sources @ [[2, 1], [1, 1]])
    >>> np.abs(np.corrcoef(sources.T, found.T)[:2, 2:]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    _takes = ("dask", "device")
    _component_name = "IC"
    _rules = {
        "algorithm": one_of("parallel", "deflation"),
        "whiten": one_of("unit-variance", "arbitrary-variance") | _FALSE,
        "fun": one_of(*CONTRASTS) | FUNCTION,
        "fun_args": MAPPING | NONE,
        "w_init": ARRAY | NONE,
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Any = "logcosh",
        fun_args: dict[str, Any] | None = None,
        w_init: Array = None,
        tol: float = 1e-5,
        max_iter: int = 2000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.w_init = w_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Find the sources.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        contrast, d = self._contrast(X), X.shape[1]
        with serial_blas():  # or its threads would spin through the first iterations
            sample = describe(X)
        require_rows(sample.n, 2, "whitening")
        k = component_count(self.n_components, d, d, sample.n, "min(n_samples, n_features)")
        mean, whitening, colouring = self._whitening(sample, k)
        xp, rank = namespace(mean), whitening.shape[0]
        if self.w_init is None:
            start = like(generator(self.random_state).standard_normal((rank, rank)), mean)
        else:
            start = finite_matrix(self.w_init, "w_init", mean)
            start = require_shape(start, (self.n_components or rank,) * 2, "w_init")[:rank, :rank]

        def whiten(block: Array) -> Array:
            Z = centred_product(block, mean, like(whitening.T, block))
            # Rounding averages out over many rows, far below any but a tight tolerance.
            return cast(Z, xp.float32) if self.tol >= 1e-9 and sample.n * rank > 2**14 else Z

        def publish(ica: FastICA, rotation: Array) -> None:
            ica._publish(X, sample, mean, whitening, rotation @ whitening, rotation @ colouring)

        rows, prepare = (X, whiten) if is_streamed(X) else (map_rows(whiten, X), None)
        self._iterate(
            [fast_ica(rows, prepare, start, contrast, self.algorithm == "parallel", self.tol)],
            publish,
        )
        return self

    def _contrast(self, X: Array) -> Contrast:
        function: Callable[..., Any] = self.fun if callable(self.fun) else CONTRASTS[self.fun]
        arguments = self.fun_args or {}
        if self.fun == "logcosh":
            number(1, 2).check("alpha", arguments.get("alpha", 1), "fun_args")
        if not callable(self.fun) and set(arguments) - {"alpha" if self.fun == "logcosh" else None}:
            raise ValueError(f"fun={self.fun!r} does not take fun_args={arguments}. Remove them.")
        if self.fun == "logcosh" and worth_compiling(
            X, X.shape[0] * (self.n_components or X.shape[1])
        ):
            return partial(function, compiled=True, **arguments)
        return partial(function, **arguments)

    def _whitening(self, sample: Sample, k: int) -> tuple[Array, Array, Array]:
        """The mean, and the rows that lead to white coordinates and back."""
        S, xp = sample.covariance, namespace(sample.mean)
        if not self.whiten:
            if k != sample.mean.shape[0]:
                raise ValueError("whiten=False keeps every feature. Leave n_components as None.")
            return 0 * sample.mean, eye(k, sample.mean), eye(k, sample.mean)
        scale = S.deviations()
        if k < min(scale.shape[0], sample.n - 1) / 2:
            values, axes = S.spectrum(k + 1)
            # Most data plainly have more than k directions, and the others need not be found.
            if values.shape[0] > k and values[k] > RESOLVED * values[0]:
                axes, sd = fix_signs(axes[:k, :], sample.eps), xp.sqrt(values[:k])
                return sample.mean, scale_rows(axes, 1 / sd), scale_rows(axes, sd)
        values, axes = S.scaled(reciprocal(scale)).spectrum()
        # Float32 storage leaves directions of this size in average-referenced recordings.
        rank = int(xp.count_nonzero(values > 1e-12))
        if rank == 0:
            raise ValueError("Every column of X is constant, so it has no sources. Check the data.")
        axes, sd = fix_signs(axes[:rank, :], sample.eps), xp.sqrt(values[:rank])
        whitening = scale_rows(axes, 1 / sd) * reciprocal(scale)
        colouring = scale_rows(axes, sd) * scale
        if k >= rank:
            return sample.mean, whitening, colouring
        leading = xp.linalg.svd(colouring, full_matrices=False)[0].T[:k, :]  # the principal ones
        leading = scale_rows(leading, signs(leading @ colouring, sample.eps))
        return sample.mean, leading @ whitening, leading @ colouring

    def _publish(
        self,
        X: Array,
        sample: Sample,
        mean: Array,
        whitening: Array,
        unmixing: Array,
        mixing: Array,
    ) -> None:
        xp, variances = namespace(mean), squared_norms(mixing)
        k, order = self.n_components or mixing.shape[0], xp.argsort(-variances, stable=True)
        flips = signs(unmixing * sample.covariance.deviations(), precision(X))
        size = sample.n**-0.5 if self.whiten == "arbitrary-variance" else 1.0
        unmixing, mixing, variances = (
            pad_rows(rows_of(a, order), k)
            for a in (
                scale_rows(unmixing, flips * size),
                scale_rows(mixing, flips / size),
                variances,
            )
        )
        self._set_projection(X, mean, unmixing)
        self._store(
            X,
            _patterns=mixing,
            components_=unmixing,
            mixing_=mixing.T,
            whitening_=pad_rows(whitening, k) * size,
            mean_=mean,
            explained_variance_=variances,
            explained_variance_ratio_=variances / xp.sum(sample.covariance.diagonal()),
            n_components_=k,
        )

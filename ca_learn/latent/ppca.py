"""Probabilistic principal component analysis."""

import math

from ca_learn._base.gaussian import SubspaceModel
from ca_learn._base.parameters import RandomState, component_count, generator, one_of, require_rows
from ca_learn._core.backend import Array, like, namespace, precision, reciprocal
from ca_learn._core.eigen import orthonormal_rows
from ca_learn._core.sample import Sample, describe_for_axes
from ca_learn._solvers.factor import em
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.incomplete_em import incomplete_ppca
from ca_learn._solvers.linear_gaussian import LinearGaussian, overall_scale
from ca_learn._solvers.principal import Axes, axes_of_model, isotropic_noise, principal_axes


class PPCA(SubspaceModel):
    r"""Probabilistic PCA: maximise the likelihood of :math:`x \sim N(m, W W^T + \sigma^2 I)`.

    With eigenpairs :math:`(\lambda, V)` of the covariance, :math:`\sigma^2` is the mean of
    the eigenvalues left out and :math:`W = V_k (\lambda_k - \sigma^2)^{1/2}`. With missing
    values, EM maximises the likelihood of the observed entries.

    Parameters
    ----------
    n_components : int, default=None
        None means two, or as many as the data allow.
    solver : {"auto", "em"}, default="auto"
        "auto" takes the closed form when nothing is missing.
    tol : float, default=1e-6
        EM stops when a cycle raises the log-likelihood per entry by less.
    max_iter : int, default=5000
        The most EM steps.
    random_state : int, RandomState or Generator, default=None
        For the start of ``solver="em"``, and for :meth:`sample`.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        :math:`W^T`, with orthogonal rows. :meth:`transform` is the posterior mean.
    noise_variance_ : float
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        The model's variance along each component, with the divisor n.
    mean_ : array of shape (n_features,)
    n_components_, n_iter_ : int
    loss_curve_ : list of float
        Minus the mean log-likelihood after each step.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import PPCA
    >>> X = load_iris().data
    >>> X[0, 2] = np.nan  # it was 1.4
    >>> PPCA(2).fit(X).impute(X)[0].round(1)
    array([5.1, 3.5, 1.6, 0.2])
    """

    _takes = ("missing", "dask", "device")
    _component_name = "PC"
    _rules = {"solver": one_of("auto", "em")}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 5000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _count(self, n: float, d: int) -> int:
        require_rows(n, 2, "a covariance")
        return component_count(self.n_components, 2, d, n, "min(n_samples, n_features)")

    def _describe(self, X: Array, weights: Array) -> Sample:
        return describe_for_axes(X, weights, self.n_components or 2)

    def _solve(self, sample: Sample, X: Array) -> None:
        S, xp, d = sample.covariance, namespace(sample.mean), X.shape[1]
        k = self._count(sample.n, d)
        if self.solver == "auto":
            found = principal_axes(S, k, sample.eps, sample.variance_outside())
            noise = isotropic_noise(found, S.rounding)
            spread = xp.where(found.variances > noise, found.variances, noise)
            log_det = float(xp.sum(xp.log(spread))) + (d - k) * math.log(noise)
            distance = float(xp.sum(found.variances / spread)) + found.remainder / noise
            self._solved_directly((d * math.log(2 * math.pi) + log_det + distance) / 2)
            self._publish(X, sample.mean, found, noise)
            return
        unit = overall_scale(S.diagonal())
        S = S.scaled(1 / unit)
        start = S.times(like(generator(self.random_state).standard_normal((k, d)), unit))
        start, floor = orthonormal_rows(start), 1e-12
        # Noise above a component's variance would shrink it to a saddle, so it starts at its floor.
        # Slow gains hide a longer way to go, and these cycles are cheap.
        steps = em(S, start, 0 * unit + floor, floor, self.tol * 1e-4, isotropic=True)

        def publish(ppca: PPCA, state: tuple[Array, Array]) -> None:
            ppca._publish_em(X, sample.mean, LinearGaussian(0 * unit, *state), unit)

        self._iterate(
            [self._in_units(steps, d * math.log(float(unit[0]) * (2 * math.pi) ** 0.5))], publish
        )

    def _solve_incomplete(self, data: Incomplete) -> None:
        k, unit = self._count(data.n, data.X.shape[1]), overall_scale(data.variances)
        steps = incomplete_ppca(data, unit, k, self.tol)
        self._iterate(
            [self._in_units(steps, data.log_scales(unit))],
            lambda ppca, model: ppca._publish_em(data.X, data.mean, model, unit),
        )

    def _publish_em(self, X: Array, origin: Array, model: LinearGaussian, unit: Array) -> None:
        noise = float(model.noise[0] * unit[0] ** 2)
        found = axes_of_model(model.loadings * unit, noise, model.loadings.shape[0], precision(X))
        self._publish(X, origin + model.mean * unit, found, noise)

    def _publish(self, X: Array, mean: Array, found: Axes, noise: float) -> None:
        model = LinearGaussian.isotropic(mean, found.variances, found.axes, noise)
        self._set_model(X, model)
        self._set_projection(X, mean, model.regression_weights())
        self._subspace = found.axes, reciprocal(found.variances), 1 + 0 * mean
        self._store(
            X,
            _patterns=model.loadings,
            components_=model.loadings,
            noise_variance_=noise,
            explained_variance_=found.variances,
            explained_variance_ratio_=found.variances / (found.total or 1.0),
        )

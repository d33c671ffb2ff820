"""Maximum-likelihood factor analysis."""

import math
import warnings

import numpy as np

from ca_learn._base.gaussian import GaussianModel
from ca_learn._base.parameters import (
    ARRAY,
    NONE,
    RandomState,
    component_count,
    number,
    one_of,
    require_rows,
)
from ca_learn._base.report import component_names, matrix_table
from ca_learn._base.summary import Summary
from ca_learn._base.validation import finite_vector
from ca_learn._core.backend import Array, count, double, namespace, precision, reciprocal, to_numpy
from ca_learn._core.covariance import Covariance
from ca_learn._core.moments import Moments
from ca_learn._core.sample import Sample, describe, from_moments
from ca_learn._core.whitening import Whitening
from ca_learn._solvers import inference
from ca_learn._solvers.factor import canonical, factor_analysis
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.incomplete_em import incomplete_factors
from ca_learn._solvers.linear_gaussian import LinearGaussian, units_of
from ca_learn._solvers.rotation import explained_variances, rotation_matrix

_HEYWOOD = 0.005


class FactorAnalysis(GaussianModel):
    r"""Factor analysis: maximise the likelihood of :math:`x \sim N(m, W W^T + \Psi)`, :math:`\Psi`
    diagonal.

    The fit is by accelerated EM on the correlation matrix, so that no column's units
    matter, and finishes with scoring steps on the uniquenesses.

    Parameters
    ----------
    n_components : int, default=None
        None counts the correlation eigenvalues above :math:`(1 + \sqrt{d/n})^2`, the
        largest that noise would give, and takes at least one.
    rotation : {"varimax", "quartimax", "promax", "oblimin"}, default=None
        With Kaiser's normalisation. The last two let the factors correlate.
    scores : {"regression", "bartlett"}, default="regression"
        What :meth:`transform` returns: the posterior mean, or the unbiased estimate.
    min_uniqueness : float, default=1e-6
        The floor on the uniquenesses. R's ``factanal`` uses 0.005.
    noise_variance_init : array-like of shape (n_features,), default=None
        A start for the noise variances, on complete data.
    tol : float, default=1e-8
        Stop when an iteration raises the log-likelihood per entry by less.
    max_iter : int, default=5000
    random_state : int, RandomState or Generator, default=None
        For :meth:`sample`; the fit draws nothing.
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The loadings in the input's units.
    noise_variance_, mean_ : array of shape (n_features,)
    loadings_ : array of shape (n_features, n_components)
        On the correlation scale, as are the next three.
    uniquenesses_, communalities_ : array of shape (n_features,)
    explained_variance_ : array of shape (n_components,)
    factor_correlation_ : array of shape (n_components, n_components)
    heywood_ : bool array of shape (n_features,)
        Where the uniqueness is at or under 0.005.
    n_components_, n_iter_ : int
    loss_curve_, loglike_ : list of float
        After each iteration: minus the mean log-likelihood, and the total log-likelihood.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ca_learn import FactorAnalysis
    >>> fa = FactorAnalysis(3, rotation="varimax").fit(load_wine().data)
    >>> fa.uniquenesses_[:4].round(2)
    array([0.39, 0.73, 0.52, 0.07])
    """

    _takes = ("missing", "dask", "device")
    _component_name = "F"
    _rules = {
        "scores": one_of("regression", "bartlett"),
        "min_uniqueness": number(0, 1, strict=True),
        "noise_variance_init": ARRAY | NONE,
    }
    loadings_: Array
    uniquenesses_: Array
    explained_variance_: Array
    factor_correlation_: Array

    def __init__(
        self,
        n_components: int | None = None,
        *,
        rotation: str | None = None,
        scores: str = "regression",
        min_uniqueness: float = 1e-6,
        noise_variance_init: Array = None,
        tol: float = 1e-8,
        max_iter: int = 5000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.rotation = rotation
        self.scores = scores
        self.min_uniqueness = min_uniqueness
        self.noise_variance_init = noise_variance_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _describe(self, X: Array, weights: Array) -> Sample:
        return describe(X, weights)

    def _count(self, correlation: Covariance, n: float) -> int:
        require_rows(n, 2, "a correlation")
        d, varying = correlation.rounding.shape[0], count(correlation.diagonal() > 0)
        if self.n_components is None:
            return max(count(correlation.spectrum()[0] > (1 + math.sqrt(varying / n)) ** 2), 1)
        k = component_count(self.n_components, d, d, n, "min(n_samples, n_features)")
        if (d - k) ** 2 < d + k:
            warnings.warn(
                f"{d} features do not identify n_components={k} factors: other loadings "
                "fit as well as these. Ask for fewer factors.",
                stacklevel=2,
            )
        return k

    def _solve(self, sample: Sample, X: Array) -> None:
        xp, deviations = namespace(sample.mean), sample.covariance.deviations()
        R = sample.covariance.scaled(reciprocal(deviations))
        k, unit, start = self._count(R, sample.n), units_of(deviations), None
        if self.noise_variance_init is not None:
            start = (
                double(finite_vector(self.noise_variance_init, "noise_variance_init", unit))
                / unit**2
            )
        steps = factor_analysis(R, k, self.min_uniqueness, self.tol, start)

        def publish(fa: FactorAnalysis, state: tuple[Array, Array]) -> None:
            fa._publish(X, sample.mean, deviations, LinearGaussian(0 * unit, *state))

        log_scales = float(xp.sum(xp.log(unit * (2 * math.pi) ** 0.5)))
        self._iterate([self._in_units(steps, log_scales)], publish)
        self.loglike_ = (-sample.n * np.array(self.loss_curve_)).tolist()

    def _solve_incomplete(self, data: Incomplete) -> None:
        deviations = namespace(data.X).sqrt(data.variances)
        unit = units_of(deviations)
        filled = data.filled(deviations, describe)
        R = filled.scaled(reciprocal(filled.deviations()))
        k = self._count(R, data.n)
        steps = incomplete_factors(data, unit, R, k, self.min_uniqueness, self.tol)
        self._iterate(
            [self._in_units(steps, data.log_scales(unit))],
            lambda fa, model: fa._publish(data.X, data.mean, deviations, model),
        )
        self.loglike_ = (-data.n * np.array(self.loss_curve_)).tolist()

    def _publish(
        self, X: Array, origin: Array, deviations: Array, standard: LinearGaussian
    ) -> None:
        xp, unit, varies = namespace(origin), units_of(deviations), deviations > 0
        W, noise = canonical(standard.loadings, standard.noise), standard.noise
        model = LinearGaussian(origin + standard.mean * unit, W * unit, noise * unit**2)
        T = rotation_matrix(W, self.rotation, precision(X))
        if self.scores == "regression":
            weights = model.regression_weights()
        else:  # in the canonical basis, W diag(noise)^-1 W' is diagonal
            weights = reciprocal(xp.sum(W * W / noise, axis=1))[:, None] * W / noise / unit
        self._set_model(X, model)
        self._set_projection(X, model.mean, xp.linalg.inv(T).T @ weights)
        uniquenesses = xp.where(varies, noise, 1.0)
        self._store(
            X,
            _patterns=T @ model.loadings,
            components_=T @ model.loadings,
            noise_variance_=model.noise,
            loadings_=(T @ W).T,
            uniquenesses_=uniquenesses,
            communalities_=xp.sum(W * W, axis=0),
            explained_variance_=explained_variances(T @ W, T),
            factor_correlation_=xp.linalg.inv(T @ T.T),
            heywood_=uniquenesses <= _HEYWOOD * (1 + 1e-9),
        )

    def _add_to(self, summary: Summary) -> None:
        L, Phi = to_numpy(double(self.loadings_)), to_numpy(double(self.factor_correlation_))
        (d, k), names = L.shape, component_names(self, L.shape[1])
        shares = to_numpy(self.explained_variance_) / d
        summary["components"].columns.update(share=shares, cumulative=np.cumsum(shares))
        if self.rotation in ("promax", "oblimin"):
            summary.tables["factor correlations"] = matrix_table("factor", names, names, Phi)
        sample = self._moments and from_moments(Moments(**self._moments))
        if not sample or d < 2 or (white := Whitening(sample.covariance)).rank < d:
            summary.facts["tests"] = "need complete rows and independent columns"
            return
        root = to_numpy(white.root() / white.deviations)
        R = root.T @ root
        summary.facts["KMO"] = inference.sampling_adequacy(R)
        tests = {"sphericity (Bartlett)": inference.sphericity(R, sample.n)}
        if (d - k) ** 2 > d + k:
            model = L @ Phi @ L.T + np.diag(to_numpy(self.uniquenesses_))
            tests["the factors suffice"] = inference.factor_fit(R, model, k, sample.n)
        columns = "chi_square", "dof", "p_value"
        summary.tables["tests"] = matrix_table(
            "hypothesis", list(tests), columns, np.array(list(tests.values()))
        )

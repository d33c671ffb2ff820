"""Principal component analysis."""

from functools import partial
from numbers import Integral
from typing import Any

from scipy import sparse

from ca_learn._base.gaussian import SubspaceModel
from ca_learn._base.parameters import (
    FLAG,
    RandomState,
    TooFewRowsError,
    component_count,
    generator,
    integer,
    number,
    one_of,
    require_rows,
)
from ca_learn._core.backend import (
    Array,
    beside,
    cast,
    count,
    is_dask,
    namespace,
    precision,
    reciprocal,
    scale_rows,
)
from ca_learn._core.moments import Moments
from ca_learn._core.sample import Sample, choose_route, describe_for_axes, from_moments
from ca_learn._solvers import principal
from ca_learn._solvers.incomplete import Incomplete
from ca_learn._solvers.incomplete_em import incomplete_ppca
from ca_learn._solvers.linear_gaussian import LinearGaussian, overall_scale
from ca_learn._solvers.rotation import explained_variances, rotation_matrix


class PCA(SubspaceModel):
    r"""Principal component analysis: minimise :math:`\|X_c - X_c W W^T\|^2` with :math:`W^T W = I`.

    The axes :math:`W` are the leading eigenvectors of the covariance. They are exact
    whatever the data's offset and units. Components past the numerical rank score zero.
    With missing values the axes are those of :class:`PPCA`, since least squares would
    overfit the gaps.

    Parameters
    ----------
    n_components : int, float or "mle", default=None
        How many components, or the share of the variance that they must exceed, or Minka's
        choice. None keeps ``min(n_samples, n_features)``.
    whiten : bool, default=False
        Give the scores unit variance.
    center : bool, default=True
        False gives the truncated SVD.
    scale : bool, default=False
        Divide each column by its standard deviation first.
    rotation : {"varimax", "quartimax", "promax", "oblimin"}, default=None
        Rotate the loadings toward simple structure.
    svd_solver : str, default="auto"
        "full" (the SVD of the data), "covariance_eigh" or "snapshot" (the d x d or n x n Gram
        matrix), "arpack" (Lanczos iteration) or "randomized" (a sketch, and the only one that
        approximates). "auto" takes the cheapest exact one.
    tol : float, default=1e-6
        With missing values, EM stops when the log-likelihood per entry gains less.
    max_iter : int, default=5000
        The most EM steps.
    random_state : int, RandomState or Generator, default=None
        For "randomized", and for :meth:`sample`.
    verbose : bool, default=False
        Show a progress bar during EM.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
        The axes. After a rotation, the weights that give the rotated scores.
    loadings_ : array of shape (n_features, n_components)
        The axes times their standard deviations: correlations, if `scale` is set.
    explained_variance_, explained_variance_ratio_ : array of shape (n_components,)
        With the divisor n - 1. They follow the rotation.
    singular_values_ : array of shape (n_components,)
    noise_variance_ : float
        The mean of the other ``min(n_samples, n_features) - n_components`` variances.
    mean_, scale_ : array of shape (n_features,)
        `scale_` is None unless `scale` is set.
    n_components_, n_samples_, n_iter_ : int
    svd_solver_ : str
        The route taken; "em" with missing values.
    loss_curve_ : list of float
        The variance left out; under EM, minus the log-likelihood after each step.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import PCA
    >>> pca = PCA(2).fit(load_iris().data)
    >>> pca.explained_variance_ratio_.round(3)
    array([0.925, 0.053])
    """

    _takes = ("missing", "sparse", "dask", "device")
    _component_name = "PC"
    _rules = {
        "n_components": integer(1) | number(0, 1, strict=True) | one_of("mle", None),
        "svd_solver": one_of("auto", "full", "covariance_eigh", "snapshot", "arpack", "randomized"),
        **dict.fromkeys(("whiten", "center", "scale"), FLAG),
    }

    def __init__(
        self,
        n_components: Any = None,
        *,
        whiten: bool = False,
        center: bool = True,
        scale: bool = False,
        rotation: str | None = None,
        svd_solver: str = "auto",
        tol: float = 1e-6,
        max_iter: int = 5000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.center = center
        self.scale = scale
        self.rotation = rotation
        self.svd_solver = svd_solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _fixed_count(self) -> int | None:
        return int(self.n_components) if isinstance(self.n_components, Integral) else None

    def _most_components(self, n: float, d: int) -> int:
        require_rows(n, 2, "a variance")
        if self.n_components == "mle" and n < d:
            raise TooFewRowsError(
                "n_components='mle' is only supported if n_samples >= n_features. Give a "
                "number, or a share of the variance."
            )
        return component_count(self._fixed_count(), d, d, n, "min(n_samples, n_features)")

    def _describe(self, X: Array, weights: Array) -> Sample:
        route = self.svd_solver
        k = X.shape[1] if self.n_components in (None, "mle") else self._fixed_count()
        if is_dask(X) and route not in ("auto", "covariance_eigh"):
            raise ValueError(f"svd_solver={route!r} cannot stream a Dask array. Use 'auto'.")
        if sparse.issparse(X) and route in ("full", "snapshot"):
            raise ValueError(f"svd_solver={route!r} would make sparse X dense. Use 'auto'.")
        self.svd_solver_ = choose_route(X, k) if route == "auto" else route
        rng = generator(self.random_state) if route == "randomized" else None
        return describe_for_axes(X, weights, k, self.svd_solver_, self.center, rng)

    def _sample_of(self, found: Moments) -> Sample:
        return from_moments(found, self.center)

    def _solve(self, sample: Sample, X: Array) -> None:
        covariance, n = sample.covariance, sample.n
        k = self._most_components(n, X.shape[1])
        scale = None
        if self.scale:
            scale = covariance.deviations() * (n / (n - 1)) ** 0.5
            covariance = covariance.scaled(reciprocal(scale))
        if sample.moments.scatter.ndim == 2:
            self.svd_solver_ = "covariance_eigh"
        outside = sample.variance_outside(1.0 if scale is None else reciprocal(scale))
        leading = partial(principal.principal_axes, covariance, eps=sample.eps, outside=outside)
        if not isinstance(self.n_components, float):
            found = leading(k)
        elif self.svd_solver_ == "arpack":
            found = principal.axes_for_share(leading, self.n_components, k)
        else:
            found = leading(k, share=self.n_components)
        found = self._chosen(found, n, count(covariance.diagonal() > covariance.rounding))
        self._solved_directly(found.remainder * n / (n - 1))
        self._publish(X, found, n, sample.mean, scale, covariance.rounding, sample.eps)

    def _chosen(self, found: principal.Axes, n: float, d: int) -> principal.Axes:
        if self.n_components == "mle":
            return found.truncated(principal.minka_count(found.variances, n, d))
        if self.n_components is None or self._fixed_count():
            return found
        return found.truncated(principal.count_for_share(found, self.n_components))

    def _solve_incomplete(self, data: Incomplete) -> None:
        xp, n, d, eps = namespace(data.X), data.n, data.X.shape[1], precision(data.X)
        k = self._most_components(n, d)
        if not self.center:
            data = data._replace(mean=0 * data.mean, variances=data.variances + data.mean**2)
        scale = xp.sqrt(data.variances * n / (n - 1)) if self.scale else None
        unit = overall_scale(data.variances) if scale is None else xp.where(scale > 0, scale, 1.0)
        to_axes = float(unit[0]) if scale is None else 1.0

        def publish(pca: PCA, model: LinearGaussian) -> None:
            noise = float(model.noise[0]) * to_axes**2
            found = principal.axes_of_model(model.loadings * to_axes, noise, k, eps)
            mean = data.mean + model.mean * unit
            pca._publish(data.X, pca._chosen(found, n, d), n, mean, scale, 0 * mean, eps)

        self.svd_solver_ = "em"
        steps = incomplete_ppca(data, unit, k, self.tol, self.center)
        self._iterate([self._in_units(steps, data.log_scales(unit))], publish)

    def _publish(
        self,
        X: Array,
        found: principal.Axes,
        n: float,
        mean: Array,
        scale: Array,
        rounding: Array,
        eps: float,
    ) -> None:
        xp, (k, d), unbias = namespace(mean), found.axes.shape, n / (n - 1)
        found = principal.Axes(found.variances * unbias, found.axes, found.remainder * unbias)
        variances, axes = found.variances, found.axes
        units = 1 + 0 * mean if scale is None else xp.where(scale > 0, scale, 1.0)
        model = LinearGaussian.isotropic(
            mean, variances, axes, principal.isotropic_noise(found, rounding)
        )
        if scale is not None:
            model = LinearGaussian(mean, model.loadings * units, model.noise * units**2)
        self._set_model(X, model)
        self._subspace = axes, reciprocal(variances), 1 / units

        sd = xp.sqrt(variances)
        loadings, components = scale_rows(axes, sd), axes
        if self.rotation is not None:
            T = rotation_matrix(loadings, self.rotation, eps)
            standard = xp.linalg.inv(T).T @ scale_rows(axes, reciprocal(sd))
            loadings = T @ loadings
            variances = beside(explained_variances(loadings, T), mean)
            sd = xp.sqrt(variances)
            components = scale_rows(standard, sd)
        weights = components
        patterns = scale_rows(loadings, reciprocal(sd)) if self.rotation else axes
        if self.whiten:
            weights, patterns = scale_rows(components, reciprocal(sd)), loadings
        elif not xp.all(sd > 0):
            weights = scale_rows(components, cast(sd > 0, sd.dtype))
        if scale is not None:
            weights, patterns = weights / units, patterns * units
        self._set_projection(X, mean, weights)
        self._store(
            X,
            _patterns=patterns,
            components_=components,
            loadings_=loadings.T,
            explained_variance_=variances,
            explained_variance_ratio_=variances / (found.total or 1.0),
            singular_values_=sd * (n - 1) ** 0.5,
            noise_variance_=found.remainder / max(min(n, d) - k, 1),
            scale_=None if scale is None else units,
            n_samples_=round(n),
        )

"""From data to their size, mean and covariance, in the form that costs least."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ca_learn._core.backend import (
    EPS,
    Array,
    cast,
    double,
    is_dask,
    less_row,
    namespace,
    precision,
    reciprocal,
    scale_rows,
    squared_norms,
    sum_type,
    zeros,
)
from ca_learn._core.blocks import add, in_memory, is_streamed, reduce_rows
from ca_learn._core.conventions import rounding_variance
from ca_learn._core.covariance import Covariance, FactoredCovariance, MatrixCovariance
from ca_learn._core.deflation import resolved_share
from ca_learn._core.eigen import (
    THIN_PRODUCT,
    dense_cost,
    krylov_cost,
    krylov_pays,
    matrix_product_cost,
    orthonormal_rows,
)
from ca_learn._core.implicit import ImplicitCovariance
from ca_learn._core.memory import require_square
from ca_learn._core.moments import ONE_CLASS, Moments, can_stay_single, effective_size, moments
from ca_learn._core.projection import centred_product
from ca_learn._core.tall import TallCovariance
from ca_learn._core.thin import outgrows_cache
from ca_learn._core.threads import serial_blas
from ca_learn._core.wide import WideCovariance, column_moments, side_by_side


class Sample(NamedTuple):
    """All that a method which fits from moments needs to know of the data."""

    moments: Moments  # with a d x d scatter only if that was formed
    covariance: Covariance  # pooled about the class means, and divided by n
    mean: Array
    rows: tuple[Array, Array] | None = None  # X and its weights, if multiplied in float32

    def variance_outside(self, factors: Array = 1.0) -> Callable[[Array], float] | None:
        """A function from axes to the variance that they leave of the columns times `factors`."""
        if self.rows is None:
            return None
        X, weights = self.rows

        def measure(axes: Array) -> float:
            basis = orthonormal_rows(axes).T

            def of_block(block: Array, w: Array) -> float:
                Y = less_row(double(block), self.mean)
                Y *= factors
                left = squared_norms(Y) - squared_norms(Y @ basis)
                return float(namespace(Y).sum(left if w is None else left * w))

            total = reduce_rows(of_block, add, X, weights, min_rows=4 * axes.shape[0])
            return max(total / self.moments.weight, 0.0)

        return measure

    @property
    def n(self) -> float:
        return effective_size(self.moments.weight, self.moments.n_rows)

    @property
    def eps(self) -> float:
        return self.moments.eps


def _present(found: Moments | None) -> Moments:
    if found is None:
        raise ValueError("X has 0 samples with a weight above zero; give at least 1.")
    return found


def _rounding(found: Moments) -> Array:
    return rounding_variance(found.mean, found.variances, found.eps, found.n_rows)


def from_moments(found: Moments | None, center: bool = True) -> Sample:
    found = _present(found)
    matrix, mean = found.scatter / found.weight, found.mean
    if not center:
        matrix, mean = matrix + mean * mean[:, None], 0 * mean
    return Sample(found, MatrixCovariance(matrix, _rounding(found)), mean)


def from_matrix(matrix: Array, n: int, mean: Array) -> Sample:
    """A sample known by its unbiased covariance, as papers print it."""
    weights = zeros(1, mean) + n
    scatter = double(matrix) * (n - 1)
    offsets = 0 * mean[None, :]
    return from_moments(Moments(n, ONE_CLASS, weights, mean, offsets, scatter, precision(matrix)))


def _row_scale(X: Array, weights: Array, total: float) -> Array:
    if weights is None:
        return double(zeros(X.shape[0], X)) + total**-0.5
    return namespace(weights).sqrt(weights / total)


def is_wide(X: Array, d: int) -> bool:
    """Whether to work from the n x n side. Streamed rows can only give d x d moments."""
    return not is_dask(X) and d > X.shape[0]


def describe(
    X: Array, weights: Array = None, labels: Array = None, second_view: Array = None
) -> Sample:
    """The sample for methods that whiten: from moments, or from the rows when wide."""
    d = X.shape[1] + (0 if second_view is None else second_view.shape[1])
    if not is_wide(X, d) or sparse.issparse(X) or sparse.issparse(second_view):
        return from_moments(moments(X, weights, labels, second_view=second_view))
    views = [X] if second_view is None else [X, second_view]
    found = _present(column_moments(views, weights, labels))
    # A label whose rows have no weight is in no class, and any mean will do.
    codes = np.searchsorted(found.classes, [0] if labels is None else labels) % len(found.classes)
    return Sample(found, _centred(views, found, weights, namespace(X).float64, codes), found.mean)


def describe_for_passes(X: Array, weights: Array, second_view: Array, cost: float) -> Sample:
    """`describe`, for a method whose products with the rows `cost` so much an entry of X.

    Moments let `partial_fit` go on, so they are given up only for twice the speed.
    """
    views, d = [X, second_view], X.shape[1] + second_view.shape[1]
    if is_wide(X, d) or not all(map(in_memory, views)) or d * d < 2 * cost * X.shape[1]:
        return describe(X, weights, second_view=second_view)
    found = _present(side_by_side([moments(view, weights, diagonal=True) for view in views]))
    return Sample(
        found, _centred(views, found, weights, np.float64, form=TallCovariance), found.mean
    )


def wide_covariance(X: Array, dtype: Any) -> WideCovariance:
    """Of dense rows without weights, with arithmetic in `dtype`."""
    found = _present(column_moments([X], None, None, single=dtype != namespace(X).float64))
    return _centred([X], found, None, dtype)


def _centred(
    views: list[Array],
    found: Moments,
    weights: Array,
    dtype: Any,
    codes: np.ndarray = ONE_CLASS,
    form: type[WideCovariance] = WideCovariance,
) -> WideCovariance:
    row_scale = _row_scale(views[0], weights, found.weight)
    by_column = found.origin, found.offsets, found.variances, _rounding(found)
    return form(views, dtype, codes, row_scale, *by_column)


def choose_route(X: Array, k: int | None) -> str:
    """The exact route to k principal axes with the lowest estimated cost."""
    n, d = X.shape
    if is_dask(X) or (is_streamed(X) and n >= d):
        return "covariance_eigh"
    explicit, product = _route_costs(X, k)
    if k is not None and krylov_pays(min(n, d), k, product, explicit, X):
        return "arpack"
    if n >= d:
        return "covariance_eigh"
    return "arpack" if sparse.issparse(X) else "snapshot"


def _route_costs(X: Array, k: int | None) -> tuple[float, float]:
    """The cost of solving through the smaller Gram matrix, and of one Krylov product."""
    size = min(X.shape)
    k = min(k or size, size)
    solve = min(dense_cost(size, k), krylov_cost(size, k, matrix_product_cost(size)))
    if sparse.issparse(X):  # an indirect multiply-add costs as much as tens of dense ones
        return solve + 200 * X.nnz**2 / X.shape[0], 60 * X.nnz
    entries = X.shape[0] * X.shape[1]
    # Compiled loops do not copy X into panels, which shows once memory is not the limit.
    each = 4 * (2 if k >= 8 and outgrows_cache(X, entries) else THIN_PRODUCT)
    return solve + entries * size, each * entries


def describe_for_axes(
    X: Array,
    weights: Array,
    k: int | None,
    route: str = "auto",
    center: bool = True,
    rng: np.random.Generator | None = None,
) -> Sample:
    """The sample for methods that want k principal axes, exact however small they are.

    None is for a number that the spectrum will decide.
    """
    route = choose_route(X, k) if route == "auto" else route
    sample = _by_route(X, weights, k, route, center, rng)
    single = getattr(sample.covariance, "eps", sample.eps) > EPS and not sparse.issparse(X)
    return sample._replace(rows=(X, weights)) if single else sample


def _by_route(
    X: Array,
    weights: Array,
    k: int | None,
    route: str,
    center: bool,
    rng: np.random.Generator | None,
) -> Sample:
    if route == "covariance_eigh":
        single = center and (3 * (k or 0) < X.shape[1] or _single_may_resolve_all(X))
        return _remeasurable(X, weights, center, single)
    if is_wide(X, X.shape[1]) and not sparse.issparse(X):
        found = _present(column_moments([X], weights, None, single=True))
    else:
        found = _present(moments(X, weights, diagonal=True, single=True))
    mean, rounding = found.mean * float(center), _rounding(found)
    row_scale = _row_scale(X, weights, found.weight)
    variances = found.variances + (found.mean - mean) ** 2

    def explicit() -> Covariance:
        if route == "arpack" and X.shape[0] >= X.shape[1]:
            return _remeasurable(X, weights, center, center).covariance
        require_square(min(X.shape), 4, X, "Ask for fewer components.")
        rows: FactoredCovariance
        if center:
            rows = _centred([X], found, weights, sum_type(X))
        else:
            plain = scale_rows(cast(X, sum_type(X)), cast(row_scale, sum_type(X)))
            rows = FactoredCovariance(plain, rounding)
        # Single precision cannot resolve the null direction that centring leaves among all n.
        if route == "full" or (k or X.shape[0]) >= X.shape[0] or not is_wide(X, X.shape[1]):
            rows = rows.in_double()
        rows.by_svd = route == "full"
        return rows

    if route in ("full", "snapshot"):
        return Sample(found, explicit(), mean)
    source = double(X) if sparse.issparse(X) else X
    implicit = ImplicitCovariance(source, mean, row_scale, 1 + 0 * mean, variances, rounding)
    if route == "randomized":
        implicit.sketch = rng
    elif not sparse.issparse(X):
        if krylov_cost(min(X.shape), k or min(X.shape), 0) == np.inf:
            return Sample(found, explicit(), mean)
        cost, product = _route_costs(X, k)
        implicit.explicit, implicit.budget = explicit, cost / product
    return Sample(found, implicit, mean)


def _single_may_resolve_all(X: Array) -> bool:
    """By a few rows: whether no column nearly follows from others, or it would all be redone."""
    n, d = X.shape
    if not in_memory(X) or not can_stay_single(X) or n < 16 * d:
        return False
    some = double(X[:: n // (4 * d)])
    some -= some.mean(axis=0)
    with serial_blas():
        S = some.T @ some
        least = resolved_share(precision(X)) / 4  # as 4 d rows show a quarter of the least variance
        S.flat[:: d + 1] = S.diagonal() * (1 - least) + (S.diagonal() == 0)
        return not lapack.dpotrf(S.T, overwrite_a=True)[1]


def _remeasurable(X: Array, weights: Array, center: bool, single: bool) -> Sample:
    if is_dask(X):
        return from_moments(moments(X, weights), center)
    sample = from_moments(moments(X, weights, single=single), center)
    total = sample.moments.weight

    def remeasure(basis: Array) -> Array:
        def of_block(block: Array, w: Array) -> Array:
            along = centred_product(double(block), sample.mean, basis.T)
            along *= _row_scale(block, w, total)[:, None]
            return along.T @ along

        if basis is None:
            return from_moments(moments(X, weights), center).covariance.matrix  # type: ignore[attr-defined]
        return reduce_rows(of_block, add, X, weights, width=basis.shape[0], min_rows=256)

    matrix, rounding = sample.covariance.matrix, sample.covariance.rounding  # type: ignore[attr-defined]
    eps = precision(X) if single and can_stay_single(X) else EPS
    if eps > EPS:  # what was left of the means cancelled in the products, and in long sums
        left = sample.moments.offsets[0, :] ** 2 * reciprocal(sample.moments.variances)
        eps *= 1 + 8 * min(float(namespace(left).max(left)), 8.0)
    return sample._replace(covariance=MatrixCovariance(matrix, rounding, remeasure, eps))

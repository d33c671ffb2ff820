"""From data to their size, mean and covariance, in the form that costs least."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    EPS,
    Array,
    count,
    dense,
    device,
    double,
    indicator,
    is_dask,
    like,
    namespace,
    on_device,
    precision,
    rows_of,
    squared_norms,
    stack,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import add, is_streamed, map_rows, reduce_rows, row_blocks
from ca_learn._core.conventions import rounding_variance
from ca_learn._core.covariance import Covariance, FactoredCovariance, MatrixCovariance
from ca_learn._core.eigen import THIN_PRODUCT, dense_cost, krylov_cost
from ca_learn._core.implicit import ImplicitCovariance
from ca_learn._core.memory import require_square
from ca_learn._core.moments import Moments, effective_size, moments
from ca_learn._core.products import centred_product
from ca_learn._core.threads import parallel_map


class Sample(NamedTuple):
    """All that a method which fits from moments needs to know of the data."""

    moments: Moments  # with a d x d scatter only if that was formed
    covariance: Covariance  # pooled about the class means, and divided by n
    mean: Array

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
    xp, scatter = namespace(found.scatter), found.scatter
    variances = (scatter if scatter.ndim == 1 else xp.linalg.diagonal(scatter)) / found.weight
    return rounding_variance(found.mean, variances, found.eps, found.n_rows)


def from_moments(found: Moments | None, center: bool = True) -> Sample:
    found = _present(found)
    matrix, mean = found.scatter / found.weight, found.mean
    if not center:
        matrix, mean = matrix + mean * mean[:, None], 0 * mean
    return Sample(found, MatrixCovariance(matrix, _rounding(found)), mean)


def from_matrix(matrix: Array, n: int, mean: Array) -> Sample:
    """A sample known by its unbiased covariance, as papers print it."""
    weights, classes = zeros(1, mean) + n, np.zeros(1, dtype=np.intp)
    scatter = double(matrix) * (n - 1)
    offsets = 0 * mean[None, :]
    return from_moments(Moments(n, classes, weights, mean, offsets, scatter, precision(matrix)))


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
    return _describe_wide([X] if second_view is None else [X, second_view], weights, labels)


def _describe_wide(views: list[Array], weights: Array, labels: Array) -> Sample:
    """Keep the centred rows. A run of columns goes through every step while it is in cache."""
    xp, n, reference = namespace(views[0]), views[0].shape[0], double(zeros(0, views[0]))
    masses = zeros(n, reference) + 1 if weights is None else weights
    labels = np.zeros(n, np.intp) if labels is None else labels
    classes = np.unique(labels[to_numpy(masses > 0)])
    # A label whose rows have no weight is in no class, and any mean will do.
    codes = np.searchsorted(classes, labels) % len(classes)
    members = indicator(codes, len(classes), reference) * masses
    totals, anchor = xp.sum(members, axis=1), int(xp.argmax(masses))
    averaging, row_scale = members / totals[:, None], xp.sqrt(masses / xp.sum(masses))[:, None]
    ends = np.cumsum([0, *(view.shape[1] for view in views)]).tolist()
    rows = xp.empty((n, ends[-1]), dtype=xp.float64, device=device(reference))

    def centre_columns(job: tuple[Array, int, slice]) -> tuple[Array, Array, Array]:
        view, shift, part = job
        origin, place = double(view[anchor, part]), slice(shift + part.start, shift + part.stop)
        if on_device(rows):
            block = double(view[:, part]) - origin
        else:
            block = np.subtract(view[:, part], origin, out=rows[:, place])
        offsets = averaging @ block
        block -= offsets if len(classes) == 1 else rows_of(offsets, codes)
        block *= row_scale
        if on_device(rows):
            rows[:, place] = block
        return origin, offsets, squared_norms(block.T)

    jobs = [
        (view, shift, part)
        for view, shift in zip(views, ends, strict=False)
        for part in row_blocks(view.T, min_rows=2**19 // n + 1)
    ]
    parts = parallel_map(centre_columns, jobs) if len(jobs) > 2 else list(map(centre_columns, jobs))
    origin, offsets, variances = (stack(list(each), axis=-1) for each in zip(*parts, strict=True))
    scatter, eps = variances * xp.sum(totals), max(map(precision, views))
    found = Moments(count(masses > 0), classes, totals, origin, offsets, scatter, eps)
    return Sample(
        found, FactoredCovariance(rows, _rounding(found), variances=variances), found.mean
    )


def choose_route(X: Array, k: int | None) -> str:
    """The exact route to k principal axes with the lowest estimated cost."""
    n, d = X.shape
    if is_dask(X) or (is_streamed(X) and n >= d):
        return "covariance_eigh"
    explicit, product = _route_costs(X, k)
    if k is not None and krylov_cost(min(n, d), k, product) < explicit:
        return "arpack"
    if n >= d:
        return "covariance_eigh"
    return "arpack" if sparse.issparse(X) else "snapshot"


def _route_costs(X: Array, k: int | None) -> tuple[float, float]:
    """The cost of solving through the smaller Gram matrix, and of one Krylov product."""
    size = min(X.shape)
    k = min(k or size, size)
    solve = min(dense_cost(size, k), krylov_cost(size, k, 2 * THIN_PRODUCT * size**2))
    if sparse.issparse(X):  # an indirect multiply-add costs as much as tens of dense ones
        return solve + 200 * X.nnz**2 / X.shape[0], 60 * X.nnz
    entries = X.shape[0] * X.shape[1]
    return solve + entries * size, 4 * THIN_PRODUCT * entries


def describe_for_axes(
    X: Array,
    weights: Array,
    k: int | None,
    route: str = "auto",
    center: bool = True,
    rng: np.random.Generator | None = None,
) -> Sample:
    """The sample for methods that want k principal axes, exact however small they are."""
    route = choose_route(X, k) if route == "auto" else route
    if route == "covariance_eigh":
        return _remeasurable(X, weights, center)
    found = _present(moments(X, weights, diagonal=True, single=True))
    mean, rounding = found.mean * float(center), _rounding(found)
    row_scale = _row_scale(X, weights, found.weight)
    variances = found.scatter / found.weight + (found.mean - mean) ** 2

    def explicit() -> Covariance:
        if route == "arpack" and X.shape[0] >= X.shape[1]:
            return _remeasurable(X, weights, center).covariance
        require_square(min(X.shape), 4, X, "Ask for fewer components.")
        rows = _centred_rows(
            X if route != "snapshot" or X.shape[0] <= X.shape[1] else double(X), mean, row_scale
        )
        return FactoredCovariance(rows, rounding, route == "full", variances)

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


def _centred_rows(X: Array, mean: Array, row_scale: Array) -> Array:
    near = like(mean, X)
    # Left in, the rounding of a float32 mean would be a direction of its own.
    rest = like(mean - double(near), X) if precision(X) > EPS else None

    def of_block(block: Array, scale: Array) -> Array:
        block = dense(block) - near
        if rest is not None:
            block -= rest
        block *= like(scale, block)[:, None]
        return block

    return map_rows(of_block, X, row_scale, width=X.shape[1])


def _remeasurable(X: Array, weights: Array, center: bool) -> Sample:
    if is_dask(X):
        return from_moments(moments(X, weights), center)
    sample = from_moments(moments(X, weights, single=center), center)
    total = sample.moments.weight

    def remeasure(basis: Array) -> Array:
        def of_block(block: Array, w: Array) -> Array:
            along = centred_product(double(block), sample.mean, basis.T)
            along *= _row_scale(block, w, total)[:, None]
            return along.T @ along

        if basis.shape[0] == basis.shape[1]:  # all of it: cheaper without the rotation
            whole = from_moments(moments(X, weights), center).covariance
            return whole.times(basis) @ basis.T
        return reduce_rows(of_block, add, X, weights, width=basis.shape[0], min_rows=256)

    matrix, rounding = sample.covariance.matrix, sample.covariance.rounding  # type: ignore[attr-defined]
    eps = precision(X) if center and not sparse.issparse(X) else EPS
    return sample._replace(covariance=MatrixCovariance(matrix, rounding, remeasure, eps))

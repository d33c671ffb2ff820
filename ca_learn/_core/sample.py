"""From data to their size, mean and covariance, in the form that costs least."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from ca_learn._core.backend import (
    EPS,
    Array,
    beside,
    dense,
    double,
    is_dask,
    like,
    namespace,
    precision,
    rows_of,
    stack,
    zeros,
)
from ca_learn._core.blocks import add, is_streamed, map_rows, reduce_rows, row_blocks
from ca_learn._core.conventions import rounding_variance
from ca_learn._core.covariance import (
    Covariance,
    FactoredCovariance,
    MatrixCovariance,
)
from ca_learn._core.eigen import THIN_PRODUCT, dense_cost, krylov_cost
from ca_learn._core.implicit import ImplicitCovariance
from ca_learn._core.memory import require_square
from ca_learn._core.moments import Moments, block_moments, effective_size, moments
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
    return _describe_wide(X, weights, labels, second_view, d)


def _describe_wide(X: Array, weights: Array, labels: Array, second_view: Array, d: int) -> Sample:
    views = [X] if second_view is None else [X, second_view]
    rows = zeros((X.shape[0], d), double(zeros(0, X)))
    anchor = 0 if weights is None else int(namespace(X).argmax(weights))

    def centre_columns(job: tuple[Array, slice, int]) -> Moments:
        view, part, shift = job
        block = double(view[:, part])
        origin = block[anchor, :]
        block = block - origin
        found = _present(block_moments(block, weights, labels, diagonal=True, near_zero=True))
        if labels is None:
            block -= found.offsets
        else:  # a label whose rows have no weight is in no class, and any mean will do
            codes = np.searchsorted(found.classes, labels) % len(found.classes)
            block -= rows_of(found.offsets, beside(codes, block))
        block *= _row_scale(X, weights, found.weight)[:, None]
        rows[:, part.start + shift : part.stop + shift] = block
        return found._replace(origin=origin)

    # Columns are independent, so a run of them goes through every step while it is in cache.
    jobs = [
        (view, part, shift)
        for view, shift in zip(views, (0, X.shape[1]), strict=False)
        for part in row_blocks(view.T)
    ]
    parts = parallel_map(centre_columns, jobs) if len(jobs) > 2 else list(map(centre_columns, jobs))
    joined = {
        name: stack([getattr(part, name) for part in parts], axis=-1)
        for name in ("origin", "offsets", "scatter")
    }
    found = parts[0]._replace(eps=max(map(precision, views)), **joined)
    return Sample(
        found,
        FactoredCovariance(rows, _rounding(found), variances=found.scatter / found.weight),
        found.mean,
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

    def explicit() -> Covariance:
        if route == "arpack" and X.shape[0] >= X.shape[1]:
            return _remeasurable(X, weights, center).covariance
        require_square(min(X.shape), 4, X, "Ask for fewer components.")
        rows = _centred_rows(
            X if route != "snapshot" or X.shape[0] <= X.shape[1] else double(X), mean, row_scale
        )
        return FactoredCovariance(rows, rounding, by_svd=route == "full")

    if route in ("full", "snapshot"):
        return Sample(found, explicit(), mean)
    variances = found.scatter / found.weight + (found.mean - mean) ** 2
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

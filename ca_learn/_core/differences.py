"""The second moment of the differences of successive rows, across the ends of blocks too."""

from typing import Any, NamedTuple

from ca_learn._core.backend import Array, double, namespace, precision, scale_rows, zeros
from ca_learn._core.blocks import reduce_rows
from ca_learn._core.gram import cross_products
from ca_learn._core.moments import (
    Moments,
    block_moments,
    merge,
    near_zero,
    require_moments,
    rows_per_block,
)
from ca_learn._core.threads import fold


class Differences(NamedTuple):
    scatter: Array  # (d, d)
    weight: float
    first: tuple[Array, Array]  # the end rows, each with its weight
    last: tuple[Array, Array]


def weighted_differences(X: Array, weights: Array) -> tuple[Array, float]:
    """Rows F with F'F the scatter, and its weight: a pair counts as its lighter row."""
    xp, steps = namespace(X), double(X[1:, :]) - double(X[:-1, :])
    if weights is None:
        return steps, steps.shape[0]
    lighter = xp.minimum(weights[1:], weights[:-1])
    return scale_rows(steps, xp.sqrt(lighter)), float(xp.sum(lighter))


def _of_block(X: Array, weights: Array) -> tuple[Moments | None, Differences]:
    eps, X, n = precision(X), double(X), X.shape[0]
    ends = zeros(1, X) + 1 if weights is None else weights
    first, last = (X[:1, :] + 0, ends[:1] + 0), (X[-1:, :] + 0, ends[-1:] + 0)
    if weights is not None or n * X.shape[1] < 2**15 or n < 4:
        found, (steps, weight) = block_moments(X, weights), weighted_differences(X, weights)
        scatter = cross_products(steps)
    else:
        between = cross_products(X[2::2, :] - X[1:-1:2, :])
        found, within = _in_pairs(X[:-1:2, :], X[1::2, :])
        scatter, weight = within + between, n - 1
        if n % 2:
            odd_row: Any = block_moments(X[-1:, :])
            found = merge(found, odd_row)
    return found and found._replace(eps=eps), Differences(scatter, weight, first, last)


def _in_pairs(a: Array, b: Array) -> tuple[Moments, Array]:
    """The moments of the rows of both, and the scatter of b - a.

    The first is made of the second and the midpoints' moments, which spares half a product.
    """
    steps = b - a
    within = cross_products(steps)
    a, origin = near_zero(a)
    steps *= 0.5
    steps += a
    middle: Any = block_moments(steps)
    return middle._replace(
        n_rows=2 * middle.n_rows,
        weights=2 * middle.weights,
        offsets=middle.offsets + middle.origin,
        origin=origin,
        scatter=2 * middle.scatter + within / 2,
    ), within


def merge_differences(a: Differences, b: Differences) -> Differences:
    """`b` follows `a`."""
    xp = namespace(a.scatter)
    seam, weight = weighted_differences(
        *(xp.concat(pair) for pair in zip(a.last, b.first, strict=True))
    )
    return Differences(
        a.scatter + b.scatter + cross_products(seam), a.weight + b.weight + weight, a.first, b.last
    )


def moments_and_differences(X: Array, weights: Array) -> tuple[Moments | None, Differences]:
    """Both in one pass."""
    require_moments(X.shape[1], X)

    def merge_both(
        a: tuple[Any, Differences], b: tuple[Any, Differences]
    ) -> tuple[Any, Differences]:
        return fold(lambda part: part, merge, (a[0], b[0])), merge_differences(a[1], b[1])

    rows = rows_per_block(X.shape[1], X) * (2 if weights is None else 1)  # pairs halve a product
    return reduce_rows(_of_block, merge_both, X, weights, min_rows=rows)

"""The second moment of the differences of successive rows, across the ends of blocks too."""

from typing import Any, NamedTuple

from ca_learn._core.backend import Array, dense, double, namespace, scale_rows, zeros
from ca_learn._core.blocks import reduce_rows
from ca_learn._core.gram import cross_products
from ca_learn._core.moments import Moments, block_moments, merge, require_moments, rows_per_block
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


def block_differences(X: Array, weights: Array) -> Differences:
    steps, weight = weighted_differences(X, weights)
    ends = zeros(1, steps) + 1 if weights is None else weights
    first = (double(dense(X[:1, :])) + 0, ends[:1] + 0)
    last = (double(dense(X[-1:, :])) + 0, ends[-1:] + 0)
    return Differences(steps.T @ steps, weight, first, last)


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

    return reduce_rows(
        lambda block, w: (block_moments(block, w), block_differences(block, w)),
        merge_both,
        X,
        weights,
        min_rows=rows_per_block(X.shape[1], X),
    )

"""The second moment of the differences of successive rows, across the ends of blocks too."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ca_learn._core.backend import Array, double, namespace, precision, read_only, scale_rows, zeros
from ca_learn._core.blocks import reduce_rows, row_major
from ca_learn._core.gram import cross_products
from ca_learn._core.moments import (
    ONE_CLASS,
    Moments,
    block_moments,
    glance,
    merge,
    require_moments,
    rows_per_block,
)
from ca_learn._core.products import worth_compiling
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


def _of_block(in_fours: bool, X: Array, weights: Array) -> tuple[Moments | None, Differences]:
    ends = double(zeros(1, X)) + 1 if weights is None else weights
    first, last = (double(X[:1, :]) + 0, ends[:1] + 0), (double(X[-1:, :]) + 0, ends[-1:] + 0)
    if in_fours:
        of_rows, scatter = _in_fours(X)
        return of_rows, Differences(scatter, len(X) - 1, first, last)
    eps, X = precision(X), double(X)
    found, (steps, weight) = block_moments(X, weights), weighted_differences(X, weights)
    return found and found._replace(eps=eps), Differences(
        cross_products(steps), weight, first, last
    )


def _in_fours(X: np.ndarray) -> tuple[Moments, np.ndarray]:
    """The moments of the rows, and the scatter of their steps, for 5/4 products in place of two.

    The cosine transform of four rows keeps their scatter, and that of their three steps is
    the same sum with a weight for each cosine.
    """
    from ca_learn._core.difference_loops import split_fours

    (n, d), origin = X.shape, double(glance(X)[0])
    parts, total = np.empty((5, n // 4, d)), np.zeros(d)
    split_fours(read_only(row_major(X)), origin, parts, total)
    last_rows = X[n - n % 4 :] - origin
    offset = (total + last_rows.sum(axis=0)) / n
    scatter = np.vstack([last_rows, -n * offset]).T @ np.vstack([last_rows, offset])
    steps = cross_products(weighted_differences(X[n - n % 4 :], None)[0])
    steps += cross_products(parts[4])
    for j, product in enumerate(map(cross_products, parts[:4])):
        scatter += product
        product *= 2 - 2 * np.cos(j * np.pi / 4)
        steps += product
    weight = np.array([float(n)])
    return Moments(n, ONE_CLASS, weight, origin, offset[None], scatter, precision(X)), steps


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

    in_fours = weights is None and worth_compiling(X, X.shape[0] * X.shape[1])
    rows = rows_per_block(X.shape[1], X) * (2 if in_fours else 1)  # their products are shorter
    return reduce_rows(partial(_of_block, in_fours), merge_both, X, weights, min_rows=rows)

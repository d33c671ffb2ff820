"""A table with gaps: the moments of its columns, and a covariance to start from."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    double,
    namespace,
    on_device,
    precision,
    reciprocal,
)
from ca_learn._core.blocks import add, is_streamed, map_rows, reduce_rows
from ca_learn._core.conventions import rounding_variance
from ca_learn._core.covariance import Covariance
from ca_learn._core.moments import block_moments, effective_size, merge, rows_per_block
from ca_learn._core.products import split_gaps
from ca_learn._core.sample import Sample, from_moments, is_wide


class Incomplete(NamedTuple):
    """A table with gaps, and the moments of what each column has."""

    X: Array
    weights: Array  # zero for an empty row, which says nothing
    mean: Array
    variances: Array
    rounding: Array
    n: float

    @classmethod
    def of(cls, X: Array, weights: Array) -> Incomplete:
        # Extrapolated EM magnifies rounding, which must not depend on the memory order.
        xp, X = namespace(X), X if on_device(X) or is_streamed(X) else np.ascontiguousarray(X)
        present = map_rows(lambda block: double(xp.any(block == block, axis=1)), X)
        weights = present if weights is None else weights * present

        def column_means(origin: Array, power: int) -> Array:
            def sums(block: Array, w: Array) -> tuple[Array, Array]:
                values, seen = split_gaps(double(block) - origin)
                return w @ values**power, w @ seen

            total, weight = reduce_rows(sums, add, X, weights)
            return total / weight

        mean = column_means(0.0, 1)
        mean = mean + column_means(mean, 1)
        variances = column_means(mean, 2)
        n = effective_size(float(xp.sum(weights)), int(xp.count_nonzero(weights)))
        rounding = rounding_variance(mean, variances, precision(X), n)
        return cls(X, weights, mean, xp.where(variances > rounding, variances, 0.0), rounding, n)

    def log_scales(self, scale: Array) -> float:
        """What dividing the columns by `scale` adds to the mean log-density."""
        xp = namespace(scale)
        total = reduce_rows(
            lambda x, w: w @ double(x == x) @ xp.log(scale), add, self.X, self.weights
        )
        return float(total / xp.sum(self.weights))

    def filled(
        self, scale: Array, describe: Callable[[Array, Array], Sample], center: bool = True
    ) -> Covariance:
        """The covariance of the standardised table, with the column's mean in each gap."""
        factors, d = reciprocal(scale), self.X.shape[1]

        def fill(block: Array) -> Array:
            return split_gaps((double(block) - self.mean) * factors)[0]

        if not is_streamed(self.X) or is_wide(self.X, d):
            return describe(map_rows(fill, self.X), self.weights).covariance
        found = reduce_rows(
            lambda block, w: block_moments(fill(block), w),
            merge,
            self.X,
            self.weights,
            min_rows=rows_per_block(d, self.X),
        )
        return from_moments(found, center).covariance

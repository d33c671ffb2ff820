"""The covariance of tall data, for methods that multiply it too seldom to repay forming it."""

from collections.abc import Callable

from ca_learn._core.backend import Array, less_row
from ca_learn._core.blocks import add, map_rows, reduce_rows
from ca_learn._core.wide import WideCovariance


class TallCovariance(WideCovariance):
    """The same F, of one class. An X that must be shifted or cast is copied a block at a time.

    Products are for one view: take its `columns` first.
    """

    def _in_units(self, rows: Array) -> Array:
        return rows if self.column_scale is None else rows * self.column_scale

    def _scores(self, shifted: Array, rows: Array) -> Array:
        # `dot` frees the interpreter's lock, and on a contiguous block beats `long_product`.
        return shifted.dot(rows.T) - rows @ self.offsets[0]

    def _sums_of_rows(
        self, shares: Callable[[Array, Array], Array], by_row: Array, k: int
    ) -> Array:
        """k sums of the centred rows, weighted by `shares(shifted block, its part of by_row)`."""

        def of_block(block: Array, part: Array) -> tuple[Array, Array]:
            left = shares(shifted := less_row(block, self.origin), part)
            return left.T.dot(shifted), left.sum(axis=0)

        product, total = reduce_rows(of_block, add, self.views[0], by_row, min_rows=max(128, 4 * k))
        return self._in_units(product - total[:, None] * self.offsets)

    def along(self, rows: Array) -> Array:
        if self._as_given is not None:
            return super().along(rows)
        X, rows = self.views[0], self._in_units(rows)
        scores = map_rows(lambda Y: self._scores(less_row(Y, self.origin), rows), X, min_rows=128)
        return scores.T * self.row_scale

    def combine(self, left: Array) -> Array:
        if self._as_given is not None:
            return super().combine(left)
        return self._sums_of_rows(lambda _, part: part, (left * self.row_scale).T, len(left))

    def times(self, rows: Array) -> Array:
        if self._as_given is not None:
            return super().times(rows)
        rows, weights = self._in_units(rows), self.row_scale[:, None] ** 2
        return self._sums_of_rows(lambda Y, w: self._scores(Y, rows) * w, weights, len(rows))

"""The covariance of data with more columns than rows, read a run of columns at a time."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from ca_learn._core.backend import (
    EPS,
    Array,
    cast,
    count,
    double,
    float_type,
    namespace,
    on_device,
    precision,
    rows_of,
    squared_norms,
    stack,
)
from ca_learn._core.blocks import add, row_blocks
from ca_learn._core.covariance import FactoredCovariance
from ca_learn._core.gram import cross_products
from ca_learn._core.moments import Moments, block_moments
from ca_learn._core.threads import fold, parallel_fold, parallel_map

_RUN_ENTRIES = 2**20  # few long calls, as threads that meet at the interpreter's lock must sleep


class Run(NamedTuple):
    """Some columns of one view, and their place among those of all the views."""

    columns: Array
    place: slice


def _runs(views: list[Array], min_width: int = 0) -> Iterator[Run]:
    start, min_width = 0, max(min_width, _RUN_ENTRIES // views[0].shape[0] + 1)
    for view in views:
        for part in row_blocks(view.T, min_rows=min_width):
            columns = view[:, part]
            columns = np.asarray(columns) if isinstance(view, np.memmap) else columns
            yield Run(columns, slice(start + part.start, start + part.stop))
        start += view.shape[1]


def _worth_threads(runs: list[Run]) -> bool:
    entries = sum(math.prod(run.columns.shape) for run in runs)
    return entries > _RUN_ENTRIES and not on_device(runs[0].columns)


def _each(function: Callable[[Run], Any], views: list[Array]) -> list[Any]:
    runs = list(_runs(views))
    return parallel_map(function, runs) if _worth_threads(runs) else list(map(function, runs))


def column_moments(
    views: list[Array], weights: Array, labels: Array, single: bool = False
) -> Moments | None:
    """The means and variances of the views side by side."""

    def of_run(run: Run) -> Moments | None:
        block = cast(run.columns, float_type(run.columns))
        return block_moments(block, weights, labels, diagonal=True, single=single)

    return side_by_side(_each(of_run, views))


def side_by_side(parts: list[Any]) -> Moments | None:
    """The diagonal moments of several sets of columns of the same rows, as one."""
    joined = ("origin", "offsets", "scatter")
    return parts[0] and parts[0]._replace(
        eps=max(part.eps for part in parts),
        **{name: stack([getattr(part, name) for part in parts], axis=-1) for name in joined},
    )


@dataclass
class WideCovariance(FactoredCovariance):
    """F = diag(row_scale) (X - its class means) diag(column_scale), with X the views.

    F is written out only for a method that asks for its rows.
    """

    views: list[Array]
    dtype: Any  # of the arithmetic
    codes: Array  # each row's class, or one for all
    row_scale: Array
    origin: Array  # as in `Moments`: zero unless the means would cancel digits
    offsets: Array
    variances: Array
    rounding: Array
    column_scale: Array = None
    by_svd: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_scale.shape[0], self.rounding.shape[0]

    @property
    def eps(self) -> float:
        return precision(self._means[0])

    def diagonal(self) -> Array:
        return self.variances

    def scaled(self, factors: Array) -> WideCovariance:
        return replace(
            self,
            column_scale=factors if self.column_scale is None else self.column_scale * factors,
            variances=self.variances * factors**2,
            rounding=self.rounding * factors**2,
        )

    def in_double(self) -> WideCovariance:
        """The means too are taken again, or their error would be a direction of its own."""
        if self.eps == EPS:
            return self
        found: Any = column_moments(self.views, self.row_scale**2, None)
        return replace(self, dtype=found.origin.dtype, origin=found.origin, offsets=found.offsets)

    def columns(self, part: slice) -> WideCovariance:
        """`part` must be whole views."""
        wanted = range(self.shape[1])[part]
        starts = accumulate((view.shape[1] for view in self.views), initial=0)
        views = [view for view, start in zip(self.views, starts, strict=False) if start in wanted]
        names = "origin", "offsets", "variances", "rounding", "column_scale"
        cut = {name: a[..., part] for name in names if (a := getattr(self, name)) is not None}
        return replace(self, views=views, **cut)

    @cached_property
    def _is_shifted(self) -> bool:
        return count(self.origin != 0) > 0

    @cached_property
    def _means(self) -> list[Array]:
        """In two terms where the rounding of one would be a direction of its own."""
        near = cast(self.origin + self.offsets, self.dtype)
        if precision(near) == EPS and not self._is_shifted:
            return [near]
        return [near, cast(self.origin - double(near) + self.offsets, self.dtype)]

    def _centred(self, run: Run) -> Array:
        """This run of F, but for the scale of its rows."""
        near, *rest = (rows_of(term[:, run.place], self.codes) for term in self._means)
        block = cast(run.columns, self.dtype) - near
        if rest:
            block -= rest[0]
        if self.column_scale is not None:
            block *= self._scale(run)
        return block

    def _scale(self, run: Run) -> Array:
        return cast(self.column_scale[run.place], self.dtype)

    def _centring_can_wait(self, allowed: float) -> bool:
        """Whether a product may be centred instead of the data, for a few digits at most."""
        if self._is_shifted or self.offsets.shape[0] > 1:
            return False
        mean_square, spread = self._about_zero
        return bool(mean_square <= allowed * spread)

    @cached_property
    def _about_zero(self) -> tuple[Array, Array]:
        means = self.offsets[:1, :] * (1.0 if self.column_scale is None else self.column_scale)
        return squared_norms(means)[0], namespace(means).sum(self.variances)

    def _side_by_side(self, function: Callable[[Run], Array], height: int, dtype: Any) -> Array:
        if on_device(self.origin):
            return stack([cast(part, dtype) for part in _each(function, self.views)], axis=1)
        result = np.empty((height, self.shape[1]), dtype)

        def store(run: Run) -> None:
            result[:, run.place] = function(run)

        _each(store, self.views)
        return result

    @cached_property
    def rows(self) -> Array:
        scale = cast(self.row_scale, self.dtype)[:, None]

        def of_run(run: Run) -> Array:
            block = self._centred(run)
            block *= scale
            return block

        return self._side_by_side(of_run, self.shape[0], self.dtype)

    def row_products(self, spare: float = 1) -> Array:
        as_given, shares = self.eps == EPS and self._centring_can_wait(spare), self.row_scale**2

        def of_run(run: Run) -> Array:
            block = cast(run.columns, self.dtype) if as_given else self._centred(run)
            scaled = as_given and self.column_scale is not None
            return cross_products((block * self._scale(run) if scaled else block).T)

        runs = list(_runs(self.views, 4 * self.shape[0]))  # each adds up an n x n matrix
        total = (parallel_fold if _worth_threads(runs) else fold)(of_run, add, runs)
        if as_given:
            total -= namespace(total).sum(total * shares, axis=1, keepdims=True)
            total -= namespace(total).sum(total * shares[:, None], axis=0)
        total *= self.row_scale * self.row_scale[:, None]
        return total

    @cached_property
    def _as_given(self) -> Array:
        """X, if products can read it where it lies; else None."""
        X = self.views[0]
        whole = len(self.views) == 1 and X.dtype == self.dtype and (on_device(X) or X.flags.forc)
        return X if whole and self._centring_can_wait(100) else None

    def along(self, rows: Array) -> Array:
        if self._as_given is None:
            return super().along(rows)
        rows = rows if self.column_scale is None else rows * self.column_scale
        scores = double(cast(rows, self.dtype) @ self._as_given.T)
        return (scores - (scores @ self.row_scale**2)[:, None]) * self.row_scale

    def combine(self, left: Array) -> Array:
        if "rows" in vars(self):
            return super().combine(left)
        xp, left = namespace(left), left * self.row_scale
        if self._as_given is None:
            left = cast(left, self.dtype)
            return self._side_by_side(
                lambda run: left @ self._centred(run), left.shape[0], xp.float64
            )
        left = left - xp.sum(left, axis=1, keepdims=True) * self.row_scale**2
        product = double(cast(left, self.dtype) @ self._as_given)
        if self.column_scale is not None:
            product *= self.column_scale
        return product

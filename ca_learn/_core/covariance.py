"""A covariance in the two forms that methods solve from: d x d, or as rows F with F'F.

The second serves wide data, for which no d x d matrix is ever formed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ca_learn._core.backend import (
    EPS,
    Array,
    count,
    double,
    like,
    namespace,
    precision,
    squared_norms,
    stack,
    zeros,
)
from ca_learn._core.conventions import NULL_IN_ONE_PASS, NULL_IN_THE_DATA, zero_the_null
from ca_learn._core.deflation import RESOLVED, by_deflation, resolved_share, without
from ca_learn._core.eigen import Eigenpairs, eigenpairs, positive_part
from ca_learn._core.gram import gram


class Covariance(ABC):
    """A positive semidefinite float64 matrix, known by what can be asked of it."""

    rounding: Array  # (d,) the variance that the data's storage can account for

    @abstractmethod
    def diagonal(self) -> Array: ...

    @abstractmethod
    def times(self, rows: Array) -> Array:
        """rows @ S."""

    @abstractmethod
    def scaled(self, factors: Array) -> Covariance:
        """The covariance after multiplying each column by its factor."""

    @abstractmethod
    def spectrum(self, k: int | None = None, share: float = 1) -> Eigenpairs:
        """At most k leading variances and axes: those within the numerical rank.

        Those that follow a `share` of the total may be left out: they cost the most to refine.
        """

    def columns(self, part: slice) -> Covariance:
        raise NotImplementedError

    def variance_past(self, k: int, estimate: float) -> float:
        """The sum of the variances after the k-th, of which `estimate` has few digits."""
        values = self.spectrum()[0]
        return float(namespace(values).sum(values[min(k, values.shape[0]) :]))

    def deviations(self) -> Array:
        """Standard deviations, zero for a column that is constant up to rounding."""
        xp, variances = namespace(self.rounding), self.diagonal()
        return xp.sqrt(xp.where(variances > self.rounding, variances, 0.0))

    def _within_rank(self, values: Array, axes: Array, share: float) -> Eigenpairs:
        if values.shape[0] == 0:
            return values, axes
        return positive_part(zero_the_null(values, axes, self.rounding, share), axes)


@dataclass
class MatrixCovariance(Covariance):
    matrix: Array
    rounding: Array
    # If the data can be read again: rows B -> the covariance along them, or for None all of it.
    remeasure: Callable[[Array], Array] | None = None
    eps: float = EPS  # the precision of the products

    def diagonal(self) -> Array:
        return namespace(self.matrix).linalg.diagonal(self.matrix)

    def times(self, rows: Array) -> Array:
        return rows @ self.matrix

    def scaled(self, factors: Array) -> Covariance:
        measure: Any = self.remeasure

        def rescaled(matrix: Array) -> Array:
            matrix = matrix * factors
            matrix *= factors[:, None]
            return matrix

        def remeasure(rows: Array) -> Array:
            return rescaled(measure(None)) if rows is None else measure(rows * factors)

        rounding = self.rounding * factors**2
        return MatrixCovariance(rescaled(self.matrix), rounding, measure and remeasure, self.eps)

    def columns(self, part: slice) -> Covariance:
        return MatrixCovariance(self.matrix[part, part], self.rounding[part])

    def spectrum(self, k: int | None = None, share: float = 1) -> Eigenpairs:
        d, live = self.matrix.shape[0], self.diagonal() > 0
        size = count(live)
        if size == 0:
            return zeros(0, self.matrix), zeros((0, d), self.matrix)
        values, axes = _holding(share, *_live_eigenpairs(self.matrix, live, min(k or size, size)))
        k = values.shape[0]
        if self.remeasure is None:
            return self._within_rank(values, axes, NULL_IN_ONE_PASS)
        if self.eps == EPS and values[-1] >= RESOLVED * values[0]:
            return self._within_rank(values, axes, NULL_IN_THE_DATA)

        def leading(k: int, known: Array) -> Eigenpairs:
            return _live_eigenpairs(without(known, without(known, self.matrix).T), live, k)

        first, least = (values, axes), resolved_share(self.eps)
        # Deflation solves it all again, where the few that are left are soon measured.
        few_left = self.eps == EPS and 2 * count(values >= RESOLVED * values[0]) > max(size, 128)
        if not few_left and (
            found := by_deflation(k, first, leading, self.times, self.diagonal(), least, EPS)
        ):
            return self._within_rank(*found, NULL_IN_THE_DATA)
        if self.eps > EPS:
            exact = self.remeasure(None)
            return MatrixCovariance(exact, self.rounding, self.remeasure).spectrum(k)
        if k < size:
            values, axes = _live_eigenpairs(self.matrix, live, size)
        values, axes = _refine(values, axes, k, self.remeasure)
        return self._within_rank(values[:k], axes[:k, :], NULL_IN_THE_DATA)


def _holding(share: float, values: Array, axes: Array) -> Eigenpairs:
    """Of a whole spectrum, enough to hold this share even after a refinement."""
    if share == 1:
        return values, axes
    held = namespace(values).cumulative_sum(values)
    k = min(count(held <= (share + 1e-4) * held[-1]) + 1, values.shape[0])
    return values[:k], axes[:k, :]


def _live_eigenpairs(matrix: Array, live: Array, k: int) -> Eigenpairs:
    """Constant columns are left out: they cost time, and their weights are zero."""
    xp = namespace(live)
    if xp.all(live):
        return eigenpairs(matrix, k)
    (kept,), ones = xp.nonzero(live), xp.astype(live, xp.int64)
    values, axes = eigenpairs(xp.take(xp.take(matrix, kept, axis=0), kept, axis=1), k)
    source = xp.cumulative_sum(ones) * ones
    return values, xp.take(stack([zeros((k, 1), axes), axes], axis=1), source, axis=1)


def _refine(values: Array, axes: Array, k: int, remeasure: Callable[[Array], Array]) -> Eigenpairs:
    """Measure the small directions again without the large ones, which drowned them."""
    settled = 0
    while values[settled] > NULL_IN_THE_DATA * values[0]:
        settled += count(values[settled:] >= RESOLVED * values[settled])
        if settled >= k:
            break
        values[settled:], rotation = eigenpairs(remeasure(axes[settled:, :]))
        axes[settled:, :] = rotation @ axes[settled:, :]
    return values, axes


class FactoredCovariance(Covariance):
    def __init__(self, rows: Array, rounding: Array, by_svd: bool = False) -> None:
        self.rows, self.rounding, self.by_svd = rows, rounding, by_svd

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    @property
    def eps(self) -> float:
        return precision(self.rows)

    def in_double(self) -> FactoredCovariance:
        return FactoredCovariance(double(self.rows), self.rounding)

    def row_products(self, spare: float = 1) -> Array:
        """FF', whose rounding may be about `spare` times the least possible."""
        return gram(self.rows.T)

    def combine(self, left: Array) -> Array:
        """left @ F."""
        return double(like(left, self.rows) @ self.rows)

    def along(self, rows: Array) -> Array:
        """rows @ F'."""
        return double(like(rows, self.rows) @ self.rows.T)

    def diagonal(self) -> Array:
        return double(squared_norms(self.rows.T))

    def times(self, rows: Array) -> Array:
        return self.combine(self.along(rows))

    def scaled(self, factors: Array) -> FactoredCovariance:
        rows = self.rows * like(factors, self.rows)
        return FactoredCovariance(rows, self.rounding * factors**2, self.by_svd)

    def columns(self, part: slice) -> FactoredCovariance:
        return FactoredCovariance(self.rows[:, part], self.rounding[part])

    def spectrum(self, k: int | None = None, share: float = 1) -> Eigenpairs:
        xp, (n, d) = namespace(self.rounding), self.shape
        k = min(k or d, n, d)
        if k == 0:
            return self.rounding[:0], zeros((0, d), self.rounding)
        if self.by_svd:
            _, singular, axes = xp.linalg.svd(double(self.rows), full_matrices=False)
            return self._within_rank(singular[:k] ** 2, axes[:k, :], NULL_IN_THE_DATA)
        if n <= d:
            return self._within_rank(*self._snapshot(k, share=share), NULL_IN_THE_DATA)

        def remeasure(basis: Array) -> Array:
            return gram(double(self.rows) if basis is None else double(self.rows) @ basis.T)

        scatter = MatrixCovariance(gram(self.rows), self.rounding, remeasure, self.eps)
        return scatter.spectrum(k, share)

    def _snapshot(self, k: int, floor: float | None = None, share: float = 1) -> Eigenpairs:
        """The axes of wide rows from the eigenvectors u of FF': they are u'F, normalised."""
        xp, (n, d) = namespace(self.rounding), self.shape
        small = self.row_products(spare=10)  # the small values are measured again below
        values, vectors = _holding(share, *eigenpairs(small, k))
        k = values.shape[0]
        if self.eps > EPS and values[-1] < (least := resolved_share(self.eps)) * values[0]:
            # The products' rounding follows the rows' own lengths. Where that leaves the span,
            # measuring the data within it leaves only the square of its error.
            if values[-1] >= least * xp.max(xp.linalg.diagonal(small)):
                return FactoredCovariance(self.combine(vectors), self.rounding)._snapshot(k)
            return self.in_double()._snapshot(k)
        floor = NULL_IN_THE_DATA * float(values[0]) if floor is None else floor
        if values[0] <= floor:
            return values[:0], zeros((0, d), values)
        settled = count(values >= RESOLVED * values[0])
        left = vectors[:settled, :] / xp.sqrt(values[:settled])[:, None]
        if settled == k:
            return values, self.combine(left)
        if k < n:
            axes, rest = self.combine(left), without(vectors[:settled, :], self.rows.T).T
        else:  # fewer rows are left, as a rule
            both = self.combine(stack([left, vectors[settled:, :]]))
            axes, rest = both[:settled, :], both[settled:, :]
        rest = FactoredCovariance(without(axes, rest), self.rounding)
        more_values, more_axes = rest._snapshot(k - settled, floor)
        return stack([values[:settled], more_values]), stack([axes, without(axes, more_axes)])

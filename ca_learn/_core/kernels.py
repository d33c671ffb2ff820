"""Kernel functions, and the n x n matrix of one, kept as the tiles of a triangle."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist, pdist

from ca_learn._core.backend import (
    EPS,
    Array,
    cast,
    copy,
    dense,
    double,
    float_type,
    like,
    namespace,
    on_device,
    precision,
    rows_of,
    stack,
    to_numpy,
    zeros,
)
from ca_learn._core.blocks import add
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.products import dense_product
from ca_learn._core.thin import outgrows_cache, products_both_ways, thin_product
from ca_learn._core.threads import even_slices, n_threads, parallel_fold, parallel_map, serial_blas

NAMES = (
    "linear",
    "poly",
    "polynomial",
    "rbf",
    "sigmoid",
    "cosine",
    "laplacian",
    "chi2",
    "additive_chi2",
)
Similarity = Callable[[Array], Array]
"""A block of rows -> their kernel values against some fixed points."""


class Kernel(NamedTuple):
    name: str | Callable[..., float]
    gamma: float
    degree: float = 3
    coef0: float = 1
    params: dict[str, Any] | None = None
    less_one: bool = False  # RBF only: K - 1 keeps the digits of a nearly flat kernel

    @property
    def is_positive(self) -> bool:
        """Whether it is certain to be positive semidefinite."""
        if self.name in ("poly", "polynomial"):
            return self.coef0 >= 0 and float(self.degree).is_integer()
        return self.name in ("linear", "rbf", "cosine", "laplacian", "chi2")

    def against(self, points: Array, few: bool = False) -> Similarity:
        """`few` says that the rows to come will be `too_few_for_products`."""
        if self.name == "rbf":
            squares = (
                partial(cdist, XB=points, metric="sqeuclidean")
                if few and isinstance(points, np.ndarray)
                else Anchors(points, resolution=1e-5 / self.gamma).squared_distances
            )
            return lambda block: cast(self._rbf(squares(block)), float_type(points))
        if self.name == "cosine":
            units = unit_rows(points)
            return lambda block: dense_product(
                units if block is points else unit_rows(block), units.T
            )
        if self.name in ("linear", "poly", "polynomial", "sigmoid"):
            return lambda block: self._of_products(dense_product(block, points.T))
        if on_device(points):
            raise TypeError(
                f"kernel={self.name!r} is computed by NumPy. Choose linear, poly, rbf, "
                "sigmoid or cosine, or convert the data."
            )
        from sklearn.metrics import pairwise_kernels

        params = (self.params or {}) if callable(self.name) else {"gamma": self.gamma}
        other = np.array(points) if isinstance(points, np.ndarray) else points
        return lambda block: pairwise_kernels(
            block.copy(), other, self.name, filter_params=not callable(self.name), **params
        )

    def _rbf(self, exponent: Array) -> Array:
        xp = namespace(exponent)
        if xp is np and exponent.size >= 2**19 and precision(exponent) == EPS and not self.less_one:
            from ca_learn._core.kernel_loops import decay

            decay(flat := exponent.ravel(), float(self.gamma))
            return flat.reshape(exponent.shape)
        exponent *= -self.gamma
        function = xp.expm1 if self.less_one else xp.exp
        return function(exponent) if on_device(exponent) else function(exponent, out=exponent)

    def _of_products(self, products: Array) -> Array:
        if self.name == "linear":
            return products
        products *= self.gamma
        products += self.coef0
        if self.name == "sigmoid":
            return namespace(products).tanh(products)
        if not float(self.degree).is_integer() or self.degree < 1:
            return products**self.degree
        power = products
        for _ in range(int(self.degree) - 1):  # many times faster than pow
            power = power * products
        return power


@serial_blas()
def median_gamma(name: Any, points: Array, weights: Array = None) -> float:
    """1 / the median distance between distinct points, squared unless Laplacian."""
    if name == "laplacian":
        distances = pdist(dense(points), "cityblock")
    else:
        anchors = Anchors(double(points))
        distances = to_numpy(anchors.squared_distances(points))
        distances = distances[np.triu_indices(len(distances), 1)]
        distances[distances < 1e-14 * anchors.radius2] = 0
    pairs = np.ones(points.shape[0]) if weights is None else to_numpy(weights)
    pairs = np.outer(pairs, pairs)[np.triu_indices(len(pairs), 1)] * (distances > 0)
    if not pairs.any():
        return 1.0
    return 1 / float(np.quantile(distances, 0.5, weights=pairs, method="inverted_cdf"))


class SymmetricTiles:
    """A symmetric matrix at half the memory and half the work.

    `column(j)` returns a function from a slice i of rows to the tile [i, j].
    """

    def __init__(self, column: Callable[[slice], Callable[[slice], Array]], X: Array) -> None:
        self.size, self._serial = X.shape[0], on_device(X)
        # Long rows stream from memory faster, but each thread needs two strips to come out even.
        side = 8192 if self._serial else min(max(self.size / (2 * n_threads()), 512), 1024)
        parts = even_slices(self.size, math.ceil(self.size / side - 1e-9))

        def strip(last: int) -> list[tuple[slice, slice, Array, float]]:
            tile_at, xp = column(parts[last]), namespace(X)
            tiles = ((i, tile_at(i)) for i in parts[: last + 1])
            return [(i, parts[last], t, float(xp.maximum(xp.max(t), -xp.min(t)))) for i, t in tiles]

        longest_first = range(len(parts))[::-1]
        strips = map(strip, longest_first) if self._serial else parallel_map(strip, longest_first)
        found = [tile for tiles in strips for tile in tiles]
        # Those on the diagonal serve once in a product, so they are dealt to the threads last.
        self.tiles = sorted((tile[:3] for tile in found), key=lambda tile: tile[0] == tile[1])
        self.largest = float(np.max([tile[3] for tile in found]))
        self.eps = precision(found[0][2])
        self.compiled = outgrows_cache(self.tiles[0][2], self.size**2 / 2)
        if not np.isfinite(self.largest):
            raise ValueError(
                "The kernel or metric gave infinity or NaN. Check its parameters against "
                "the range of the data."
            )

    @classmethod
    def of_function(cls, against: Callable[[Array], Similarity], X: Array) -> SymmetricTiles:
        def column(j: slice) -> Callable[[slice], Array]:
            similarity = against(points := rows_of(X, j))
            return lambda i: similarity(points if i == j else rows_of(X, i))

        return cls(column, X)

    @classmethod
    def of_matrix(cls, matrix: Array, entry: Similarity = lambda tile: tile) -> SymmetricTiles:
        """Apply `entry` to a precomputed matrix, checking its symmetry on the way."""
        xp, gaps, sizes = namespace(matrix), [], []

        def tile(j: slice, i: slice) -> Array:
            upper, lower = dense(matrix[i, j]), dense(matrix[j, i]).T
            gap = upper - lower
            gaps.append(max(float(xp.max(gap)), -float(xp.min(gap))))
            sizes.append(float(xp.max(xp.abs(upper[:1, :]))))
            return entry(upper)

        tiles = cls(lambda j: partial(tile, j), matrix)
        if gaps and max(gaps) > 1e-5 * max(sizes):
            raise ValueError("A precomputed X must be symmetric. Average it with its transpose.")
        return tiles

    def times(self, rows: Array) -> Array:
        """rows @ matrix, in float64."""
        rows = like(rows, self.tiles[0][2])

        def of_tiles(part: slice) -> Array:
            total = zeros(rows.shape, rows)
            for i, j, tile in self.tiles[part]:
                if i == j:
                    total[:, j] += thin_product(rows[:, j], tile.T, self.compiled)
                    continue
                across, down = products_both_ways(rows[:, i], tile, rows[:, j], self.compiled)
                total[:, j] += across
                total[:, i] += down
            return total

        lanes = 1 if self._serial or self.size <= 1024 else min(len(self.tiles) // 2, n_threads())
        return double(parallel_fold(of_tiles, add, [slice(i, None, lanes) for i in range(lanes)]))

    def diagonal(self) -> Array:
        blocks = sorted(
            ((i.start, tile) for i, j, tile in self.tiles if i == j), key=lambda pair: pair[0]
        )
        return stack([double(namespace(tile).linalg.diagonal(tile)) for _, tile in blocks])

    def to_matrix(self) -> Array:
        first = self.tiles[0][2]
        if len(self.tiles) == 1:
            return copy(first) if self.eps == EPS else double(first)
        matrix = zeros((self.size,) * 2, double(first[:1, :]))
        for i, j, tile in self.tiles:
            matrix[i, j] = double(tile)
            if i != j:
                matrix[j, i] = matrix[i, j].T
        return matrix


def kernel_matrix(kernel: Kernel, X: Array) -> SymmetricTiles:
    if kernel.name == "precomputed":
        return SymmetricTiles.of_matrix(X)
    return SymmetricTiles.of_function(kernel.against, X)

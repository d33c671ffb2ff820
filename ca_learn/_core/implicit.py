"""A covariance that is never formed: for sparse data, or a few components of large data."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ca_learn._core.backend import EPS, Array, double, like, namespace, precision, scale_rows
from ca_learn._core.conventions import NULL_IN_ONE_PASS, NULL_IN_THE_DATA
from ca_learn._core.covariance import Covariance, FactoredCovariance
from ca_learn._core.deflation import RESOLVED, by_deflation, resolved_share, without
from ca_learn._core.eigen import (
    Eigenpairs,
    Operator,
    eigenpairs,
    krylov_cost,
    krylov_eigenpairs,
    operator_eigenpairs,
    orthonormal_rows,
)
from ca_learn._core.products import products_with, times_gram
from ca_learn._core.projection import centre
from ca_learn._core.sparse_rows import with_values
from ca_learn._core.thin import MOST_VECTORS, outgrows_cache, scatter_product
from ca_learn._core.threads import serial_blas


@dataclass
class ImplicitCovariance(Covariance):
    """F'F with F = diag(row_scale) (X - mean) diag(column_scale)."""

    X: Array
    mean: Array
    row_scale: Array
    column_scale: Array
    variances: Array  # of X
    rounding: Array
    explicit: Callable[[], Covariance] | None = None  # the way out, and what it costs:
    budget: float = math.inf  # in products with a vector
    sketch: np.random.Generator | None = None  # asks for a randomised approximation

    def diagonal(self) -> Array:
        return self.variances * self.column_scale**2

    def scaled(self, factors: Array) -> Covariance:
        scale, rounding = self.column_scale * factors, self.rounding * factors**2
        return replace(self, column_scale=scale, rounding=rounding)

    def times(self, rows: Array) -> Array:
        forward, backward = self._products
        return backward(forward(rows))

    def variance_past(self, k: int, estimate: float) -> float:
        if self.explicit is None:
            return estimate
        return self.explicit().scaled(self.column_scale).variance_past(k, estimate)

    @cached_property
    def _stored(self) -> tuple[Array, Array]:
        """X less as much of its mean as would cancel digits, and the rest of the mean."""
        xp, X, rest = namespace(self.mean), self.X, self.mean
        offsets = self.mean * self.column_scale
        if sparse.issparse(X) or xp.any(offsets**2 > 100 * xp.max(self.diagonal())):
            X, rest = centre(X, self.mean, spare=8)
        return X, 0 * self.mean if rest is None else double(rest)

    @cached_property
    def _products(self) -> tuple[Operator, Operator]:
        """V -> VF' and U -> UF. Centring the vectors spares a copy of X."""
        xp, (X, rest) = namespace(self.mean), self._stored
        times_transpose, times = products_with(X)

        def forward(V: Array) -> Array:
            V = V * self.column_scale
            return (times_transpose(like(V, X)) - (V @ rest)[:, None]) * self.row_scale

        def backward(U: Array) -> Array:
            U = U * self.row_scale
            shift = xp.sum(U, axis=1, keepdims=True) * rest
            return (times(like(U, X)) - shift) * self.column_scale

        return forward, backward

    def _operator(self, known: Array, compiled: bool = False) -> Operator:
        """On the smaller side, F'F or FF', without the `known` axes."""
        (X, rest), scale, (forward, backward) = self._stored, self.column_scale, self._products

        def apply(rows: Array) -> Array:
            if X.shape[0] < X.shape[1]:
                return forward(without(known, backward(rows)))
            rows = without(known, rows)
            if compiled and X.flags.c_contiguous and len(rows) <= MOST_VECTORS:
                image = scatter_product(rows * scale, X, rest, self.row_scale**2) * scale
                return without(known, image)
            return without(known, self.times(rows))

        return apply

    def _with_axes(self, found: Eigenpairs, known: Array) -> Eigenpairs:
        """From the pairs of `_operator` to those of F'F."""
        (n, d), (values, vectors), eps = self.X.shape, found, precision(self.X)
        if n < d:
            rows = without(known, self._products[1](vectors))
            return FactoredCovariance(rows, self.rounding).spectrum(rows.shape[0])
        if eps > EPS and values[-1] < resolved_share(eps) * values[0]:
            return self._within_span(without(known, vectors))
        return found

    def _within_span(self, basis: Array, k: int | None = None) -> Eigenpairs:
        """The best pairs in the span of some orthonormal rows, measured on the data."""
        scores = self._products[0](basis)
        values, turn = eigenpairs(scores @ scores.T, k)
        return values, turn @ basis

    def _dense_leading(self, k: int, known: Array = None) -> Eigenpairs | None:
        """None if the explicit route would be sooner."""
        X = self._stored[0]
        compiled = outgrows_cache(X, X.shape[0] * X.shape[1])
        apply, size = self._operator(known, compiled), min(X.shape)
        found = krylov_eigenpairs(apply, size, k, self.mean, self.budget, precision(X), compiled)
        found = found and self._with_axes(found, known)
        return found if found and found[0].shape[0] == k else None

    def _sparse_leading(self, k: int, known: Array = None) -> Eigenpairs:
        size = min(self.X.shape)
        # Pairs need the fewest products, until the steps or their orthogonalising cost more.
        widest = 2 if k <= 64 and self.X.nnz > 2**14 else 8
        with serial_blas() if krylov_cost(size, k, 0) < math.inf else nullcontext():
            apply = self._sparse_operator() if known is None else self._operator(known)
            values, vectors = operator_eigenpairs(apply, size, k, self.mean, widest=widest)
        if values[0] <= NULL_IN_THE_DATA * self.diagonal().sum():
            return values[:0], np.empty((0, self.X.shape[1]))
        return self._with_axes((values, vectors), known)

    def _sparse_operator(self) -> Operator:
        """F'F or FF', centred on the smaller side too: a pass along the other costs a product.

        With F = T - ab', F'F is T'T less gb' and bg', for g = T'a - |a|^2 b / 2.
        """
        X, rest = self._stored
        T = scale_rows(with_values(X, X.data * self.column_scale.take(X.indices)), self.row_scale)
        a, b = self.row_scale, rest * self.column_scale
        T, a, b = (T, a, b) if X.shape[0] >= X.shape[1] else (T.T, b, a)
        pair, uncentred = np.array([a @ T - a @ a / 2 * b, b]), times_gram(T)
        return lambda rows: uncentred(rows) - (rows @ pair.T)[:, ::-1] @ pair

    def _sketched(self, k: int, rng: np.random.Generator) -> Eigenpairs:
        """Subspace iteration from a random start (Halko, Martinsson and Tropp, 2011)."""
        (n, d), (forward, backward) = self.X.shape, self._products
        start = like(rng.standard_normal((min(k + 10, n, d), n)), self.mean)
        for _ in range(7):
            start = orthonormal_rows(forward(orthonormal_rows(backward(start))))
        basis = orthonormal_rows(backward(start))
        return self._within_rank(*self._within_span(basis, k), NULL_IN_ONE_PASS)

    def spectrum(self, k: int | None = None, share: float = 1) -> Eigenpairs:
        (n, d), eps = self.X.shape, precision(self.X)
        k = min(k or d, n, d)
        if self.sketch is not None:
            return self._sketched(k, self.sketch)
        squares = self.diagonal() + (self._stored[1] * self.column_scale) ** 2
        if self.explicit is None:  # there is no better route, so no variance is too small to try
            first = self._sparse_leading(k)
            found = by_deflation(k, first, self._sparse_leading, self.times, squares, 0, eps)
            if found is None:
                return self._within_rank(*first, NULL_IN_ONE_PASS)
        else:
            least, leading = max(RESOLVED, 1e3 * eps), self._dense_leading
            with serial_blas():
                found = by_deflation(k, leading(k), leading, self.times, squares, least, eps)
            if found is None:
                return self.explicit().scaled(self.column_scale).spectrum(k)
        return self._within_rank(*found, NULL_IN_THE_DATA)

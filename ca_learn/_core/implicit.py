"""A covariance that is never formed: for sparse data, or a few components of large data."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ca_learn._core.backend import Array, double, like, namespace, precision
from ca_learn._core.conventions import NULL_IN_ONE_PASS
from ca_learn._core.covariance import RESOLVED, Covariance, FactoredCovariance
from ca_learn._core.eigen import (
    Eigenpairs,
    Operator,
    eigenpairs,
    krylov_cost,
    krylov_eigenpairs,
    operator_eigenpairs,
    orthonormal_rows,
)
from ca_learn._core.products import centre, products_with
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
        forward, backward = self._products()
        return backward(forward(rows))

    def variance_past(self, k: int, estimate: float) -> float:
        if self.explicit is None:
            return estimate
        return self.explicit().scaled(self.column_scale).variance_past(k, estimate)

    @cached_property
    def _stored(self) -> tuple[Array, Array]:
        """X less as much of its mean as would cancel digits, and the rest of the mean."""
        xp, X, rest = namespace(self.mean), self.X, self.mean
        if sparse.issparse(X) or xp.any(self.mean**2 > 100 * xp.max(self.variances)):
            X, rest = centre(X, self.mean)
        return X, 0 * self.mean if rest is None else double(rest)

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

    def _sketched(self, k: int, rng: np.random.Generator) -> Eigenpairs:
        """Subspace iteration from a random start (Halko, Martinsson and Tropp, 2011)."""
        (n, d), (forward, backward) = self.X.shape, self._products()
        start = like(rng.standard_normal((min(k + 10, n, d), n)), self.mean)
        for _ in range(7):
            start = orthonormal_rows(forward(orthonormal_rows(backward(start))))
        basis = orthonormal_rows(backward(start))
        scores = forward(basis)
        values, turn = eigenpairs(scores @ scores.T, k)
        return self._within_rank(values, turn @ basis, NULL_IN_ONE_PASS)

    def spectrum(self, k: int | None = None) -> Eigenpairs:
        (n, d), eps = self.X.shape, precision(self.X)
        k = min(k or d, n, d)
        if self.sketch is not None:
            return self._sketched(k, self.sketch)
        (X, rest), scale, (forward, backward) = self._stored, self.column_scale, self._products()
        compiled = outgrows_cache(X, n * d)
        in_one_pass = compiled and X.flags.c_contiguous

        def apply(rows: Array) -> Array:
            """On the smaller side: F'F or FF'."""
            if n < d:
                return forward(backward(rows))
            if in_one_pass and len(rows) <= MOST_VECTORS:
                return scatter_product(rows * scale, X, rest, self.row_scale**2) * scale
            return backward(forward(rows))

        found: Eigenpairs | None
        if self.explicit is None:
            by_krylov = krylov_cost(min(n, d), k, 0) < math.inf
            with serial_blas() if by_krylov else nullcontext():
                found = operator_eigenpairs(apply, min(n, d), k, self.mean, eps)
        else:
            with serial_blas():
                found = krylov_eigenpairs(
                    apply, min(n, d), k, self.mean, self.budget, eps, compiled
                )
            if found is None or found[0][-1] < max(RESOLVED, 1e3 * eps) * found[0][0]:
                return self.explicit().scaled(self.column_scale).spectrum(k)
        if d <= n:
            return self._within_rank(*found, max(NULL_IN_ONE_PASS, eps**2))
        return FactoredCovariance(backward(found[1]), self.rounding).spectrum(k)

"""Principal axes in a kernel's feature space: exact, or through landmarks.

Either way, a row's scores are (its kernel values - `baseline`) @ `coefficients`.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ca_learn._core.backend import (
    EPS,
    Array,
    cast,
    double,
    is_dask,
    like,
    namespace,
    scale_rows,
    zeros,
)
from ca_learn._core.blocks import map_rows, reduce_rows
from ca_learn._core.conventions import fix_signs, signs
from ca_learn._core.eigen import (
    blocks_pay,
    eigenpairs,
    krylov_eigenpairs,
    positive_part,
    recurrence_pays,
)
from ca_learn._core.kernels import Similarity, SymmetricTiles
from ca_learn._core.memory import require_square
from ca_learn._core.moments import block_moments, merge, require_moments
from ca_learn._core.projection import project
from ca_learn._core.sample import describe_for_axes, from_moments
from ca_learn._core.threads import scipy_threads, serial_blas

USE_LANDMARKS = "Set n_landmarks, for instance to 1000, which takes memory linear in the rows."


class KernelAxes(NamedTuple):
    eigenvalues: Array  # (r,) of the centred kernel matrix: the positive ones, at most k
    coefficients: Array  # (r, points)
    baseline: Array  # (points,)
    trace: float
    scores: Array = None  # (r, n) of the training rows, where they come for free

    @property
    def total(self) -> float:
        """What shares are of: an indefinite kernel's trace can be less than its positive part."""
        return max(self.trace, float(namespace(self.eigenvalues).sum(self.eigenvalues))) or 1.0


def _by_krylov(n: int, k: int, reference: Array) -> bool:
    """For up to three pairs, the recurrence saves less than writing the matrix out costs."""
    return blocks_pay(n, k, reference) and (k <= 3 or not recurrence_pays(n, k, reference))


def require_kernel_matrix(X: Array, k: int) -> None:
    n = X.shape[0]
    require_square(n, 0.55 + 5 * k / n if _by_krylov(n, k, X) else 5, X, USE_LANDMARKS)


def centred_matrix(K: SymmetricTiles, weights: Array) -> tuple[Array, Array]:
    """diag(s) H K H' diag(s), where s^2 are the weights and H centres; and K's row means."""
    xp, matrix = namespace(weights), K.to_matrix()
    baseline = matrix @ weights / xp.sum(weights)
    matrix -= baseline
    matrix -= (baseline - baseline @ weights / xp.sum(weights))[:, None]
    if xp.any(weights != 1):
        matrix *= xp.sqrt(weights)
        matrix *= xp.sqrt(weights)[:, None]
    return matrix, baseline


def exact_axes(K: SymmetricTiles, weights: Array, k: int, rough: bool = False) -> KernelAxes:
    """The eigenpairs of `centred_matrix`, which is not formed for a few. `rough` suits a start."""
    n, reference = K.size, double(K.tiles[0][2][:1, :])
    xp = namespace(reference)
    weights = zeros(n, reference) + 1 if weights is None else weights
    total = float(xp.sum(weights))
    root, shares = xp.sqrt(weights), weights / total
    baseline = K.times(shares[None, :])[0, :]
    grand = baseline @ shares

    def balanced(rows: Array) -> Array:
        return rows - xp.sum(rows, axis=1, keepdims=True) * shares

    def apply(rows: Array) -> Array:
        image = K.times(balanced(rows * root))
        return (image - (image @ shares)[:, None]) * root

    k, found = min(k, n), None
    if by_krylov := _by_krylov(n, k, reference):
        eps = 1e-4 if rough else max(K.eps, 1e-15)
        with serial_blas():
            found = krylov_eigenpairs(apply, n, k, reference, max(n / 2, 500), eps, K.compiled)
    if found is None:
        found = eigenpairs(centred_matrix(K, weights)[0], k, try_blocks=not by_krylov)
    values, vectors = found
    floor = (4 * EPS * total + K.eps * total / n**0.5) * K.largest + 1e-14 * values[0]
    values, vectors = positive_part(xp.where(values > floor, values, 0.0), vectors)
    coefficients = balanced(scale_rows(vectors, values**-0.5) * root)
    if xp.min(shares) > 1e-8 / n:
        scores = scale_rows(vectors, xp.sqrt(values)) / root
    else:
        scores = K.times(coefficients) - (coefficients @ baseline)[:, None]
    flips = signs(scores * cast(weights > 0, scores.dtype), K.eps)[:, None]
    trace = float(K.diagonal() @ weights - total * grand)
    return KernelAxes(values, coefficients * flips, baseline, trace, scores * flips)


def linear_axes(X: Array, weights: Array, k: int) -> KernelAxes:
    """The linear kernel's axes are the principal ones, and act on the rows themselves."""
    k = min(k, X.shape[1])
    sample = describe_for_axes(X, weights, k)
    variances, axes = sample.covariance.spectrum(k)
    xp, total = namespace(axes), sample.moments.weight
    trace = total * float(xp.sum(sample.covariance.diagonal()))
    if is_dask(X):
        return KernelAxes(total * variances, fix_signs(axes, sample.eps), sample.mean, trace)
    scores = double(project(X, sample.mean, axes.T)).T
    flips = signs(
        scores if weights is None else scores * cast(weights > 0, scores.dtype), sample.eps
    )[:, None]
    return KernelAxes(total * variances, axes * flips, sample.mean, trace, scores * flips)


def feature_map(landmark_kernel: Array) -> Array:
    """Rows M for which k(x) M' are coordinates in the span of the landmarks (Nystrom)."""
    xp = namespace(landmark_kernel)
    values, vectors = eigenpairs(double(landmark_kernel))
    values, vectors = positive_part(
        xp.where(values > 1e-13 * xp.max(xp.abs(values)), values, 0.0), vectors
    )
    return scale_rows(vectors, values**-0.5)


def pivoted_feature_map(K: SymmetricTiles) -> tuple[np.ndarray, np.ndarray]:
    """Landmarks that span every row to rounding, and their map, by pivoted Cholesky."""
    with scipy_threads(K.size):
        factor, pivots, rank, _ = lapack.dpstrf(
            K.to_matrix().T, 1e-12 * K.largest, lower=True, overwrite_a=True
        )
        if rank == 0:
            return pivots[:1] - 1, np.zeros((1, 1))
        return pivots[:rank] - 1, lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0]


def landmark_axes(
    similarity: Similarity, landmarks: Array, X: Array, weights: Array, k: int
) -> KernelAxes:
    """PCA of the rows' coordinates in the span of the landmarks, in one pass."""
    m = landmarks.shape[0]
    require_moments(m, X)
    among = double(similarity(landmarks))
    to_features, xp = feature_map(among), namespace(among)

    def of_block(block: Array, w: Array) -> Array:
        return block_moments(double(similarity(double(block))) @ to_features.T, w)

    sample = from_moments(
        reduce_rows(of_block, merge, X, weights, min_rows=min(2 * m, 2048), width=m)
    )
    variances, axes = sample.covariance.spectrum(k)
    coefficients, baseline = axes @ to_features, sample.mean @ to_features @ among
    flips = signs(coefficients @ (among - baseline).T, sample.eps)[:, None]
    total = sample.moments.weight
    trace = total * float(xp.sum(sample.covariance.diagonal()))
    return KernelAxes(total * variances, coefficients * flips, baseline, trace)


def kernel_scores(similarity: Similarity, X: Array, baseline: Array, coefficients: Array) -> Array:
    def of_block(block: Array) -> Array:
        values = double(similarity(block))
        values -= baseline
        return like(values @ coefficients.T, block)

    return map_rows(
        of_block, X, width=baseline.shape[0], min_rows=min(256, 2**22 // baseline.shape[0] + 1)
    )

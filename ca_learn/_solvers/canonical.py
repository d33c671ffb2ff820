"""Canonical pairs of two views, from the covariance of their columns side by side."""

from typing import Any, NamedTuple

from ca_learn._core.backend import Array, namespace, pad_rows, reciprocal, scale_rows
from ca_learn._core.conventions import signs
from ca_learn._core.covariance import Covariance, MatrixCovariance
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.sample import Sample
from ca_learn._core.whitening import Shrinkage, Whitening


class Views:
    """The covariance of two views; the first has `split` columns."""

    x: Any  # each of the same form as the joint one
    y: Any

    def __init__(self, joint: Covariance, split: int) -> None:
        self.joint, self.split = joint, split
        self.x, self.y = joint.columns(slice(None, split)), joint.columns(slice(split, None))

    def x_to_y(self, rows: Array) -> Array:
        """rows @ Cxy."""
        if isinstance(self.joint, MatrixCovariance):
            return rows @ self.joint.matrix[: self.split, self.split :]
        return self.y.combine(self.x.along(rows))

    def y_to_x(self, rows: Array) -> Array:
        """rows @ Cyx."""
        if isinstance(self.joint, MatrixCovariance):
            return rows @ self.joint.matrix[self.split :, : self.split]
        return self.x.combine(self.y.along(rows))


class Pairs(NamedTuple):
    squares: Array  # of k singular values; without shrinkage, of all, for the tests on them
    x_weights: Array  # (k, dx), of unit variance under the shrunk covariance
    y_weights: Array
    shrinkage: tuple[float, float] = (0.0, 0.0)
    ranks: tuple[int, int] = (0, 0)


def whitened_pairs(
    views: Views, x_whitener: Array, y_whitener: Array, k: int, every_value: bool = False
) -> tuple[Array, ...]:
    """The SVD of the whitened cross-covariance, taken back to the views' own columns.

    Returns k singular values and their weights, then the squares of those or of `every_value`.
    """
    cross = views.x_to_y(x_whitener) @ y_whitener.T
    wanted = max(k, min(cross.shape)) if every_value else k
    squares, right = leading_directions(cross, wanted, floor=1e-13)
    squares, right = pad_rows(squares, wanted), pad_rows(right, k)
    strengths = namespace(cross).sqrt(squares[:k])
    left = scale_rows(right @ cross.T, reciprocal(strengths))
    return strengths, left @ x_whitener, right @ y_whitener, squares


def canonical_pairs(
    sample: Sample, split: int, k: int, shrinkage: tuple[Shrinkage, Shrinkage]
) -> Pairs:
    views = Views(sample.covariance, split)
    x, y = Whitening(views.x), Whitening(views.y)
    spare = sample.n - 1 >= 3 * (x.rank + y.rank)
    amounts = x.shrinkage(shrinkage[0], sample.n, spare), y.shrinkage(shrinkage[1], sample.n, spare)
    whiteners = x.rows(amounts[0]), y.rows(amounts[1])
    _, A, B, squares = whitened_pairs(views, *whiteners, k, every_value=not any(amounts))
    flips = signs(A * x.deviations, sample.eps)
    return Pairs(squares, scale_rows(A, flips), scale_rows(B, flips), amounts, (x.rank, y.rank))


def standardised(weights: Array, covariance: Covariance) -> tuple[Array, Array]:
    """Weights whose variates have unit variance, and the variates' covariances with the columns."""
    xp, cross = namespace(weights), covariance.times(weights)
    factors = reciprocal(xp.sqrt(xp.abs(xp.sum(cross * weights, axis=1))))
    return scale_rows(weights, factors), scale_rows(cross, factors)


def regress_on(weights: Array, own_cross: Array, target_cross: Array) -> Array:
    """Least-squares coefficients of a target on the variates, from their covariances."""
    xp = namespace(weights)
    return xp.linalg.pinv(own_cross @ weights.T, rtol=1e-12) @ target_cross

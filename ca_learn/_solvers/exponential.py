"""Low-rank natural parameters b + Z W under an exponential-family likelihood."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ca_learn._core.backend import Array, pad_rows
from ca_learn._core.eigen import polar
from ca_learn._core.iteration import Steps, accelerate, settle_rows
from ca_learn._core.products import split_gaps
from ca_learn._core.sample import describe_for_axes
from ca_learn._solvers.reweighted import solve_rows

Function = Callable[[Array], Array]


class Family(NamedTuple):
    cumulant: Function  # F
    mean: Function  # dF
    variance: Function  # of the mean
    link: Function  # a finite guess at the natural parameter of a value
    # A constant binary or all-zero count column would send its b to infinity.
    bias_ridge: float = 1e-4


def _bounded_exp(theta: Array) -> Array:
    return np.exp(np.minimum(theta, 300))


def _softplus(theta: Array) -> Array:
    return np.maximum(theta, 0) + np.log1p(np.exp(-np.abs(theta)))


FAMILIES = {
    "gaussian": Family(lambda t: t * t / 2, lambda t: t, np.ones_like, lambda x: x, 0.0),
    "bernoulli": Family(_softplus, expit, lambda m: m * (1 - m), lambda x: logit(0.1 + 0.8 * x)),
    "poisson": Family(_bounded_exp, _bounded_exp, lambda m: m, lambda x: np.log(x + 0.5)),
}


class Factors(NamedTuple):
    scores: Array  # (n, k)
    loadings: Array  # (k, d)
    bias: Array  # (d,)


def _losses(family: Family, values: Array, seen: Array, theta: Array) -> Array:
    return np.einsum("ij,ij->i", seen, family.cumulant(theta)) - np.einsum(
        "ij,ij->i", values, theta
    )


def newton_step(
    family: Family, Z: Array, values: Array, seen: Array, design: Array, offset: Array, ridge: Array
) -> tuple[Array, Array]:
    """A damped step for each row of Z, each a convex problem; and the losses before it."""

    def objective(Z: Array, theta: Array, rows: Array) -> Array:
        return _losses(family, values[rows], seen[rows], theta) + np.sum(ridge * Z * Z, axis=1) / 2

    theta = offset + Z @ design
    mean, before = family.mean(theta), objective(Z, theta, slice(None))
    descent = (values - seen * mean) @ design.T - ridge * Z
    step, Z = solve_rows(seen * family.variance(mean), design, descent, ridge), Z.copy()
    rows = np.arange(len(Z))
    for _ in range(40):
        trial = Z[rows] + step[rows]
        better = objective(trial, offset + trial @ design, rows) <= before[rows] + 1e-13 * np.abs(
            before[rows]
        )
        Z[rows[better]], rows = trial[better], rows[~better]
        if not len(rows):
            break
        step[rows] /= 4
    return Z, before


def balanced(found: Factors) -> Factors:
    """The same b + Z W at the least penalty: Z centred, and Z'Z = W W' diagonal."""
    Z, W, b = found
    (left, a), (right, c) = np.linalg.qr(Z - Z.mean(axis=0)), np.linalg.qr(W.T)
    u, s, vt = np.linalg.svd(a @ c.T)
    s = np.sqrt(np.where(s > 1e-10 * s[0], s, 0))
    return Factors(left @ u * s, (right @ vt.T * s).T, b + Z.mean(axis=0) @ W)


def factorise(family: Family, X: Array, k: int, ridge: float, tol: float) -> Steps:
    """Alternate Newton steps on the rows of Z and on the columns of [W; b]."""
    (n, d), (values, seen) = X.shape, split_gaps(X)
    guess = family.link(values)
    bias = np.sum(guess * seen, axis=0) / seen.sum(axis=0)
    guess = (guess - bias) * seen
    axes = pad_rows(describe_for_axes(guess, None, k).covariance.spectrum(k)[1], k)
    ridges = np.r_[np.full(k, ridge), family.bias_ridge]
    columns = np.ascontiguousarray(values.T), np.ascontiguousarray(seen.T)

    def unpack(point: Array) -> Factors:
        return Factors(point[: n * k].reshape(n, k), point[n * k : -d].reshape(k, d), point[-d:])

    def update(point: Array) -> tuple[Array, float]:
        Z, W, b = unpack(point)
        Z, losses = newton_step(family, Z, values, seen, W, b, ridges[:k])
        loss = losses.sum() + (ridge * np.vdot(W, W) + family.bias_ridge * b @ b) / 2
        both = newton_step(
            family, np.c_[W.T, b], *columns, np.vstack([Z.T, np.ones(n)]), 0.0, ridges
        )[0]
        new = balanced(Factors(Z, both[:, :k].T, both[:, k]))
        turn = polar(W @ new.loadings.T)  # stay in one basis, so that steps can be extrapolated
        return np.r_[(new.scores @ turn.T).ravel(), (turn @ new.loadings).ravel(), new.bias], float(
            loss
        )

    start = np.concatenate([part.ravel() for part in balanced(Factors(guess @ axes.T, axes, bias))])
    for step in accelerate(update, start, lambda a, b: a - b <= tol * seen.sum()):
        yield step._replace(state=unpack(step.state))


def encode(family: Family, X: Array, weights: Array, W: Array, b: Array, ridge: float) -> Array:
    """Each row's best z, with W and b fixed. Each entry has a weight."""

    def update(Z: Array, values: Array, seen: Array) -> tuple[Array, Array]:
        new = newton_step(family, Z, values, seen, W, b, np.full(len(W), ridge))[0]
        return new, np.abs(new - Z).max(axis=1) > 1e-7 * np.abs(new).max(axis=1)

    return settle_rows(update, np.zeros((len(X), len(W))), weights * X, weights, max_iter=200)

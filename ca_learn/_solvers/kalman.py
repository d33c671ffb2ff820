"""The linear dynamical system z' = F z + N(0, Q), x = C z + offset + N(0, R): inference."""

from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import Array


class System(NamedTuple):
    transition: Array
    observation: Array
    transition_cov: Array
    observation_cov: Array
    initial_mean: Array  # of the first state, before it is observed
    initial_cov: Array
    observation_offset: Array

    def rescaled(self, states: Array, sensors: Array) -> System:
        """The same system with each state and each sensor multiplied by its factor."""
        s, x = states[:, None], sensors[:, None]
        factors = s / states, x / states, s * states, x * sensors, states, s * states, sensors
        return System(
            *(None if part is None else part * f for part, f in zip(self, factors, strict=True))
        )


class States(NamedTuple):
    means: Array  # (n, k)
    covariances: Array  # (n, k, k)
    log_likelihood: float
    lagged: Array = None  # the sum over t of cov(z_t+1, z_t), if smoothed


def square_root(covariance: Array) -> Array:
    """The symmetric root of the correlations, scaled back, so that small variances survive."""
    scale = np.sqrt(np.diag(covariance).clip(0))
    safe = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(covariance / safe / safe[:, None])
    return scale[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T


def infer(system: System, X: Array, smooth: bool) -> States:
    """The posterior of one sequence's states, given the rows so far or given them all."""
    from ca_learn._solvers.kalman_loops import run_filter, run_smoother

    F, C, Q, R, mean, prior, offset = (np.array(part, float, order="C") for part in system)
    n, k = len(X), len(F)
    means, which = np.empty((n, k)), np.empty(n, np.int64)
    filtered, gains, remainders = np.empty((3, n, k, k))  # only the part that is used is paged in
    rows = np.subtract(X, offset, order="C")
    # From a triangle, a step rotates only as many columns as there are gaps and states.
    R_root = np.linalg.qr(square_root(R).T, mode="r").T.copy()
    roots = square_root(Q), R_root, mean, square_root(prior)
    log_likelihood = run_filter(rows, F, C, *roots, means, filtered, gains, remainders, which)
    if not smooth:
        return States(means, filtered[which], log_likelihood)
    covariances = np.empty((n, k, k))
    covariances[-1] = filtered[which[-1]]
    run_smoother(F, gains, remainders, which, means, covariances)
    runs = np.flatnonzero(np.diff(which[:-1], prepend=-1))
    lagged = np.zeros((k, k))
    if n > 1:
        lagged = np.tensordot(
            np.add.reduceat(covariances[1:], runs), gains[: len(runs)], ([0, 2], [0, 2])
        )
    return States(means, covariances, log_likelihood, lagged)

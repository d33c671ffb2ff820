"""What EM expects of the missing readings of a linear dynamical system.

With the noise's precision W, the noise of the lost sensors L, given the others' e, has the
covariance S = inv(W[L, L]) and the mean -S (W e)[L]. So only L x L systems are solved.
"""

from collections.abc import Iterator

import numpy as np

from ca_learn._core.backend import Array, group_sums
from ca_learn._core.blocks import row_blocks
from ca_learn._solvers.kalman import System


def _precision(covariance: Array) -> Array:
    """A singular covariance is given a trace of noise of its own in each sensor."""
    scale = np.sqrt(covariance.diagonal().clip(1e-20))
    correlations = covariance / scale / scale[:, None]
    np.fill_diagonal(correlations, 1)
    lack = max(1e-10 - np.linalg.eigvalsh(correlations)[0], 0)
    return np.linalg.inv(correlations + lack * np.eye(len(scale))) / scale / scale[:, None]


def _alike(gaps: Array, k: int) -> Iterator[Array]:
    """Sets of rows that have lost equally many sensors, few enough to be solved at once."""
    counts = gaps.sum(axis=1)
    for m in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == m)
        yield from (rows[part] for part in row_blocks(rows, width=(m + k) ** 2 // 4))


def expected_rows(system: System, X: Array, Z: Array, P: Array) -> tuple[Array, Array, Array]:
    """E[x] with gaps filled, and the sums of cov(x, z) and cov(x, x) that the gaps leave."""
    (d, k), gaps = system.observation.shape, np.isnan(X)
    with_states, with_itself = np.zeros((d, k)), np.zeros((d, d))
    if not gaps.any():
        return X, with_states, with_itself
    W, X = _precision(system.observation_cov), X.copy()
    gains = W @ system.observation
    for rows in _alike(gaps, k):
        missing, fitted = gaps[rows], Z[rows] @ system.observation.T + system.observation_offset
        lost = missing.nonzero()[1].reshape(len(rows), -1)
        is_new = np.r_[True, (lost[1:] != lost[:-1]).any(axis=1)]  # an outage is solved once
        L, pattern = lost[is_new], np.cumsum(is_new) - 1
        S = np.linalg.inv(W[L[:, :, None], L[:, None, :]])
        pulls = (np.where(missing, 0, X[rows] - fitted) @ W)[missing].reshape(lost.shape)
        X[rows[:, None], lost] = fitted[missing].reshape(lost.shape) - np.matvec(S[pattern], pulls)
        spreads, counts = group_sums(P[rows].reshape(len(rows), -1), pattern, len(L))
        slopes = S @ gains[L]  # of the lost readings on the states
        mixed = slopes @ spreads.reshape(-1, k, k)
        np.add.at(with_states, L, mixed)
        np.add.at(
            with_itself,
            (L[:, :, None], L[:, None, :]),
            mixed @ slopes.mT + counts[:, None, None] * S,
        )
    return X, with_states, with_itself

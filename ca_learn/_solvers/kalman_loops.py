"""The Kalman filter and smoother in square-root form, so that no covariance can go negative.

Covariances do not depend on the data, and soon stop changing: from then until the pattern
of missing entries changes, only the means are computed.
"""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def _triangularise(A: np.ndarray) -> None:
    """Rotate columns until A is lower triangular, which leaves A A' as it was.

    A row that depends on those above gets an empty column.
    """
    for i in range(A.shape[0]):
        size = 0.0
        for j in range(A.shape[1]):
            size += A[i, j] * A[i, j]
        for j in range(i + 1, A.shape[1]):
            if A[i, j] != 0:
                length = np.sqrt(A[i, i] * A[i, i] + A[i, j] * A[i, j]) + 1e-300
                c, s = A[i, i] / length, A[i, j] / length
                if length < 1e-140:  # the squares underflowed
                    c, s = 1.0, 0.0
                for r in range(i, A.shape[0]):
                    A[r, i], A[r, j] = c * A[r, i] + s * A[r, j], c * A[r, j] - s * A[r, i]
                A[i, j] = 0
        if A[i, i] * A[i, i] <= 1e-29 * size:
            spare = A.shape[1] - 1 - i  # a column that this row has just emptied, kept for it
            for r in range(i + 1, A.shape[0]):
                A[r, spare] = A[r, i]
                A[r, i] = 0
            A[i, i] = 0


@compiled
def _product(A: np.ndarray, B: np.ndarray, out: np.ndarray) -> None:
    """out = A B'."""
    for i in range(A.shape[0]):
        for j in range(B.shape[0]):
            total = 0.0
            for s in range(A.shape[1]):
                total += A[i, s] * B[j, s]
            out[i, j] = total


@compiled
def _settled(new: np.ndarray, old: np.ndarray) -> bool:
    for i in range(len(new)):
        for j in range(i + 1):
            if abs(new[i, j] - old[i, j]) > 4e-15 * np.sqrt(new[i, i] * new[j, j]):
                return False
    return True


@compiled
def run_filter(
    X: np.ndarray,
    F: np.ndarray,
    C: np.ndarray,
    Q_root: np.ndarray,
    R_root: np.ndarray,
    mean: np.ndarray,
    root: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
    gains: np.ndarray,
    remainders: np.ndarray,
    which: np.ndarray,
) -> float:
    """Return the log-likelihood. `mean` and `root` start as the prior and are overwritten.

    Step t has the covariance, smoother gain and cov(z_t | z_t+1) at index `which[t]`.
    """
    (n, d), k = X.shape, len(F)
    update, predict = np.zeros((d + k, 2 * (d + k))), np.zeros((2 * k, 4 * k))
    seen, innovation, work = np.zeros(d, np.int64), np.zeros(d), np.zeros((k, k))
    log_likelihood = log_det = 0.0
    m, slot, steady = 0, -1, False
    for t in range(n):
        count, same = 0, True
        for j in range(d):
            if not np.isnan(X[t, j]):
                same = same and seen[count] == j
                seen[count] = j
                count += 1
        same, m = same and count == m, count
        if not (steady and same):
            slot += 1
            # [R_root, C root; 0, root] -> [innovation root, 0; gain, filtered root]
            update[:] = 0
            for i in range(m):
                for j in range(d):
                    update[i, j] = R_root[seen[i], j]
                for j in range(k):
                    for s in range(k):
                        update[i, d + j] += C[seen[i], s] * root[s, j]
            for i in range(k):
                for j in range(k):
                    update[m + i, d + j] = root[i, j]
            _triangularise(update[: m + k])
            log_det = 0.0
            for i in range(m):
                if update[i, i] != 0:
                    log_det += np.log(2 * np.pi * update[i, i] * update[i, i])
            # [F root, Q_root; root, 0] -> [predicted root, 0; J predicted root, remainder root]
            predict[:] = 0
            for i in range(k):
                for j in range(k):
                    work[i, j] = predict[k + i, j] = update[m + i, m + j]
                    predict[i, k + j] = Q_root[i, j]
                    for s in range(k):
                        predict[i, j] += F[i, s] * update[m + s, m + j]
            _product(work, work, covariances[slot])
            _triangularise(predict)
            for i in range(k):
                for j in range(k - 1, -1, -1):
                    total = predict[k + i, j]
                    for s in range(j + 1, k):
                        total -= gains[slot, i, s] * predict[s, j]
                    gains[slot, i, j] = total / predict[j, j] if predict[j, j] != 0 else 0.0
                    root[i, j], work[i, j] = predict[i, j], predict[k + i, k + j]
            _product(work, work, remainders[slot])
            steady = same and slot > 0 and _settled(covariances[slot], covariances[slot - 1])
        which[t] = slot
        log_likelihood -= log_det / 2
        for i in range(m):
            total = X[t, seen[i]]
            for s in range(k):
                total -= C[seen[i], s] * mean[s]
            for s in range(i):
                total -= update[i, s] * innovation[s]
            innovation[i] = total / update[i, i] if update[i, i] != 0 else 0.0
            log_likelihood -= innovation[i] * innovation[i] / 2
        for i in range(k):
            total = mean[i]
            for s in range(m):
                total += update[m + i, s] * innovation[s]
            means[t, i] = total
        for i in range(k):
            total = 0.0
            for s in range(k):
                total += F[i, s] * means[t, s]
            mean[i] = total
    return log_likelihood


@compiled
def run_smoother(
    F: np.ndarray,
    gains: np.ndarray,
    remainders: np.ndarray,
    which: np.ndarray,
    means: np.ndarray,
    covariances: np.ndarray,
) -> None:
    """Turn filtered means into smoothed ones. `covariances` needs only its last entry."""
    k = len(F)
    surprise, work, steady = np.zeros(k), np.zeros((k, k)), False
    for t in range(len(means) - 2, -1, -1):
        J = gains[which[t]]
        remainder = remainders[which[t]]
        P = covariances[t]
        later = covariances[t + 1]
        for i in range(k):
            surprise[i] = means[t + 1, i]
            for s in range(k):
                surprise[i] -= F[i, s] * means[t, s]
        steady = steady and which[t] == which[t + 1]
        if not steady:
            _product(J, later, work)
            _product(work, J, P)
        for i in range(k):
            for s in range(k):
                means[t, i] += J[i, s] * surprise[s]
            for j in range(i + 1):
                P[i, j] = P[j, i] = later[i, j] if steady else P[i, j] + remainder[i, j]
        steady = steady or _settled(P, later)

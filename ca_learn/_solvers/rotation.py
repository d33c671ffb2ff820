"""Rotations of loadings toward simple structure. Loadings are rows: (k, d)."""

import numpy as np

from ca_learn._core.backend import Array, beside, to_numpy
from ca_learn._core.conventions import signs


def rotation_matrix(loadings: Array, method: str | None, eps: float) -> Array:
    """T such that T @ loadings is rotated, in order of explained variance, signs fixed.

    The rotated factors have the correlation matrix inv(T T'). Null factors stay last.
    """
    all_rows = to_numpy(loadings)
    T = np.eye(len(all_rows))
    (live,) = np.nonzero(np.any(all_rows != 0, axis=1))
    if method is not None and len(live) > 1:
        T[np.ix_(live, live)] = _rotate(all_rows[live] / np.abs(all_rows).max(), method)
    T = T[np.argsort(-explained_variances(T @ all_rows, T), kind="stable")]
    return beside(T * signs(T @ all_rows, eps)[:, None], loadings)


def explained_variances(rotated: Array, T: Array) -> np.ndarray:
    """diag(Phi L L'), which sums to the unrotated total even when factors correlate."""
    rotated, T = to_numpy(rotated), to_numpy(T)
    variances = np.sum(np.linalg.solve(T @ T.T, rotated) * rotated, axis=1)
    if variances.min() >= 0:
        return variances
    squares = np.sum(rotated**2, axis=1)  # nearly collinear factors: share the total by size
    return squares * (variances.sum() / squares.sum())


def _rotate(loadings: np.ndarray, method: str) -> np.ndarray:
    lengths = np.linalg.norm(loadings, axis=0)
    kaiser = loadings[:, lengths > 1e-12] / lengths[lengths > 1e-12]
    T = _orthomax(kaiser, gamma=0.0 if method == "quartimax" else 1.0)
    if method == "promax":
        return _promax(T @ loadings) @ T
    return _quartimin(T @ kaiser) @ T if method == "oblimin" else T


def _orthomax(loadings: np.ndarray, gamma: float) -> np.ndarray:
    """Turn pairs of factors by their best angle, which leaves a saddle point at once."""
    k, d = loadings.shape
    both = np.hstack([loadings, np.eye(k)])
    seats = np.arange(k + k % 2)
    for _ in range(1000):
        largest = 0.0
        for _ in range(len(seats) - 1):  # a round robin, whose pairs are disjoint
            i, j = seats[: len(seats) // 2], seats[len(seats) // 2 :][::-1]
            i, j = i[np.maximum(i, j) < k], j[np.maximum(i, j) < k]
            squares = (both[i, :d] + 1j * both[j, :d]) ** 2
            fourth = np.sum(squares**2, axis=1) - gamma * squares.sum(axis=1) ** 2 / d
            angles = np.where(np.abs(fourth) > 1e-13 * d, np.angle(fourth) / 4, 0)
            turned = (both[i] + 1j * both[j]) * np.exp(-1j * angles)[:, None]
            both[i], both[j] = turned.real, turned.imag
            largest = max(largest, np.abs(angles).max())
            seats[1:] = np.roll(seats[1:], 1)
        if largest < 1e-10:
            break
    return both[:, d:]


def _promax(varimax: np.ndarray) -> np.ndarray:
    """Regress the signed fourth powers of the loadings on the loadings."""
    T = np.linalg.lstsq(varimax.T, (varimax * np.abs(varimax) ** 3).T)[0].T
    T /= np.linalg.norm(T, axis=1, keepdims=True)
    return T * np.sqrt(np.diag(np.linalg.inv(T @ T.T)))[:, None]


def _quartimin(loadings: np.ndarray) -> np.ndarray:
    """Direct oblimin with delta = 0, over factor axes of unit length."""
    from scipy.optimize import minimize

    k = len(loadings)

    def criterion(flat: np.ndarray) -> tuple[float, np.ndarray]:
        lengths = np.linalg.norm(flat.reshape(k, k), axis=0)
        axes = flat.reshape(k, k) / lengths
        T = np.linalg.inv(axes)
        pattern = T @ loadings
        others = np.sum(pattern**2, axis=0) - pattern**2
        gradient = -T.T @ (pattern * others) @ pattern.T
        gradient -= axes * np.sum(axes * gradient, axis=0)
        return np.sum(pattern**2 * others) / 4, (gradient / lengths).ravel()

    options = {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(criterion, np.eye(k).ravel(), jac=True, method="L-BFGS-B", options=options)
    axes = best.x.reshape(k, k)
    return np.linalg.inv(axes / np.linalg.norm(axes, axis=0))

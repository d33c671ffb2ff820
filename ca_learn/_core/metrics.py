"""Distances by name or by function, with whatever they estimate fixed on the training rows."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ca_learn._core.backend import Array, double, on_device
from ca_learn._core.distances import Anchors, unit_rows
from ca_learn._core.sample import describe
from ca_learn._core.whitening import Whitening


def fixed_parameters(metric: Any, params: dict[str, Any] | None, X: Array) -> dict[str, Any]:
    """Left to SciPy, these two would estimate their scale from each batch anew."""
    if metric == "seuclidean" and "V" not in (params or {}):
        variances = np.var(double(X), axis=0, ddof=1)
        return {"V": np.where(variances > 0, variances, 1.0)}
    if metric == "mahalanobis" and "VI" not in (params or {}):
        rows = Whitening(describe(X).covariance).rows(0.0)
        return {"VI": rows.T @ rows * (1 - 1 / len(X))}
    return params or {}


def _by_products(A: np.ndarray, B: np.ndarray, metric: Any) -> np.ndarray | None:
    """For the metrics that are Euclidean in disguise; else None."""
    if metric in ("euclidean", "l2"):
        return Anchors(double(B)).distances(A)
    if metric == "sqeuclidean":
        return Anchors(double(B)).distances(A) ** 2
    if metric == "correlation":
        A, B = (double(rows) - rows.mean(axis=1, dtype=float, keepdims=True) for rows in (A, B))
    if metric in ("cosine", "correlation") and A.any(axis=1).all() and B.any(axis=1).all():
        # Between unit vectors, 1 - cos is half the squared distance.
        return Anchors(unit_rows(double(B))).distances(unit_rows(double(A))) ** 2 / 2
    return None


def distances_between(A: Array, B: Array, metric: Any, params: dict[str, Any]) -> np.ndarray:
    """Equal rows are at distance zero."""
    if on_device(A):
        raise TypeError(
            f"metric={metric!r} is computed by NumPy. Precompute it, or convert the data."
        )
    if not params and A.shape[1] > 16 and (found := _by_products(A, B, metric)) is not None:
        return found
    aliases = {"manhattan": "cityblock", "l1": "cityblock", "l2": "euclidean"}
    if metric == "haversine":
        from sklearn.metrics.pairwise import haversine_distances

        return haversine_distances(A, B)
    try:
        return cdist(A, B, aliases.get(metric, metric), **params)
    except ValueError as error:
        raise ValueError(
            f"metric={metric!r} failed ({error}). Give a name that scipy's cdist knows, a "
            "function of two rows, or 'precomputed'."
        ) from error

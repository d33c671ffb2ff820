"""Distances by name or by function, with whatever they estimate fixed on the training rows."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ca_learn._core.backend import Array, double, on_device
from ca_learn._core.distances import Anchors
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


def distances_between(A: Array, B: Array, metric: Any, params: dict[str, Any]) -> np.ndarray:
    """Equal rows are at distance zero."""
    if on_device(A):
        raise TypeError(
            f"metric={metric!r} is computed by NumPy. Precompute it, or convert the data."
        )
    if metric in ("euclidean", "l2") and not params and A.shape[1] > 16:
        return Anchors(double(B)).distances(A)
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

"""Checking what comes with the rows: labels, weights and priors."""

import math
import warnings
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ca_learn._base.parameters import TooFewRowsError
from ca_learn._base.validation import finite_vector
from ca_learn._core.backend import Array, beside, is_dask, namespace, to_numpy


def aligned(a: Array, X: Array, name: str) -> Array:
    """`a`, which has an entry per row of X, cut into the same chunks if X is Dask's."""
    if (
        is_dask(X)
        and is_dask(a)
        and a.numblocks[0] == X.numblocks[0]
        and math.isnan(X.shape[0] + a.shape[0])
    ):
        return a
    for array in (X, a):
        if is_dask(array) and math.isnan(array.shape[0]):
            raise ValueError(
                f"The rows of X and {name} cannot be paired while their chunk sizes are "
                "unknown. Call compute_chunk_sizes() on the Dask array first."
            )
    if a.shape[0] != X.shape[0]:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has "
            f"{X.shape[0]} and {name} has {a.shape[0]}. Give one entry per row."
        )
    if not is_dask(X):
        return a.compute() if is_dask(a) else a
    import dask.array

    chunks = (X.chunks[0], *a.shape[1:])
    return a.rechunk(chunks) if is_dask(a) else dask.array.from_array(a, chunks, name=False)


def _checked_weights(values: Any) -> np.ndarray:
    weights = np.asarray(values, dtype=np.float64)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be 1D, but has shape {weights.shape}.")
    if not np.all((weights >= 0) & (weights < np.inf)):
        raise ValueError("sample_weight must be finite, with no negative values or NaN.")
    return weights


def check_weights(sample_weight: Any, X: Array, allow_all_zero: bool = False) -> Array:
    """Float64 weights beside X, or None."""
    if sample_weight is None:
        return None
    if is_dask(sample_weight):
        lazy = sample_weight.map_blocks(_checked_weights, dtype=np.float64)
        return aligned(lazy, X, "sample_weight")
    weights = to_numpy(sample_weight)
    weights = _checked_weights(np.full(X.shape[0], weights) if weights.ndim == 0 else weights)
    if not allow_all_zero and not weights.any():
        raise ValueError("Sample weights must contain at least one non-zero number.")
    return aligned(beside(weights, X), X, "sample_weight")


def _checked_labels(y: Any) -> np.ndarray:
    labels = to_numpy(y)
    if labels.ndim != 1:
        labels = column_or_1d(labels, warn=True)
    if labels.dtype.kind in "iubU" or len(labels) == 0:
        return labels
    if labels.dtype.kind == "O":
        kinds = set(map(type, labels))
        if all(issubclass(kind, str) for kind in kinds):
            return labels
        if not all(issubclass(kind, int | float | np.number | np.bool_) for kind in kinds):
            raise ValueError(
                "Unknown label type: y has missing labels, or labels of mixed types. Drop "
                "those rows, or make every label a string."
            )
        labels = np.array(labels.tolist())
    if not np.isfinite(labels).all():
        raise ValueError("Input y contains NaN or infinity. Drop the rows without a label.")
    check_classification_targets(labels)
    return labels


def check_labels(y: Any, X: Array, owner: str) -> Array:
    """Class labels, on the host."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if is_dask(y):
        return aligned(y.map_blocks(_checked_labels, meta=y._meta), X, "y")
    return aligned(_checked_labels(y), X, "y")


def check_priors(priors: Any, class_weights: Array) -> Array:
    """The given priors, or else the classes' weights, scaled to sum to one."""
    xp = namespace(class_weights)
    if priors is not None:
        if len(priors) > class_weights.shape[0]:
            raise TooFewRowsError(
                f"priors has {len(priors)} entries, but y has {class_weights.shape[0]} "
                "classes. Give one prior per class."
            )
        class_weights = finite_vector(priors, "priors", class_weights)
        if xp.any(class_weights < 0) or not xp.any(class_weights > 0):
            raise ValueError("priors must be non-negative, and not all zero.")
        if abs(float(xp.sum(class_weights)) - 1) > 1e-5:
            warnings.warn("The priors do not sum to 1, so they were scaled to.", stacklevel=2)
    return class_weights / xp.sum(class_weights)

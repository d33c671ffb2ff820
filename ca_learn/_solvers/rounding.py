"""From a spectral embedding to clusters, as directions: a row joins the closest in angle."""

import numpy as np
import scipy.linalg

from ca_learn._core.backend import group_sums
from ca_learn._core.distances import unit_rows
from ca_learn._core.eigen import polar


def pivoted_directions(embedding: np.ndarray, k: int) -> np.ndarray:
    """Orthonormalise the k rows that pivoted QR finds most distinct (Damle et al., 2019)."""
    pivots = scipy.linalg.qr(embedding.T, mode="r", pivoting=True)[1]
    return polar(embedding[pivots[:k]])


def discretized_directions(embedding: np.ndarray, k: int) -> np.ndarray:
    """Alternate labels and the rotation that best explains them (Yu and Shi, 2003)."""
    rows, directions = unit_rows(embedding), pivoted_directions(embedding, k)
    labels = np.full(len(rows), -1)
    for _ in range(100):
        previous, labels = labels, np.argmax(rows @ directions.T, axis=1)
        if np.array_equal(previous, labels):
            break
        directions = polar(group_sums(rows, labels, k)[0])
    return directions

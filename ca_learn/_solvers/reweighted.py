"""Least squares with a weight for every entry: the step of Newton's and of robust methods."""

import numpy as np

from ca_learn._core.backend import Array
from ca_learn._core.blocks import map_rows
from ca_learn._core.products import masked_grams


def solve_rows(weights: Array, design: Array, right: Array, ridge: Array = 0.0) -> Array:
    """For each row i, solve (design diag(weights[i]) design' + diag(ridge)) z = right[i].

    `ridge` may differ from row to row.
    """
    k, grams = len(design), masked_grams(design)

    def of_block(block: Array, b: Array, ridges: Array) -> Array:
        systems = grams(block)
        diagonal = np.einsum("nii->ni", systems)
        diagonal += ridges + 1e-13 * diagonal + 1e-300  # a row may have too few entries
        return np.linalg.solve(systems, b[:, :, None])[:, :, 0]

    return map_rows(of_block, weights, right, np.broadcast_to(ridge, right.shape), width=k * k)

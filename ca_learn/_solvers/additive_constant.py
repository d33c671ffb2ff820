"""Making distances Euclidean, for classical MDS."""

import numpy as np

from ca_learn._core.backend import Array, beside, namespace
from ca_learn._core.eigen import eigenpairs


def additive_constant(distances: Array, method: str) -> float:
    """The least constant that makes distances Euclidean.

    Lingoes adds twice it to the squares. Cailliez adds it to the distances: the least
    eigenvalue's vector gives a quadratic whose root is a better lower bound, repeatedly.
    """
    xp, n = namespace(distances), distances.shape[0]
    off_diagonal = 1 - beside(np.eye(n), distances)
    constant, scale = 0.0, float(xp.max(distances))
    for _ in range(100):
        squares = (distances + constant * off_diagonal) ** 2 / 2
        squares = squares - xp.mean(squares, axis=0)
        # The last term moves the constant vector's eigenvalue away from zero.
        values, vectors = eigenpairs(
            squares - xp.mean(squares, axis=1, keepdims=True) - scale**2 / n, 1
        )
        deficit, v = float(values[0]), vectors[0, :]
        if deficit <= 1e-13 * n * scale**2:
            break
        if method == "lingoes":
            return deficit
        linear, fixed = float(v @ distances @ v), float(v @ distances**2 @ v)
        constant = linear + (linear**2 + fixed) ** 0.5
    return constant

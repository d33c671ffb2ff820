"""Lloyd's alternation in a feature space. A centre is a weighted mean of the training rows."""

from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import Array
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.kernels import SymmetricTiles
from ca_learn._core.threads import on_own_threads


class Centres(NamedTuple):
    coefficients: Array  # (k, points): a centre's product with x is k(x) @ coefficients
    norms: Array  # (k,) squared

    def nearest(self, products: Array) -> Array:
        return np.argmin(self.norms - 2 * products, axis=1)


@on_own_threads
def kernel_lloyd(K: SymmetricTiles, weights: Array, labels: Array, k: int, tol: float) -> Steps:
    """The state is the centres, and the loss the inertia about them."""
    diagonal, rows = K.diagonal(), np.arange(K.size)
    while True:
        members = (labels == np.arange(k)[:, None]) * weights
        sizes = members.sum(axis=1)
        coefficients = members / np.where(sizes > 0, sizes, 1)[:, None]
        products = K.times(coefficients)
        centres = Centres(
            coefficients, np.where(sizes > 0, np.sum(products * coefficients, axis=1), np.inf)
        )
        before = diagonal + centres.norms[labels] - 2 * products[labels, rows]
        labels = centres.nearest(products.T)
        distances = (diagonal + centres.norms[labels] - 2 * products[labels, rows]) * (weights > 0)
        for j in np.flatnonzero(np.bincount(labels, weights, k) == 0):
            if distances[farthest := distances.argmax()] > 1e-12 * K.largest:
                labels[farthest], distances[farthest] = j, 0
        loss = float(weights @ distances)
        gain = float(weights[weights > 0] @ before[weights > 0]) - loss
        yield Step(centres, loss, gain <= tol * abs(loss) + 1e-14 * K.largest * weights.sum())

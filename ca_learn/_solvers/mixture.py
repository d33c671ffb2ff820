"""EM for a mixture of PPCA models, whose M step is PPCA's closed form."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from ca_learn._core.backend import EPS, Array, squared_norms
from ca_learn._core.blocks import map_rows
from ca_learn._core.iteration import Step, Steps, accelerate, run
from ca_learn._core.neighbors import nearest_neighbors
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.sample import describe_for_axes
from ca_learn._core.sampling import draw_rows
from ca_learn._core.threads import on_own_threads, parallel_map
from ca_learn._solvers.kmeans import Points
from ca_learn._solvers.linear_gaussian import LinearGaussian
from ca_learn._solvers.nearest import labels_of
from ca_learn._solvers.principal import principal_axes
from ca_learn._solvers.reassignment import k_means
from ca_learn._solvers.seeding import careful_start


class Mixture(NamedTuple):
    weights: Array  # (c,)
    means: Array  # (c, d)
    loadings: Array  # (c, k, d), each with orthogonal rows
    noise: Array  # (c,)

    def components(self) -> list[LinearGaussian]:
        return [LinearGaussian(m, W, np.full(len(m), s)) for _, m, W, s in zip(*self, strict=True)]

    def log_joint(self, X: Array) -> Array:
        """log(weight * density) of each row under each component, all by one product.

        This expands the squares that `LinearGaussian` takes of residuals. The floor on the
        noise bounds what can cancel.
        """
        (c, k, d), origin = self.loadings.shape, self.weights @ self.means
        means = self.means - origin
        variances = np.sum(self.loadings**2, axis=2) + self.noise[:, None]
        shrunk = self.loadings / np.sqrt(variances)[:, :, None]
        directions = np.vstack([means, shrunk.reshape(-1, d)])
        along = np.einsum("ckd,cd->ck", shrunk, means)
        log_det = (
            np.log(variances).sum(axis=1) + (d - k) * np.log(self.noise) + d * np.log(2 * np.pi)
        )

        def of_block(block: Array) -> Array:
            rows = block - origin
            products = rows @ directions.T
            inside = np.sum((products[:, c:].reshape(-1, c, k) - along) ** 2, axis=2)
            squares = squared_norms(rows)[:, None] - 2 * products[:, :c] + squared_norms(means)
            return np.log(self.weights) - (log_det + (squares - inside) / self.noise) / 2

        return map_rows(of_block, X, width=c * k)


def maximise(X: Array, shares: Array, k: int, floor: float) -> Mixture:
    """The best mixture for these responsibilities. Its noise is at least `floor`."""

    def fit_one(weights: Array) -> tuple[Array, ...]:
        rows = np.flatnonzero(weights > 1e-10 * weights.max())  # in high dimensions, few
        sample = describe_for_axes(X[rows], weights[rows], k)
        variances, axes, remainder = principal_axes(sample.covariance, k, EPS)
        noise = max(remainder / (X.shape[1] - k) if k < X.shape[1] else variances[-1], floor)
        return (
            sample.mean,
            LinearGaussian.isotropic(sample.mean, variances, axes, noise).loadings,
            noise,
        )

    columns = list(shares.T + 1e-300)
    fitted = parallel_map(fit_one, columns) if X.size > 2**16 else list(map(fit_one, columns))
    return Mixture(shares.mean(axis=0) + 1e-300, *map(np.array, zip(*fitted, strict=True)))


@on_own_threads
def em(X: Array, shares: Array, k: int, floor: float, tol: float) -> Steps:
    """Accelerated on the responsibilities, which have no rotation to keep track of."""
    models: dict[float, Mixture] = {}

    def update(shares: Array) -> tuple[Array, float]:
        shares = shares.clip(0)
        mixture = maximise(X, shares / shares.sum(axis=1, keepdims=True), k, floor)
        joint = mixture.log_joint(X)
        density = logsumexp(joint, axis=1, keepdims=True)
        models[loss := -float(density.mean())] = mixture
        return np.exp(joint - density), loss

    with closing(accelerate(update, shares, lambda a, b: a - b <= tol * X.shape[1])) as steps:
        for step in steps:
            models = {loss: model for loss, model in models.items() if loss <= step.loss}
            yield Step(models[step.loss], step.loss, step.converged)


def _plane_labels(X: Array, c: int, k: int, rng: np.random.Generator) -> Array:
    """Of many planes through small neighbourhoods, choose greedily c that lie near most rows."""
    X, residuals = X - X.mean(axis=0), []
    lengths = squared_norms(X)
    for near in nearest_neighbors(X[rng.choice(len(X), 12 * c)], X, min(len(X), 4 * k + 6))[1]:
        mean = X[near].mean(axis=0)
        axes = leading_directions(X[near] - mean, k)[1]
        inside = squared_norms(X @ axes.T - axes @ mean)
        residuals.append((lengths - 2 * X @ mean + mean @ mean - inside).clip(0) ** 0.25)
    costs = np.array(residuals)
    chosen: list[int] = []
    for _ in range(c):
        chosen.append(
            np.minimum(costs, costs[chosen].min(axis=0, initial=np.inf)).sum(axis=1).argmin()
        )
    return costs[chosen].argmin(axis=0)


def start(X: Array, c: int, k: int, floor: float, rng: np.random.Generator) -> Array:
    """Responsibilities from the likeliest of a few short runs on a sample.

    k-means suits clusters that lie apart, and local planes those that cross.
    """
    some = draw_rows(X, None, max(1000, 20 * c * k), rng).rows
    points = Points(some)
    labellings = [
        labels_of(points, run(k_means(points, careful_start(points, c, rng), 1e-4), 100).state)
    ]
    labellings += [_plane_labels(some, c, k, rng) for _ in range(2)]
    trials = (run(em(some, np.eye(c)[labels], k, floor, 1e-3), 8) for labels in labellings)
    # A component that has collapsed on a few rows has a likelihood that means nothing.
    best = min(
        trials,
        key=lambda step: (np.count_nonzero(step.state.weights * len(some) < 2 * k + 2), step.loss),
    )
    joint = best.state.log_joint(X)
    return np.exp(joint - logsumexp(joint, axis=1, keepdims=True))

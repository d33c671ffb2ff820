"""A mixture of probabilistic PCA models."""

from typing import Any, Self

import numpy as np
from scipy.special import logsumexp, softmax
from sklearn.base import ClusterMixin

from ca_learn._base.estimator import Estimator, fitting
from ca_learn._base.parameters import (
    RandomState,
    component_count,
    generator,
    integer,
    require_clusters,
    require_rows,
)
from ca_learn._core.backend import Array, double, like
from ca_learn._solvers import mixture
from ca_learn._solvers.mixture import Mixture


class MixturePPCA(ClusterMixin, Estimator):
    r"""Mixture of PPCA: maximise the likelihood of
    :math:`\sum_j \pi_j N(x; m_j, W_j W_j^T + \sigma_j^2 I)`.

    Each cluster lies near a plane of its own, so clusters may cross. The noise is floored at
    a millionth of the data's mean variance. Clusters come in order of their weight.

    Parameters
    ----------
    n_clusters : int, default=2
    n_components : int, default=None
        The dimension of each plane. None means two, or one fewer than the features.
    n_init : int, default=1
        The number of starts, each itself the best of three short runs.
    tol : float, default=1e-6
        Stop when a cycle raises the log-likelihood per entry by less.
    max_iter : int, default=3000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    weights_, noise_variance_ : array of shape (n_clusters,)
    means_ : array of shape (n_clusters, n_features)
    components_ : array of shape (n_clusters, n_components, n_features)
    labels_ : array of shape (n_samples,)
    n_iter_ : int
    loss_curve_ : list of float
        Minus the mean log-likelihood.

    Examples
    --------
    Two lines that cross.

    >>> import numpy as np
    >>> from ca_learn import MixturePPCA
    >>> t = np.linspace(-1, 1, 100)
    >>> X = np.vstack([np.c_[t, t], np.c_[t, -t]])
    >>> labels = MixturePPCA(2, 1, random_state=0).fit_predict(X)
    >>> len(set(labels[:100])), len(set(labels))
    (1, 2)
    """

    _rules = {"n_init": integer(1)}
    means_: Array

    def __init__(
        self,
        n_clusters: int = 2,
        n_components: int | None = None,
        *,
        n_init: int = 1,
        tol: float = 1e-6,
        max_iter: int = 3000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_components = n_components
        self.n_init = n_init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    @fitting
    def fit(self, X: Array, y: Any = None) -> Self:
        """Fit the mixture.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        (n, d), rows, rng = X.shape, double(X), generator(self.random_state)
        require_rows(n, 2, "a covariance")
        require_clusters(n, self.n_clusters)
        k = component_count(
            self.n_components, min(2, max(d - 1, 1)), d, n, "min(n_samples, n_features)"
        )
        floor = 1e-6 * (rows.var(axis=0).mean() or 1.0)

        def publish(model: MixturePPCA, found: Mixture) -> None:
            order = np.argsort(-found.weights, kind="stable")
            model._mixture = weights, means, W, noise = tuple(part[order] for part in found)
            model._store(X, weights_=weights, means_=means, components_=W, noise_variance_=noise)

        starts = (mixture.start(rows, self.n_clusters, k, floor, rng) for _ in range(self.n_init))
        self._iterate((mixture.em(rows, shares, k, floor, self.tol) for shares in starts), publish)
        self.labels_ = Mixture(*self._mixture).log_joint(X).argmax(axis=1)
        return self

    def _log_joint(self, X: Array, method: str) -> tuple[Array, Array]:
        X = self._check_new(X, method)
        return X, Mixture(*self._mixture).log_joint(X)

    def predict(self, X: Array) -> Array:
        """Return the likeliest cluster of each row of X."""
        return self._log_joint(X, "predict")[1].argmax(axis=1)

    def predict_proba(self, X: Array) -> Array:
        """Return the (n_samples, n_clusters) responsibilities for the rows of X."""
        X, joint = self._log_joint(X, "predict_proba")
        return like(softmax(joint, axis=1), X)

    def score_samples(self, X: Array) -> Array:
        """Return the log-density of each row of X."""
        X, joint = self._log_joint(X, "score_samples")
        return like(logsumexp(joint, axis=1), X)

    def score(self, X: Array, y: Any = None) -> float:
        """Return the mean log-likelihood of the rows of X."""
        return float(logsumexp(self._log_joint(X, "score")[1], axis=1).mean())

    def bic(self, X: Array) -> float:
        """Return the Bayesian information criterion on X; lower is better."""
        density, (c, k, d) = self.score_samples(X), self._mixture[2].shape
        each = d + min(d * k - k * (k - 1) / 2 + 1, d * (d + 1) / 2)
        return float((c * each + c - 1) * np.log(len(density)) - 2 * density.sum(dtype=float))

    def posterior_means(self, X: Array) -> Array:
        """Return E[z] for each row and cluster: (n_samples, n_clusters, n_components)."""
        X = self._check_new(X, "posterior_means")
        return like(
            np.stack(
                [m.posterior(X, False).means for m in Mixture(*self._mixture).components()], axis=1
            ),
            X,
        )

    def sample(self, n_samples: int = 1, random_state: RandomState = None) -> tuple[Array, Array]:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples : int, default=1
        random_state : int, RandomState or Generator, default=None
            None uses the estimator's own.

        Returns
        -------
        X : array of shape (n_samples, n_features)
        labels : array of shape (n_samples,)
        """
        rng, found = self._sampler(n_samples, random_state), Mixture(*self._mixture)
        counts = rng.multinomial(n_samples, found.weights / found.weights.sum())
        X = np.vstack(
            [
                model.sample(count, rng)
                for model, count in zip(found.components(), counts, strict=True)
            ]
        )
        return like(X, self.means_), np.repeat(np.arange(len(counts)), counts)

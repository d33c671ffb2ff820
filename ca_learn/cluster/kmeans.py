"""k-means clustering."""

import warnings
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import ClusterMixin
from sklearn.exceptions import ConvergenceWarning

from ca_learn._base.estimator import fitting
from ca_learn._base.linear import Transformer
from ca_learn._base.parameters import (
    ARRAY,
    FUNCTION,
    RandomState,
    generator,
    integer,
    one_of,
    require_clusters,
)
from ca_learn._base.targets import check_weights
from ca_learn._base.validation import finite_matrix, require_shape
from ca_learn._core.backend import (
    EPS,
    Array,
    cast,
    count,
    dense,
    double,
    like,
    namespace,
    precision,
)
from ca_learn._core.blocks import in_memory, row_major
from ca_learn._core.distances import Anchors, too_few_for_products, unit_rows
from ca_learn._core.iteration import Steps
from ca_learn._solvers import kmeans, seeding
from ca_learn._solvers.kmeans import Points
from ca_learn._solvers.nearest import is_large, label_and_weigh, labels_of, measure
from ca_learn._solvers.reassignment import k_means, online_step


class KMeans(ClusterMixin, Transformer):
    r"""k-means: minimise :math:`\sum_i w_i \|x_i - c_{label(i)}\|^2` over centres and labels.

    The default start seeds too many clusters by k-means++, lets them settle and merges them
    back, which finds well-separated clusters reliably. It depends on neither the order of
    the rows nor on whether they are repeated or weighted. From a named start, Lloyd's steps
    are extrapolated wherever that lowers the inertia; from given centres they are plain.

    Parameters
    ----------
    n_clusters : int, default=8
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        Or the first centres, or ``init(X, n_clusters, random_state)`` that returns them.
    n_init : int or "auto", default="auto"
        The number of starts, of which the best is kept. "auto" is 10 for "random" or a
        callable, else 1.
    algorithm : {"auto", "lloyd", "elkan"}, default="auto"
        Matrix products, or bounds that skip most distances; the steps are the same. Bounds
        need a dense array in memory. "auto" takes them there, and compiles them if it is large.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means, whose distance is 1 - cos.
    tol : float, default=1e-6
        Stop when moving the centres lowers the inertia by less than this share.
    max_iter : int, default=1000
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False
        Show a progress bar.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters, n_features)
    labels_ : array of shape (n_samples,)
        Always ``predict(X)``; lazy if X was a Dask array.
    cluster_sizes_ : array of shape (n_clusters,)
        The weight of each cluster.
    inertia_ : float
    n_iter_ : int
    loss_curve_ : list of float
        The inertia after each iteration.

    Examples
    --------
    >>> from ca_learn import KMeans
    >>> kmeans = KMeans(2, random_state=0).fit([[0.0], [1.0], [10.0], [11.0]])
    >>> sorted(kmeans.cluster_centers_[:, 0].tolist())
    [0.5, 10.5]
    """

    _takes = ("sparse", "dask", "device")
    _rules = {
        "init": one_of("k-means++", "random") | ARRAY | FUNCTION,
        "n_init": integer(1) | one_of("auto"),
        "algorithm": one_of("auto", "lloyd", "elkan"),
        "metric": one_of("euclidean", "cosine"),
    }
    cluster_centers_: Array
    cluster_sizes_: Array

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: Any = "auto",
        algorithm: str = "auto",
        metric: str = "euclidean",
        tol: float = 1e-6,
        max_iter: int = 1000,
        random_state: RandomState = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.algorithm = algorithm
        self.metric = metric
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose

    def _points(self, X: Array, sample_weight: Array = None) -> Points:
        return Points(X, check_weights(sample_weight, X), self.metric == "cosine")

    def _checked_by_inertia(
        self, X: Array, sample_weight: Array, compute: Callable[[Points], tuple[Any, ...]]
    ) -> tuple[Any, ...]:
        """The result ends with the inertia, which bad values spoil if every row counts."""
        reveals = sample_weight is None and self.metric == "euclidean"
        return self._checked_by_result(
            X,
            lambda X: compute(self._points(X, sample_weight)),
            itemgetter(-1) if reveals else None,
        )

    def _in_metric(self, inertia: float) -> float:
        """Between unit vectors, 1 - cos is half the squared distance."""
        return inertia / 2 if self.metric == "cosine" else inertia

    def _start(self, points: Points, rng: np.random.Generator) -> Array:
        (n, d), k, init = points.X.shape, self.n_clusters, self.init
        require_clusters(n, k)
        if isinstance(init, str):
            return (seeding.random_start if init == "random" else seeding.careful_start)(
                points, k, rng
            )
        if callable(init):
            init = init(points.X, k, random_state=np.random.RandomState(rng.integers(2**31)))
        centres = double(
            like(dense(require_shape(finite_matrix(init, "init"), (k, d), "init")), points.X)
        )
        return unit_rows(centres) if points.spherical else centres

    @fitting
    def fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._check_fit_input(X)
        points = self._points(X, sample_weight)
        rng = generator(self.random_state)
        n_init = self.n_init
        if ARRAY.accepts(self.init):
            if n_init not in (1, "auto"):
                message = "With the centres given in init there is one start, not"
                warnings.warn(f"{message} n_init={n_init}.", RuntimeWarning, stacklevel=2)
            n_init = 1
        elif n_init == "auto":
            n_init = 1 if self.init == "k-means++" else 10

        # The iterations would make this copy anyway, and the start gains from it too.
        copied = in_memory(X) and self.algorithm != "lloyd"
        rows = points._replace(X=row_major(X)) if copied else points

        def from_a_start() -> Steps:
            start, is_ours = self._start(rows, rng), isinstance(self.init, str)
            for step in k_means(rows, start, self.tol, self.algorithm, extrapolate=is_ours):
                yield step._replace(loss=self._in_metric(step.loss))

        self._iterate(
            (from_a_start() for _ in range(n_init)),
            lambda model, centres: model._set_centres(X, centres),
        )
        # By the arithmetic of `predict`, on the centres as stored.
        labels, sizes, inertia = label_and_weigh(points, self.cluster_centers_)
        self._set_labels(labels, inertia)
        self._store(X, cluster_sizes_=sizes)
        if (found := count(self.cluster_sizes_ > 0)) < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({found}) found smaller than n_clusters "
                f"({self.n_clusters}). X has too few distinct rows; ask for fewer clusters.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    @fitting
    def partial_fit(self, X: Array, y: Any = None, sample_weight: Array = None) -> Self:
        """Move each centre to the running mean of the rows that it has been given.

        `labels_` and `inertia_` then describe this batch.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The first batch needs at least `n_clusters` rows.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        self
        """
        X = self._batch_form(X)
        if self.__sklearn_is_fitted__():
            centres, seen, n_iter = self.cluster_centers_, double(self.cluster_sizes_), self.n_iter_
        else:
            points = self._points(self._check_values(X, fitting=False)[0], sample_weight)
            centres, seen, n_iter = self._start(points, generator(self.random_state)), 0.0, 0
        centres, self.cluster_sizes_, labels, inertia = self._checked_by_inertia(
            X, sample_weight, lambda points: online_step(points, double(centres), seen)
        )
        self._set_centres(X, centres)
        self._set_labels(labels, inertia)
        self.n_iter_, self.loss_curve_ = n_iter + 1, [self.inertia_]
        return self

    def _set_centres(self, X: Array, centres: Array) -> None:
        self._store(X, cluster_centers_=centres, _n_features_out=centres.shape[0])

    def _set_labels(self, labels: Array, inertia: float) -> None:
        self.labels_ = cast(labels, namespace(labels).int32)
        self.inertia_ = self._in_metric(inertia)

    def predict(self, X: Array) -> Array:
        """Return the nearest centre of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        X = self._new_form(X, "predict", linear=self.metric == "euclidean")
        centres = self.cluster_centers_
        # Bad values spoil the distances, which on large data cost less to check than X.
        if is_large(X, centres.shape[0]) and self.metric == "euclidean":
            labels, _ = self._checked_by_result(
                X, lambda X: measure(Points(X), centres), lambda found: found[1].sum()
            )
        else:
            labels = labels_of(self._points(self._check_values(X, fitting=False)[0]), centres)
        return cast(labels, namespace(labels).int32)

    def transform(self, X: Array) -> Array:
        """Return the distance from each row to each centre.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)

        Returns
        -------
        distances : array of shape (n_samples, n_clusters)
        """
        X = self._check_new(X, "transform")
        centres = like(self.cluster_centers_, X)
        if self.metric == "cosine":
            return self._points(X).map(lambda units: 1 - units @ centres.T, self._n_features_out)
        if too_few_for_products(X):
            return like(cdist(X, centres), X)
        # To learn whether float32 will do takes as long as measuring k rows.
        tries_single = precision(X) > EPS and not X.shape[0] < centres.shape[0]
        anchors = kmeans.anchors_for(centres, X) if tries_single else Anchors(double(centres))
        return self._points(X).map(
            lambda block: like(anchors.distances(block), block),
            self._n_features_out,
        )

    def score(self, X: Array, y: Any = None, sample_weight: Array = None) -> float:
        """Return minus the inertia of X. It always favours more clusters: it cannot choose k.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None

        Returns
        -------
        score : float
        """
        X = self._new_form(X, "score")
        weigh = partial(label_and_weigh, centres=self.cluster_centers_)
        return -self._in_metric(self._checked_by_inertia(X, sample_weight, weigh)[-1])

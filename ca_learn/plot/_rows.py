"""Plots with a point for each row, or for each pair of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ca_learn._base.distances import DistanceEstimator
from ca_learn._base.validation import as_matrix
from ca_learn._core.backend import dense, to_numpy
from ca_learn.plot._canvas import GREY, RED, Axes, canvas, label_points, scatter
from ca_learn.plot._subject import Subject, plane


def embedding(
    estimator: Any,
    X: Any = None,
    y: Any = None,
    *,
    components: tuple[int, int] = (0, 1),
    labels: Sequence[Any] | None = None,
    ax: Axes = None,
) -> Axes:
    """Plot the rows on two components.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    X : array-like, default=None
        None draws the stored `embedding_`.
    y : array-like of shape (n_samples,), default=None
        Classes or values to colour by. A clusterer's default is its own labels.
    components : tuple of two ints, default=(0, 1)
    labels : sequence of str, default=None
        A name to write beside each row.
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    if hasattr(subject.estimator, "labels_"):
        X = X if hasattr(subject.estimator, "transform") else None
        if y is None:
            y = (
                subject.estimator.labels_
                if X is None
                else subject.estimator.predict(subject.prepared(X))
            )
    scores = subject.scores(X)
    points, names = plane(scores, components), subject.names(scores.shape[1])
    ax = canvas(ax, names[components[0]], names[components[1]])
    scatter(ax, points, y)
    if isinstance(subject.estimator, DistanceEstimator):
        ax.set_aspect("equal", "datalim")
    if labels is not None:
        ax.margins(0.12)
        label_points(ax, points, labels)
    return ax


def biplot(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    components: tuple[int, int] = (0, 1),
    n_features: int = 15,
    ax: Axes = None,
) -> Axes:
    """Plot the rows as points and the features as arrows, which share one arbitrary scale.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,), default=None
        Classes or values to colour by.
    components : tuple of two ints, default=(0, 1)
    n_features : int, default=15
        The most arrows: the longest ones.
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    loadings, features = subject.loadings(), subject.features()
    points, arrows = plane(subject.scores(X), components), plane(loadings, components)
    names = subject.names(loadings.shape[1])
    ax = canvas(ax, names[components[0]], names[components[1]], (7.4, 5.4))
    scatter(ax, points, y, opacity=0.7)
    lengths = np.hypot(*arrows.T)
    longest = np.argsort(-lengths, kind="stable")[:n_features]
    tips = arrows[longest] * (np.quantile(np.hypot(*points.T), 0.97) / (lengths.max() or 1.0))
    for tip in tips:
        ax.annotate(
            "",
            tip,
            (0, 0),
            arrowprops={
                "arrowstyle": "-|>",
                "color": ax.xaxis.label.get_color(),
                "linewidth": 0.8,
                "shrinkA": 0,
                "shrinkB": 0,
                "alpha": 0.7,
            },
        )
    for line in ax.axhline, ax.axvline:
        line(0, color=GREY, linewidth=0.5, zorder=0)
    ax.update_datalim(tips * [1.6, 1.15])
    ax.set_aspect("equal", "datalim")
    ax.autoscale_view()
    label_points(ax, tips, [features[i] for i in longest])
    return ax


def canonical_pairs(
    estimator: Any, X: Any, Y: Any, y: Any = None, *, pair: int = 0, ax: Axes = None
) -> Axes:
    """Plot one view's variate against the other's, with their correlation on these rows.

    Parameters
    ----------
    estimator : fitted two-view estimator, pipeline or search
    X, Y : array-like
        The two views.
    y : array-like of shape (n_samples,), default=None
        Classes or values to colour by.
    pair : int, default=0
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    V, U = to_numpy(subject.need("second view", "transform_y")(Y)), subject.scores(X)
    if not 0 <= pair < U.shape[1]:
        raise ValueError(f"pair={pair} must be an index under {U.shape[1]}, the number fitted.")
    points = np.c_[U[:, pair], V[:, pair]]
    ax = canvas(ax, f"Variate {pair + 1} of X", f"Variate {pair + 1} of Y", (5.6, 4.6))
    scatter(ax, points, y)
    if (C := np.cov(points.T)).diagonal().all():
        ax.axline(points.mean(axis=0), slope=C[0, 1] / C[0, 0], color=GREY, linewidth=1, zorder=0)
        ax.set_title(
            f"Correlation {C[0, 1] / np.sqrt(C[0, 0] * C[1, 1]):.3f}", loc="left", fontsize=10
        )
    return ax


def shepard(estimator: Any, X: Any = None, *, ax: Axes = None) -> Axes:
    """Plot distances in the embedding against the original ones, among at most 450 rows.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    X : array-like, default=None
        The training rows, or their precomputed distances. `MDS` needs none.
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    from scipy.spatial.distance import pdist, squareform

    subject = Subject(estimator)
    model, Z = subject.estimator, subject.scores(X)
    rows = np.random.default_rng(0).permutation(len(Z))[:450]
    if X is None or getattr(model, "metric", None) == "precomputed":
        given = (
            subject.need("stored distances (pass X)", "dissimilarity_matrix_")
            if X is None
            else subject.prepared(X)
        )
        original = squareform(to_numpy(given)[np.ix_(rows, rows)], checks=False)
    else:
        points = dense(as_matrix(subject.prepared(X))[rows])
        original = (
            squareform(model._distances(points, points), checks=False)
            if hasattr(model, "_metric_params")
            else pdist(to_numpy(points))
        )
    ax = canvas(ax, "Original distance", "Distance in the embedding", (5.2, 4.6))
    scatter(ax, np.c_[original, pdist(Z[rows])])
    if knots := getattr(model, "_knots", None):
        ax.step(*knots, color=RED, linewidth=1.2)
    else:
        ax.axline((0, 0), slope=1, color=RED, linewidth=1.2)
    return ax


def margin(estimator: Any, X: Any, y: Any, *, ax: Axes = None) -> Axes:
    """Plot a two-class linear rule, its margin, and the rows on or within it.

    With more than two features, the axes are the rule's normal and the direction of greatest
    variance along its plane.

    Parameters
    ----------
    estimator : fitted `LinearSVM`, pipeline or search
    X : array-like of shape (n_samples, n_features)
    y : array-like of shape (n_samples,)
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    from ca_learn.generative.pca import PCA

    subject = Subject(estimator)
    model, X = subject.estimator, subject.prepared(X)
    if len(subject.need("margin", "margin_")) != 1:
        raise ValueError("A margin lies between two classes. Fit the estimator on two.")
    decisions, rows = to_numpy(model.decision_function(X)), as_matrix(X)
    w, b = to_numpy(model.coef_)[0], float(model.intercept_[0])
    if len(w) == 2:
        points, labels = to_numpy(dense(rows)), subject.features()
    else:
        scores = to_numpy(PCA(min(2, len(w))).set_output(transform="default").fit_transform(rows))
        centred = (decisions - decisions.mean())[:, None]
        scores = scores - centred @ np.linalg.lstsq(centred, scores)[0]
        points = np.c_[decisions, scores[:, scores.var(axis=0).argmax()]]
        labels = ["Decision function", "Widest uncorrelated direction"]
        w = np.array([1.0, 0.0])
        b = 0.0
    ax = canvas(ax, labels[0], labels[1])
    scatter(ax, points, y)
    within = np.where(to_numpy(y) == to_numpy(model.classes_)[1], 1, -1) * decisions <= 1 + 1e-4
    if np.count_nonzero(within) <= 500:
        ax.plot(
            *points[within].T,
            "o",
            markersize=9,
            markerfacecolor="none",
            markeredgecolor=GREY,
            markeredgewidth=0.7,
        )
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())
    for level in (-1, 0, 1) if w.any() else ():
        foot = points.mean(axis=0) + w * (level - b - w @ points.mean(axis=0)) / (w @ w)
        ax.axline(
            foot,
            foot + np.array([-w[1], w[0]]) / (w @ w),
            color=ax.xaxis.label.get_color(),
            linewidth=0.8 if level else 1.3,
            linestyle="--" if level else "-",
        )
    return ax

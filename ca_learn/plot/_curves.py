"""Plots of a number for each component or iteration."""

from typing import Any

import numpy as np

from ca_learn._core.backend import to_numpy
from ca_learn.plot._canvas import BLUE, ORANGE, Axes, canvas
from ca_learn.plot._subject import Subject


def scree(estimator: Any, *, ax: Axes = None) -> Axes:
    """Plot each component's share of the variance and their running total, or its eigenvalue.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    labels = {
        "explained_variance_ratio_": "Share of variance",
        "correlations_": "Canonical correlation",
        "snr_": "Signal-to-noise ratio",
        "explained_variance_": "Variance",
        "eigenvalues_": "Eigenvalue",
    }
    values = to_numpy(subject.need("spectrum", *labels))
    label = next(text for name, text in labels.items() if hasattr(subject.estimator, name))
    ax, position = canvas(ax, "Component", label), np.arange(1, len(values) + 1)
    if len(values) <= 60:
        ax.bar(position, values, color=BLUE, label="each")
    else:
        ax.stairs(
            values, np.r_[position, len(values) + 1] - 0.5, fill=True, color=BLUE, label="each"
        )
    if label == "Share of variance":
        ax.plot(
            position,
            np.cumsum(values),
            "o-" if len(values) <= 30 else "-",
            color=ORANGE,
            markersize=4,
            label="cumulative",
        )
        ax.yaxis.set_major_formatter("{x:.0%}")
        ax.legend(frameon=False, loc="center right")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    ax.set_xlim(0.4, len(values) + 0.6)
    return ax


def convergence(estimator: Any, *, ax: Axes = None) -> Axes:
    """Plot the loss after each iteration.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    losses = np.array(Subject(estimator).need("iterations", "loss_curve_"))
    ax = canvas(ax, "Iteration", "Loss")
    ax.plot(
        np.arange(1, len(losses) + 1),
        losses,
        "o-" if len(losses) <= 40 else "-",
        color=BLUE,
        markersize=4,
    )
    if 0 < 30 * losses.min() < losses.max():
        ax.set_yscale("log")
    ax.xaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    return ax

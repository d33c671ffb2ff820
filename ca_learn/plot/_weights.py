"""Plots of the components themselves."""

import math
from typing import Any

import numpy as np

from ca_learn._core.backend import to_numpy
from ca_learn.plot._canvas import COLOURS, Axes, canvas, shorten
from ca_learn.plot._subject import Subject


def loadings(
    estimator: Any, *, n_features: int = 30, n_components: int = 10, ax: Axes = None
) -> Axes:
    """Plot the loadings as a coloured table.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    n_features : int, default=30
        The most rows: the features with the largest loadings.
    n_components : int, default=10
        The most columns.
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    matrix, names = subject.loadings()[:, :n_components], subject.features()
    rows = np.sort(np.argsort(-np.abs(matrix).max(axis=1), kind="stable")[:n_features])
    matrix, (d, k) = matrix[rows], (len(rows), matrix.shape[1])
    limit = float(np.abs(matrix).max()) or 1.0
    ax = canvas(ax, "Component", "Feature", (3.6 + 0.7 * k, 1.3 + 0.27 * d))
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_xticks(range(k), [name.replace(" ", "\n") for name in subject.names(k)], fontsize=9)
    ax.set_yticks(range(d), [shorten(names[i]) for i in rows], parse_math=False, fontsize=9)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if d * k <= 300:
        for (i, j), value in np.ndenumerate(matrix):
            text = f"{round(value, 2) + 0:.2f}" if 0.1 <= limit < 100 else f"{value:.2g}"
            ax.text(
                j,
                i,
                text,
                ha="center",
                va="center",
                fontsize=8,
                color="white" if abs(value) > 0.6 * limit else "black",
            )
    ax.figure.colorbar(image, ax=ax, label="Loading").outline.set_visible(False)
    return ax


def components(
    estimator: Any, shape: tuple[int, int] | None = None, *, n_components: int = 16, ax: Axes = None
) -> Axes:
    """Plot the components, or cluster centres, as images or as signals; each on its own scale.

    Parameters
    ----------
    estimator : fitted estimator, pipeline or search
    shape : tuple of two ints, default=None
        The height and width of an image. None draws signals.
    n_components : int, default=16
        The most to draw.
    ax : matplotlib axes, default=None

    Returns
    -------
    ax : matplotlib axes
    """
    subject = Subject(estimator)
    centres = getattr(subject.estimator, "cluster_centers_", None)
    rows = (subject.loadings().T if centres is None else to_numpy(centres))[:n_components]
    rows, names = rows / (np.abs(rows).max(axis=1, keepdims=True) + 1e-30), subject.names(len(rows))
    if shape is None:
        ax = canvas(ax, "Feature", "Component", (6.4, 1.5 + 0.5 * len(rows)))
        for j, row in enumerate(rows):
            ax.plot(0.45 * row - j, color=COLOURS[j % 10], linewidth=1.2)
        ax.set_yticks(-np.arange(len(rows)), names)
        ax.grid(axis="y", linewidth=0.4)
        return ax
    if len(shape) != 2 or math.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"shape={shape} must be a height and a width with {rows.shape[1]} pixels in all."
        )
    across = math.ceil(math.sqrt(len(rows) * 1.5))
    across = next((n for n in range(across, across + 4) if len(rows) % n == 0), across)
    down, height = -(-len(rows) // across), shape[0] / shape[1]
    ax = canvas(ax, "", "", (1.15 * across, 1.15 * down * (height + 0.22)))
    look = {"cmap": "RdBu_r", "vmin": -1} if rows.min() < 0 else {"cmap": "gray_r", "vmin": 0}
    for j, row in enumerate(rows):
        left, top = j % across * 1.08, -(j // across) * (height + 0.26)
        ax.imshow(row.reshape(shape), extent=(left, left + 1, top - height, top), vmax=1, **look)
        ax.text(left + 0.5, top + 0.03, names[j], ha="center", va="bottom", fontsize=8)
    ax.set(xlim=(0, across * 1.08 - 0.08), ylim=(0.26 - down * (height + 0.26), 0.2))
    ax.set_axis_off()
    return ax

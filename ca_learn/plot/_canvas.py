"""The look that the plots share. Users' text is never read as mathematics."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ca_learn._core.backend import to_numpy

type Axes = Any

# Okabe and Ito's colours, then Tol's, all told apart under colour blindness.
COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#999933",
    "#332288",
    "#882255",
    "#888888",
)
BLUE, ORANGE, RED, GREY = COLOURS[0], COLOURS[1], COLOURS[5], COLOURS[9]
_MARKERS = "o^sDv"


def pyplot() -> Any:
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError(
            "ca_learn.plot needs matplotlib: install the extra, ca_learn[plot]."
        ) from error
    return matplotlib.pyplot


def canvas(ax: Axes, x_label: str, y_label: str, size: tuple[float, float] = (6.4, 4.4)) -> Axes:
    if ax is None:
        ax = pyplot().subplots(figsize=size, layout="constrained")[1]
    ax.set_xlabel(x_label, parse_math=False)
    ax.set_ylabel(y_label, parse_math=False)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shorten(text: Any, most: int = 32) -> str:
    text = " ".join(str(text).split())
    return text if len(text) <= most else text[: most - 3] + "..."


def scatter(ax: Axes, points: np.ndarray, groups: Any = None, opacity: float = 1.0) -> None:
    """Colour by class, or by a scale if `groups` has many numbers. Dots shrink as they crowd."""
    n = len(points)
    size = float(np.clip(60 / n**0.42, 1.2, 5.5))
    style = {"alpha": opacity * float(np.clip(6 / n**0.27, 0.25, 0.85)), "rasterized": n > 5000}
    if groups is None:
        ax.plot(*points.T, "o", color=BLUE, markersize=size, markeredgewidth=0, **style)
        return
    title, values = getattr(groups, "name", None), to_numpy(groups)
    if values.shape != (n,):
        raise ValueError(
            f"y must have one entry for each of the {n} rows, but has shape {values.shape}."
        )
    levels, codes = np.unique(
        values.astype(str) if values.dtype == object else values, return_inverse=True
    )
    if len(levels) > 20 and values.dtype.kind in "iuf":
        _shade(ax, points, values, title, markersize=size, markeredgewidth=0, **style)
        return
    # Classes take turns, a slice at a time, so that the last does not bury the rest.
    handles = {}
    for rows in np.array_split(
        np.random.default_rng(0).permutation(n), 1 + min(n // 2000, 200 // len(levels))
    ):
        for j in range(min(len(levels), 50)):
            look = {
                "color": COLOURS[j % 10],
                "marker": _MARKERS[j // 10],
                "linestyle": "",
                "markeredgewidth": 0,
            }
            (handles[j],) = ax.plot(
                *points[rows[codes[rows] % 50 == j]].T, markersize=size, **look, **style
            )
    if len(levels) <= 20:
        names = [shorten(level) for level in levels]
        legend = ax.legend(
            list(handles.values()),
            names,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            frameon=False,
            markerscale=7 / size,
            handletextpad=0.1,
        )
        legend.set_title(shorten(title) if title else None)
        for text in (*legend.get_texts(), legend.get_title()):
            text.set_parse_math(False)
        for handle in legend.legend_handles:
            handle.set_alpha(1)


def _shade(ax: Axes, points: np.ndarray, values: np.ndarray, title: Any, **style: Any) -> None:
    """Sixty-four shades drawn as markers, which is many times faster than a colour per point."""
    scale = pyplot().cm.ScalarMappable(
        pyplot().Normalize(np.nanmin(values), np.nanmax(values)), "viridis"
    )
    shades = np.nan_to_num(np.round(63 * scale.norm(values).data), nan=-1)
    for shade in np.random.default_rng(0).permutation(np.unique(shades)):
        ax.plot(
            *points[shades == shade].T,
            "o",
            color=scale.cmap(shade / 63) if shade >= 0 else GREY,
            **style,
        )
    ax.figure.colorbar(scale, ax=ax).set_label(shorten(title or ""), parse_math=False)


def label_points(ax: Axes, points: np.ndarray, labels: Sequence[Any], colour: Any = None) -> None:
    """Put each label at the nearest free place outward of its point, inside the axes."""
    from matplotlib.transforms import Bbox

    ax.figure.draw_without_rendering()
    taken = [Bbox([at - 2, at + 2]) for at in ax.transData.transform(points)]
    to_pixels, inside = ax.figure.dpi / 72, ax.get_window_extent()
    for point, label in zip(points, labels, strict=True):
        look = {
            "fontsize": 8.5,
            "color": colour,
            "parse_math": False,
            "ha": "center",
            "va": "center",
        }
        text = ax.annotate(shorten(label), point, (0, 0), textcoords="offset points", **look)
        text.set_in_layout(False)
        size, at = text.get_window_extent().size + 5, ax.transData.transform(point)
        outward = np.arctan2(*(at - ax.transData.transform((0, 0)))[::-1])
        for gap, turn in (
            (g, t)
            for g in range(4, 240, 8)
            for t in (0, 0.5, -0.5, 1, -1, 1.6, -1.6, 2.3, -2.3, 3.1)
        ):
            direction = np.array([np.cos(outward + turn), np.sin(outward + turn)])
            offset = direction * (gap + np.min(size / 2 / (np.abs(direction) + 1e-9)))
            box = Bbox([at + offset - size / 2, at + offset + size / 2])
            if (
                inside.contains(*box.min)
                and inside.contains(*box.max)
                and not box.count_overlaps(taken)
            ):
                break
        taken.append(box)
        text.xyann = offset / to_pixels
        text.set_bbox({"facecolor": ax.get_facecolor(), "alpha": 0.65, "linewidth": 0, "pad": 0.5})
        if gap > 4:
            ax.plot(
                *np.c_[point, ax.transData.inverted().transform(at + direction * gap)],
                color=GREY,
                linewidth=0.5,
                scalex=False,
                scaley=False,
            )

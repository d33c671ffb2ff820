"""Drawing rows in a way that depends on neither their order nor their repetition."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ca_learn._core.backend import (
    Array,
    beside,
    cast,
    double,
    float_type,
    namespace,
    on_device,
    rows_of,
    stack,
    zeros,
)
from ca_learn._core.blocks import reduce_chunks
from ca_learn._core.projection import project
from ca_learn._core.threads import serial_blas


class Draw(NamedTuple):
    rows: Array
    weights: Array  # the weight of the data that each row stands for
    mass: Array  # its share of the chance to be drawn
    keys: Array  # ascending


def _in_order(keys: Array, mass: Array, shares: np.ndarray) -> tuple[Array, Array]:
    """Rows by ascending key, each with the mass of all up to it.

    Only those at these `shares` of the mass are needed, and the last. Of many rows, a histogram
    finds the bins where they lie, and the rest are not sorted.
    """
    xp, n_bins = namespace(keys), min(64 * len(shares), keys.shape[0])
    if on_device(keys) or n_bins < 12 * len(shares):
        order = xp.argsort(keys, stable=False)
        return order, xp.cumulative_sum(xp.take(mass, order))
    places = keys - keys.min()
    places /= places.max() / n_bins or 1.0
    totals = np.bincount(bins := places.astype(np.intp), mass)
    ends, needed = totals.cumsum(), np.zeros(len(totals), bool)
    needed[ends.searchsorted(np.append(shares, 1) * ends[-1])] = True
    kept = np.flatnonzero(needed.take(bins))
    kept = kept[mass[kept] > 0]
    order = kept[keys[kept].argsort()]
    return order, mass[order].cumsum() + (totals * ~needed).cumsum()[bins[order]]


@serial_blas()  # a pass on our own threads usually follows
def draw_rows(
    X: Array,
    weights: Array,
    size: int,
    rng: np.random.Generator,
    importance: Callable[[Array], Array] | None = None,
    order_by: Array = None,
) -> Draw:
    """At most `size` rows, at even steps of weight along a random direction.

    With `importance`, a function of rows, half the draws follow weight * importance.
    The direction lies among the columns of `order_by`, if X holds other coordinates of its rows.
    """
    width = (X if order_by is None else order_by).shape[1]
    direction, phase = rng.standard_normal((width, 1)), rng.uniform(0.01, 0.99)

    def thin(all_rows: Draw) -> Draw:
        xp = namespace(all_rows.keys)
        marks = np.arange(size) + phase
        order, cumulative = _in_order(all_rows.keys, all_rows.mass, marks / size)
        stride = cumulative[-1] / size
        hit = xp.searchsorted(cumulative, beside(marks, cumulative) * stride)
        passed = xp.floor(xp.take(cumulative, hit) / stride + 1 - phase)
        passed = xp.concat([zeros(1, passed), passed])
        hits = passed[1:] - passed[:-1]
        chosen = xp.take(order, hit[hits > 0])
        rows, weights, mass, keys = (rows_of(a, chosen) for a in all_rows)
        drawn = hits[hits > 0] * stride
        return Draw(cast(rows, float_type(rows)), weights * (drawn / mass), drawn, keys)

    def of_chunk(chunk: Array, w: Array) -> Draw | None:
        xp, ordered = namespace(chunk), chunk if order_by is None else order_by
        keys = double(project(ordered, None, direction)[:, 0])
        mass = w = xp.ones_like(keys) if w is None else w
        if not xp.any(w > 0):
            return None
        if importance is not None:
            mass = w * importance(chunk)
            mass /= xp.sum(mass) / xp.sum(w) + 1e-300
            mass += w
        return thin(Draw(chunk, w, mass, keys))

    def merge(a: Draw, b: Draw) -> Draw:
        return thin(Draw(*(stack(list(pair)) for pair in zip(a, b, strict=True))))

    return reduce_chunks(of_chunk, merge, X, weights)

"""The FastICA fixed-point iteration (Hyvarinen, 1999), on whitened rows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ca_learn._core.backend import (
    Array,
    double,
    like,
    long_product,
    namespace,
    on_device,
    squared_norms,
    to_floats,
)
from ca_learn._core.blocks import add, reduce_rows
from ca_learn._core.eigen import orthonormal_rows, polar
from ca_learn._core.iteration import Step, Steps
from ca_learn._core.threads import on_own_threads

Contrast = Callable[[Array], tuple[Array, Array]]
"""Sources as rows -> g of each entry (it may overwrite them), and the row means of g'."""


def logcosh(sources: Array, alpha: float = 1.0, compiled: bool = False) -> tuple[Array, Array]:
    if compiled and sources.dtype == np.float32:
        from ca_learn._solvers.ica_loops import single_tanh

        return sources, alpha * (1 - single_tanh(sources, float(alpha)) / sources.shape[1])
    if alpha != 1:
        sources *= alpha
    g = namespace(sources).tanh(sources) if on_device(sources) else np.tanh(sources, out=sources)
    return g, alpha * (1 - squared_norms(g) / g.shape[1])


def exp(sources: Array) -> tuple[Array, Array]:
    xp = namespace(sources)
    bell = xp.exp(sources * sources * -0.5)
    g = sources * bell
    return g, xp.mean(bell - sources * g, axis=1)


def cube(sources: Array) -> tuple[Array, Array]:
    return sources * sources * sources, 3 * squared_norms(sources) / sources.shape[1]


CONTRASTS: dict[Any, Any] = {"logcosh": logcosh, "exp": exp, "cube": cube}


@on_own_threads
def fast_ica(
    X: Array,
    whiten: Callable[[Array], Array] | None,
    start: Array,
    contrast: Contrast,
    parallel: bool,
    tol: float,
) -> Steps:
    """The state is the rotation; the loss, the most that a full step would turn a row.

    Deflation runs all rows in step: Gram-Schmidt lets each depend only on those before.
    """
    xp, k = namespace(start), start.shape[0]
    decorrelate = polar if parallel else orthonormal_rows

    def aligned(rows: Array, reference: Array) -> Array:
        return xp.where(xp.sum(rows * reference, axis=1, keepdims=True) < 0, -rows, rows)

    def sums(block: Array) -> tuple[Array, Array, int]:
        Z = whiten(block) if whiten else block
        g, slope = contrast(like(rotation, Z) @ Z.T)
        return double(long_product(g, Z)), double(slope) * Z.shape[0], Z.shape[0]

    rotation, length, streak = decorrelate(start), 1.0, 0
    last_move = velocity = 0 * start
    while True:
        gz, slope, n = reduce_rows(sums, add, X, width=k, min_rows=max(4 * k, 2**19 // X.shape[1]))
        target = aligned(decorrelate((gz - slope[:, None] * rotation) / n), rotation)
        move = target - rotation
        turn, overlap, agreement = to_floats(
            xp.max(squared_norms(move)) / 2,  # 1 - cos
            xp.sum(move * last_move) / (xp.sum(last_move**2) + 1e-300),
            xp.sum(move * velocity),
        )
        # Full steps can cycle on real data, so they are shortened while they undo each
        # other. While they agree, momentum carries them along flat valleys.
        length = length / 2 if overlap < -0.5 else min(1.0, length * 1.1)
        streak = streak + 1 if overlap > 0.5 and agreement > 0 else 0
        velocity = length * move + streak / (streak + 2) * velocity
        # QR leads back to a rotation. The nearest one would drop a move that is a reflection,
        # and stall.
        rotation = aligned(orthonormal_rows(rotation + velocity), rotation)
        last_move = move
        yield Step(rotation, turn, turn <= tol)

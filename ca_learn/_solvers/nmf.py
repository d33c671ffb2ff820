"""Non-negative factorisation X ~ W'H by alternating half steps. Both factors are k rows."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from ca_learn._core.backend import (
    Array,
    at_least,
    dense,
    double,
    eye,
    like,
    namespace,
    pad_rows,
    precision,
    reciprocal,
    squared_norms,
    within,
    zeros,
)
from ca_learn._core.blocks import map_rows
from ca_learn._core.conventions import signs
from ca_learn._core.eigen import orthonormal_rows
from ca_learn._core.iteration import Momentum, Step, Steps
from ca_learn._core.products import products_with
from ca_learn._core.reduced_rank import leading_directions
from ca_learn._core.threads import on_own_threads, serial_blas
from ca_learn._solvers.gap_prior import Gaps, low_rank_size
from ca_learn._solvers.nmf_loss import Penalty, divergence
from ca_learn._solvers.nmf_updates import Objective, half_step, positive


@serial_blas()
def start(X: Array, k: int, init: str, rng: np.random.Generator, fill: bool) -> tuple[Array, Array]:
    """Factors in the units of sqrt(X). `fill` asks for a start with no tiny entry."""
    xp, (n, d) = namespace(X), X.shape
    times_transpose, times = products_with(X)
    level = math.sqrt(float(xp.sum(times(zeros((1, n), X) + 1))) / (n * d * k))
    if init == "random" or level == 0:
        W, H = (like(level * np.abs(rng.standard_normal((k, size))), X) for size in (n, d))
        return W, H
    # Boutsidis and Gallopoulos, 2008: the larger non-negative part of each singular pair.
    # A sketch is enough for a start. Drawn among the features, it ignores the rows' order.
    sketch = like(np.random.default_rng(0).uniform(-1, 1, (min(k + 8, n, d), d)), X)
    for _ in range(2):
        sketch = times_transpose(sketch)
        sketch = times(orthonormal_rows(sketch) if n <= d else sketch / level)
        sketch = sketch / level if n <= d else orthonormal_rows(sketch)
    left = orthonormal_rows(times_transpose(sketch))
    rounding = (10 * precision(X) * level**2 * k) ** 2 * n
    values, H = leading_directions(double(times(left)), k, floor=rounding)
    H = like(H * (signs(H, precision(X)) * values**0.25)[:, None], X)
    W = times_transpose(H) * like(values**-0.5, X)[:, None]

    def sizes(sign: int) -> tuple[Array, Array]:
        return tuple(xp.sqrt(squared_norms(at_least(sign * F, 0.0))) for F in (W, H))

    flip = like(xp.where(math.prod(sizes(1)) >= math.prod(sizes(-1)), 1 + 0 * values, -1.0), X)[
        :, None
    ]
    W, H = (pad_rows(at_least(flip * F, 0.0), k) for F in (W, H))
    if init == "nndsvd" and not fill:
        return W, H

    def filled(F: Array) -> Array:
        scatter = (
            np.abs(rng.standard_normal(F.shape)) / 100 if init == "nndsvdar" else np.ones(1) / 4
        )
        return xp.where(1e-5 * level < F, F, like(level * scatter, F))

    return filled(W), filled(H)


def trivial_start(X: Array, k: int) -> tuple[Array, Array]:
    """With a component for each column, or each row, X is its own exact factor."""
    (n, d), rows = X.shape, dense(X)
    unit = float(namespace(rows).max(rows)) ** 0.5 or 1.0
    W, H = (rows.T / unit, unit * eye(d, rows)) if k >= d else (unit * eye(n, rows), rows / unit)
    return pad_rows(W, k), pad_rows(H, k)


def unstuck(F: Array, objective: Objective) -> Array:
    """A user's start, with its zeros lifted if the updates multiply."""
    if F is None or not objective.multiplicative:
        return F
    xp = namespace(F)
    return xp.where(F > 0, F, xp.mean(F) / 100)


def stopping_rule(tol: float, size: float) -> Callable[[float], bool]:
    """Whether the error fell by under `tol` an iteration, averaged over the last ten.

    An exact fit's error keeps its relative rate, so `size`, the error of no fit at all,
    sets a scale below which it no longer counts.
    """
    errors: deque[float] = deque(maxlen=11)

    def converged(loss: float) -> bool:
        errors.append(math.sqrt(loss))
        fall = (errors[0] - errors[-1]) / 10
        return len(errors) == 11 and fall <= tol * max(errors[-1], 10 * tol * size)

    return converged


def _beyond(weight: float, new: Array, old: Array) -> Array:
    ahead = new - old
    ahead *= weight
    ahead += new
    return at_least(ahead, 0.0)


def _beyond_by_ratio(weight: float, new: Array, old: Array) -> Array:
    """Near new * (new / old)^weight. A straight line overshoots, and magnifies rounding."""
    change = (new - old) / (new + old + namespace(new).finfo(new.dtype).smallest_normal)
    change = weight * within(change, -1 / 3, 1 / 3)
    return new * (1 + change) / (1 - change)


@on_own_threads
def factorise(
    X: Array,
    W: Array,
    H: Array,
    objective: Objective,
    penalties: tuple[Penalty, Penalty],
    tol: float,
    gaps: Gaps | None = None,
) -> Steps:
    """The state is W and H. An extrapolation that raises the loss is dropped, so none does."""
    (k, n), d, seen = W.shape, H.shape[1], gaps and gaps.seen
    for_W = half_step(X, objective, penalties[0], seen)
    for_H = half_step(X.T, objective, penalties[1], seen)
    xp, momentum = namespace(H), Momentum()
    tol /= 4 if objective.multiplicative else 1  # whose small gains go on for longer

    def extrapolate(new: Array, old: Array) -> Array:
        beyond = _beyond_by_ratio if objective.multiplicative else _beyond
        ahead = map_rows(partial(beyond, momentum.weight), new.T, old.T, order="F").T
        return positive(ahead) if objective.multiplicative else ahead

    loss, best_H = math.inf, H
    converged = stopping_rule(tol, math.sqrt(for_W.divergence_of_no_fit(W, H)))
    ahead_W, ahead_H, plain = W, H, True
    while True:
        if gaps:
            misfit = 2 * divergence(X, W, best_H, objective.beta, gaps.seen)
            for_W.weights = gaps.reweigh(misfit, k, low_rank_size(n, d, k))
            for_H.weights = for_W.weights.T
        new_H, _ = for_H.improve(ahead_H, ahead_W)
        ahead_H = new_H if plain else extrapolate(new_H, H)
        new_W, divergence_now = for_W.improve(ahead_W, ahead_H)
        new_loss = divergence_now() + penalties[0].of(new_W) + penalties[1].of(ahead_H)
        if plain := not new_loss <= loss:
            momentum.hurt()
            ahead_W, ahead_H = W, best_H
        else:
            momentum.helped()
            ahead_W = extrapolate(new_W, W)
            # Each factor makes up for the other's change of scale, so that must not feed back.
            ahead_W *= (xp.sum(new_W, axis=1) * reciprocal(xp.sum(ahead_W, axis=1)))[:, None]
            W, H, best_H, loss = new_W, new_H, ahead_H, new_loss
        yield Step((W, best_H), loss, converged(loss))


def importance_order(code_energy: Array, H: Array) -> Array:
    """Components by the size of their term in W'H."""
    xp = namespace(H)
    return xp.argsort(-double(code_energy) * double(squared_norms(H)), stable=True)

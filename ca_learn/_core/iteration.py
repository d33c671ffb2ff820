"""What an iterative solver yields, and the acceleration that fixed-point solvers share."""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, TypeAlias

from ca_learn._core.backend import Array, namespace


class Step(NamedTuple):
    state: Any
    loss: float
    converged: bool


Steps: TypeAlias = Generator[Step, None, None]
"""A solver yields for as long as it is asked; its caller owns `max_iter`."""


def run(steps: Steps, max_iter: int) -> Step:
    """Drive an inner solver, which reports to nobody."""
    for _, step in zip(range(max_iter), steps, strict=False):
        if step.converged:
            break
    steps.close()
    return step


def accelerate(
    update: Callable[[Array], tuple[Array, float]],
    start: Array,
    settled: Callable[[float, float], bool],
) -> Steps:
    """SQUAREM (Varadhan and Roland, 2008), for a map that never raises the loss.

    `update(x)` returns the next point and the loss at x. A cycle extrapolates from two
    updates, and falls back on them when that is worse. `settled(before, after)` judges
    the losses of successive cycles.
    """
    xp = namespace(start)
    point, reach = start, 4.0
    first, loss = update(point)
    while True:
        second, plain_loss = update(first)
        step, bend = first - point, second - 2 * first + point
        ratio = xp.sum(step * step) / (xp.sum(bend * bend) + 1e-300)
        length = min(max(float(ratio) ** 0.5, 1.0), reach)
        point = point + 2 * length * step + length**2 * bend
        point, _ = update(point)
        first, new_loss = update(point)
        if not new_loss <= plain_loss:
            point, reach = second, max(reach / 4, 2.0)
            first, new_loss = update(point)
        elif length == reach:
            reach *= 4
        yield Step(point, new_loss, settled(loss, new_loss))
        loss = new_loss

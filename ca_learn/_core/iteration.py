"""What an iterative solver yields, and the inner loops that solvers share."""

from collections.abc import Callable, Generator, Iterable
from functools import reduce
from typing import Any, NamedTuple

from ca_learn._core.backend import (
    Array,
    at_least,
    count,
    device,
    namespace,
    reciprocal,
    rows_of,
    stack,
    zeros,
)


class Step(NamedTuple):
    state: Any
    loss: float
    converged: bool


type Steps = Generator[Step]
"""A solver yields for as long as it is asked; its caller owns `max_iter`."""


def run(steps: Steps, max_iter: int) -> Step:
    """Drive an inner solver, which reports to nobody."""
    for _, step in zip(range(max_iter), steps, strict=False):
        if step.converged:
            break
    steps.close()
    return step


def first_best[T](runs: Iterable[T], loss: Callable[[T], float]) -> T:
    """Starts that find the same optimum tie, and rounding must not choose between them."""
    return reduce(lambda a, b: b if loss(b) < loss(a) - 1e-9 * abs(loss(a)) else a, runs)


def accelerate(
    update: Callable[[Array], tuple[Array, float]],
    start: Array,
    settled: Callable[[float, float], Any],
) -> Steps:
    """SQUAREM (Varadhan and Roland, 2008), for a map that never raises the loss.

    `update(x)` returns the next point and the loss at x; each call is a step. A cycle
    extrapolates from two updates, and falls back on them when that is worse.
    `settled(before, after)` judges the losses of successive cycles.
    """
    xp = namespace(start)
    point, reach = start, zeros((), start) + 4
    first, loss = update(point)
    while True:
        second, plain_loss = update(first)
        yield Step(first, plain_loss, False)
        step, bend = first - point, second - 2 * first + point
        size, floor = xp.sum(step * step), xp.finfo(step.dtype).smallest_normal
        ratio = size / (xp.sum(bend * bend) + 1e-12 * size + floor)
        length = xp.minimum(at_least(xp.sqrt(ratio), 1.0), reach)
        point, _ = update(point + 2 * length * step + length**2 * bend)
        yield Step(first, plain_loss, False)
        first, new_loss = update(point)
        if not new_loss <= plain_loss:
            point, reach = second, at_least(length / 4, 2.0)
            first, new_loss = update(point)
        else:
            reach = xp.where(length == reach, 4 * reach, reach)
        yield Step(point, new_loss, settled(loss, new_loss))
        loss = new_loss


class Momentum:
    """Ang and Gillis, 2019: grow an extrapolation while it helps, and cut it if not."""

    def __init__(self) -> None:
        self.weight, self.ceiling = 0.5, 1.0

    def helped(self) -> None:
        self.weight = min(self.ceiling, 1.05 * self.weight)
        self.ceiling = min(1.0, 1.01 * self.ceiling)

    def hurt(self) -> None:
        self.weight, self.ceiling = self.weight / 1.5, self.weight


def conjugate_gradients(
    apply: Callable[[Array], Array], right: Array, tol: float, max_iter: int, gains: Array = 1.0
) -> Array:
    """For each row, solve a positive semidefinite system to a relative residual of `tol`.

    `gains` is a diagonal preconditioner; an unknown whose gain is zero stays zero.
    """
    xp, residual, direction = namespace(right), right, gains * right
    solution, size = 0 * right, xp.vecdot(residual, direction)
    target = tol**2 * size
    for _ in range(max_iter):
        if not xp.any(size > target):
            break
        image = apply(direction)
        length = xp.where(size > target, size * reciprocal(xp.vecdot(direction, image)), 0.0)
        solution = solution + length[..., None] * direction
        residual = residual - length[..., None] * image
        size, previous = xp.where(length > 0, xp.vecdot(residual, gains * residual), 0.0), size
        direction = gains * residual + (size * reciprocal(previous))[..., None] * direction
    return solution


def settle_rows(
    update: Callable[..., tuple[Array, Array]], state: Array, *data: Array, max_iter: int
) -> Array:
    """Iterate each row until it stops, so that no row's result depends on another.

    `update(state, *data)` returns the new rows, and which of them are still moving.
    """
    xp, stopped, where = namespace(state), [], []
    index = xp.arange(state.shape[0], device=device(state))
    for _ in range(max_iter):
        state, moving = update(state, *data)
        if (n_moving := count(moving)) == 0:
            break
        if n_moving < state.shape[0]:
            (done,), (going,) = xp.nonzero(~moving), xp.nonzero(moving)
            stopped.append(rows_of(state, done))
            where.append(rows_of(index, done))
            state, index, *rest = (rows_of(a, going) for a in (state, index, *data))
            data = tuple(rest)
    if not stopped:
        return state
    return rows_of(stack([*stopped, state]), xp.argsort(stack([*where, index])))

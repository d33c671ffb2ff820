"""The one iteration loop: `max_iter`, `loss_curve_`, callbacks, progress, the warning.

No other module touches `sklearn.callback`, which is still experimental.
"""

import copy
import warnings
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.exceptions import ConvergenceWarning

from ca_learn._base.progress import progress_bar
from ca_learn._core.iteration import Step, Steps, first_best

Publish = Callable[[Any, Any], None]
"""`publish(estimator, state)` sets the fitted attributes that a solver's state implies."""


@with_callbacks
def run_reporting(estimator: Any, fit: Callable[[], Any], data: dict[str, Any]) -> Any:
    """Call `fit` as the root task that callbacks see."""
    context = estimator._init_callback_context(max_subtasks=None)
    context.call_on_fit_task_begin(estimator=estimator, **data)
    estimator._reporting = context, data
    try:
        result = fit()
    finally:
        del estimator._reporting
    context.call_on_fit_task_end(estimator=estimator, reconstruction_attributes={}, **data)
    return result


class IterationMixin(CallbackSupportMixin):
    max_iter: int
    verbose: bool | int
    _reporting: tuple[Any, dict[str, Any]]

    def _iterate(self, starts: Iterable[Steps], publish: Publish) -> Any:
        """Run a solver from each start, then publish and return the best final state."""
        runs = (self._run(steps, publish) for steps in starts)
        last, losses = first_best(runs, lambda run: run[0].loss)
        self.n_iter_, self.loss_curve_, self.converged_ = len(losses), losses, bool(last.converged)
        if not last.converged:
            warnings.warn(
                f"{type(self).__name__} did not converge in max_iter={self.max_iter} "
                "iterations. Raise max_iter, or tol.",
                ConvergenceWarning,
                stacklevel=2,
            )
        publish(self, last.state)
        return last.state

    def _solved_directly(self, loss: float) -> None:
        self.n_iter_, self.loss_curve_ = 1, [float(loss)]

    def _run(self, steps: Steps, publish: Publish) -> tuple[Step, list[float]]:
        context, data = self._reporting
        losses: list[float] = []

        def attributes() -> dict[str, Any]:
            so_far = copy.copy(self)
            publish(so_far, step.state)
            return dict(vars(so_far))

        with closing(steps), progress_bar(type(self).__name__, bool(self.verbose)) as show:
            for n_iter in range(1, self.max_iter + 1):
                task = context.subcontext(task_name="iteration")
                task.call_on_fit_task_begin(estimator=self, **data)
                step = next(steps)
                losses.append(float(step.loss))
                show(n_iter, f"iteration {n_iter}, loss {step.loss:.6g}")
                if task.call_on_fit_task_end(
                    estimator=self, reconstruction_attributes=attributes, **data
                ):
                    step = step._replace(converged=True)  # the callback's own decision
                if step.converged:
                    break
        return step, losses

"""The progress bar, for terminals and notebooks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    title: str, shown: bool, total: int | None = None
) -> Iterator[Callable[[int, str], None]]:
    """Yield `show(done, status)`."""
    if not shown:
        yield lambda done, status: None
        return
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    with Progress(title, BarColumn(20), "{task.description}", TimeElapsedColumn()) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, status: bar.update(task, completed=done, description=status)
        bar.update(task, total=bar.tasks[0].completed)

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
    from rich import get_console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    in_notebook = get_console().is_jupyter
    columns = title, BarColumn(20), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, transient=in_notebook) as bar:
        task = bar.add_task("", total=total)
        yield lambda done, status: bar.update(task, completed=done, description=status)
        bar.update(task, total=bar.tasks[0].completed)
    if in_notebook:  # the live bar is a widget, which a saved page does not keep
        bar.console.print(bar)

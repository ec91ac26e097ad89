"""A progress bar on standard error."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any


@contextmanager
def progress_bar(total: int, wanted: bool | None) -> Iterator[Callable[[Mapping[str, Any]], None] | None]:
    """Gives a function to call with each epoch's record, or None. By default only a terminal gets a bar."""
    if not (wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty())):
        yield None
        return
    from rich import progress
    from rich.console import Console

    columns = (
        "Training",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        "{task.description}",
    )
    # Standard output passes through the bar only where both go to the terminal.
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=not wanted, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=total)

        def advance(record: Mapping[str, Any]) -> None:
            name = "validation_loss" if "validation_loss" in record else "loss"
            bar.update(task, advance=1, description=f"{name.replace('_', ' ')} {record[name]:.4g}")

        yield advance
        bar.update(task, completed=total)  # it may have stopped early

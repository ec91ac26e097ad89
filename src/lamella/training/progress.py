"""A progress bar: on standard error, or below the cell in a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from lamella.hints import Record

Advance = Callable[[Record], None]  # It is called with each epoch's record.

_PATIENCE = 1.5  # seconds before a notebook shows a bar
_REFRESH = 0.25  # seconds


def is_in_a_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


def _loss_in(record: Record) -> str:
    name = "validation_loss" if "validation_loss" in record else "loss"
    return f"{name.replace('_', ' ')} {record[name]:.4g}"


@contextmanager
def _in_a_terminal(total: int, stays: bool, title: str) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    columns = (
        title,
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        "{task.description}",
    )
    # Standard output passes through the bar only where both go to the terminal.
    with progress.Progress(
        *columns, console=Console(stderr=True), transient=not stays, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=total)
        yield lambda record: bar.update(task, advance=1, description=_loss_in(record))
        bar.update(task, completed=total)  # It may have stopped early.


@contextmanager
def _in_a_notebook(total: int, stays: bool, title: str) -> Iterator[Advance]:
    """Unless it was asked for, it comes only if the wait is long, and goes when the wait is over."""
    from IPython.display import DisplayHandle

    handle = DisplayHandle()
    done = 0
    is_shown = False
    due = time.perf_counter() + (0 if stays else _PATIENCE)

    def show(html: str, text: str) -> None:
        nonlocal is_shown
        draw = handle.update if is_shown else handle.display
        is_shown = True
        draw({"text/html": html, "text/plain": text}, raw=True)

    def advance(record: Record) -> None:
        nonlocal done, due
        done += 1
        if time.perf_counter() >= due:
            due = time.perf_counter() + _REFRESH
            bar = f'<progress value="{done}" max="{total}"></progress>'
            show(f"{title} {bar} {_loss_in(record)}", f"{title}: {done / total:.0%}")

    ending = ("", "")
    try:
        yield advance
        ending = (f'{title} <progress value="1" max="1"></progress>', f"{title}: 100%") if stays else ending
    finally:
        if is_shown:
            show(*ending)


def progress_bar(total: int, wanted: bool | None, title: str = "Training") -> AbstractContextManager[Advance | None]:
    """By default, a terminal or a notebook gets one, which does not stay."""
    if wanted is not False and is_in_a_notebook():
        return _in_a_notebook(total, bool(wanted), title)
    if wanted or (wanted is None and sys.stderr is not None and sys.stderr.isatty()):
        return _in_a_terminal(total, bool(wanted), title)
    return nullcontext()

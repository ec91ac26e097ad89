"""The `lamella` command. Results go to standard output; progress and notes go to standard error."""

import gc
import importlib
import io
import os
import sys
import warnings

import click

from lamella.cli.signatures import command_for
from lamella.version import __version__

# Each is a function in the module of the same name.
_COMMANDS = ("train", "predict", "evaluate", "export", "lab", "play")


def app_for(arguments: list[str]) -> click.Group:
    """Only the command that is asked for is imported, so that it starts sooner."""
    app = click.Group(help="Multilayer perceptrons, with a training step compiled for your CPU.")
    for name in set(arguments[:1]) & set(_COMMANDS) or _COMMANDS:
        app.add_command(command_for(getattr(importlib.import_module(f"lamella.cli.{name}"), name)))
    return click.version_option(__version__, message="%(version)s", help="Print the version.")(app)


def main() -> None:
    # Arrow's own allocator reserves a gigabyte at once, which counts against a limit such as `ulimit -d`.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    gc.disable()  # Importing makes many objects and no garbage. Looking for some would take a tenth of a short command.
    from lamella.cli.flags import as_flags, with_flags
    from lamella.cli.printing import note
    from lamella.engines import EngineUnavailableError
    from lamella.temporary_files import tidy_on_termination
    from lamella.training import DivergenceError

    app = app_for(sys.argv[1:])
    gc.freeze()
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    with tidy_on_termination(), warnings.catch_warnings():
        warnings.simplefilter("default", UserWarning)
        warnings.showwarning = lambda message, *args, **options: note(f"Warning: {message}")
        try:
            app(prog_name="lamella")
        except DivergenceError as error:
            note(f"Error: Training diverged in epoch {error.epoch}. {error.history.diagnose(as_flags)[0].advice}")
            sys.exit(2)
        except (ValueError, TypeError, OSError, MemoryError, ModuleNotFoundError, EngineUnavailableError) as error:
            note(f"Error: {with_flags(str(error)) or 'There is not enough memory.'}")
            sys.exit(2)

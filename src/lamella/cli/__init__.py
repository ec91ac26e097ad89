"""The `lamella` command. Results go to standard output; progress and notes go to standard error."""

import io
import sys
import warnings

import typer

from lamella.cli.evaluate import evaluate
from lamella.cli.export import export
from lamella.cli.flags import as_flags, with_flags
from lamella.cli.lab import lab
from lamella.cli.predict import predict
from lamella.cli.printing import note
from lamella.cli.train import train
from lamella.engines import EngineUnavailableError
from lamella.leftovers import tidy_on_termination
from lamella.training import DivergenceError
from lamella.version import __version__

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (train, predict, evaluate, export, lab):
    app.command()(command)


@app.callback(invoke_without_command=True)
def lamella(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
    """Multilayer perceptrons, with a training step compiled for your CPU."""
    if version:
        print(__version__)


def main() -> None:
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

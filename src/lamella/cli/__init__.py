"""The `lamella` command. Results go to standard output; progress and notes go to standard error."""

import sys

import typer

from lamella.cli.train import train

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.command()(train)


@app.callback()
def lamella() -> None:
    """Multilayer perceptrons, with a training step compiled for your CPU."""


def main() -> None:
    from lamella.engines import EngineUnavailableError

    try:
        app()
    except (ValueError, TypeError, OSError, MemoryError, FloatingPointError, EngineUnavailableError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)

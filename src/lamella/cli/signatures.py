"""A command's options follow from its function's signature, so each is written once."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import get_args, get_origin

import click

_INTERRUPTED = 130  # A shell's status for Ctrl-C, where Click would give 1.


@dataclass(frozen=True)
class Option:
    help: str
    flag: str = ""  # By default, the parameter's name gives it.
    metavar: str | None = None
    type: click.IntRange | None = None  # By default, the annotation gives it.


@dataclass(frozen=True)
class Argument:
    metavar: str
    help: str = ""


def _parameter(parameter: inspect.Parameter) -> click.Parameter:
    """From one such as `seed: Annotated[int, Option("The seed.")] = 0`."""
    hint, about = get_args(parameter.annotation)
    kind = next(iter(get_args(hint)), hint)  # It is int for `int | None`, and str for `list[str]`.
    kind = click.Path(path_type=Path) if kind is Path else kind
    name = parameter.name
    default = parameter.default
    if isinstance(about, Argument):
        return click.Argument([name], type=kind, metavar=about.metavar, required=default is parameter.empty)
    flag = about.flag or f"--{name.replace('_', '-')}"
    if kind is bool and default is None:
        flag += f"/--no-{flag[2:]}"
    return click.Option(
        [flag, name],
        type=about.type or kind,
        default=default,
        is_flag=kind is bool,
        multiple=get_origin(hint) is tuple,
        metavar=about.metavar,
        help=about.help,
        show_default=default not in (None, "", ()) and kind is not bool,
    )


def command_for(function: Callable[..., None]) -> click.Command:
    parameters = inspect.signature(function).parameters.values()
    described = (get_args(parameter.annotation)[1] for parameter in parameters)
    arguments = [f"{about.metavar}: {about.help}" for about in described if isinstance(about, Argument) and about.help]
    text = "\n\n".join([inspect.getdoc(function) or "", *arguments])

    def run(**values: object) -> None:
        try:
            function(**values)
        except KeyboardInterrupt:
            sys.exit(_INTERRUPTED)

    return click.Command(function.__name__, callback=run, params=list(map(_parameter, parameters)), help=text)

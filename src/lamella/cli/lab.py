"""`lamella lab`."""

import importlib
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import click
import numpy as np

from lamella import datasets
from lamella.checks import check_choice, check_float, check_int
from lamella.cli import options as shared
from lamella.cli.printing import note, print_json
from lamella.cli.signatures import Argument, Option
from lamella.formats.atomic import require_writable, writing
from lamella.formats.kinds import PICTURE
from lamella.lab import EXPERIMENTS
from lamella.training import DivergenceError


def _plain(value: object) -> Any:
    if hasattr(value, "entries"):  # a trace
        return {entry.name: _plain({"value": entry.value, "gradient": entry.gradient}) for entry in value.entries}
    return {k: _plain(v) for k, v in value.items()} if isinstance(value, dict) else np.asarray(value).tolist()


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_inline(item)}" for name, item in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _print(results: dict[str, object], indent: str = "") -> None:
    for name, value in results.items():
        heading = f"{indent}{name.replace('_', ' ')}:"
        if hasattr(value, "entries"):
            print(f"{heading}\n{value}\n")
        elif isinstance(value, dict) and all(isinstance(item, dict) for item in value.values()):
            print(heading)
            _print(value, indent + "  ")
        else:
            print(heading, _inline(_plain(value)))


def _defaults(module: ModuleType) -> dict[str, float]:
    """An experiment's settings are the keywords of its `run`."""
    return dict(module.run.__kwdefaults__)


def _settings(module: ModuleType, given: tuple[str, ...]) -> dict[str, float]:
    defaults = _defaults(module)
    settings = {}
    for pair in given:
        key, _, text = pair.partition("=")
        name = check_choice("A setting", key.strip().lower(), {name: name for name in defaults})
        is_whole = isinstance(defaults[name], int)
        try:
            value = int(text) if is_whole else float(text)
        except ValueError:
            kind = "a whole number" if is_whole else "a number"
            raise ValueError(f"{name} takes {kind}, as in --set {name}={defaults[name]}; got {text!r}.") from None
        settings[name] = (
            check_int(name, value, int(name != "seed")) if is_whole else check_float(name, value, "[-1e6, 1e6]")
        )
    return settings


def lab(
    name: Annotated[str | None, Argument("[NAME]")] = None,
    out: Annotated[Path, Option("The folder for the figure.")] = Path("lab"),
    folder: Annotated[str | None, Option("A folder of IDX files, in place of a download.", "--data")] = None,
    given: Annotated[
        tuple[str, ...], Option("Change a number. `lab NAME --help` lists them.", "--set", "NAME=VALUE")
    ] = (),
    as_json: shared.Json = False,
    wants_help: Annotated[bool, Option("Show this message and exit.", "--help")] = False,
) -> None:
    """Run one of the classic experiments: print its numbers, and draw its figure. With no NAME, list them."""
    context = click.get_current_context()
    if name is None and wants_help:
        return print(context.get_help())
    if name is None:
        listing = "\n".join(f"{key:<15}{title}" for key, title in EXPERIMENTS.items())
        return print_json(EXPERIMENTS) if as_json else print(listing)
    from lamella.report.style import rendered

    name = name.lower().replace("_", "-")
    check_choice("The experiment", name, EXPERIMENTS)
    module = importlib.import_module(f"lamella.lab.{name.replace('-', '_')}")
    if wants_help:
        lines = [f"  --set {key}={value}" for key, value in _defaults(module).items()]
        return print(context.get_help(), "", module.__doc__, "Its settings, with their defaults:", *lines, sep="\n")
    settings = _settings(module, given)
    if folder is not None and not hasattr(module, "DATA"):
        raise ValueError(f"{name} makes its own data. --data is for fashion, dropout and mnist.")
    images = [datasets.load(folder or module.DATA)] if hasattr(module, "DATA") else []
    if images and images[0].X_test is None:
        raise ValueError(f"{folder} has no test part.")
    out.mkdir(parents=True, exist_ok=True)
    require_writable(path := out / f"{name}.png", PICTURE)
    results: dict[str, object] = {}
    try:
        png = rendered(lambda figure: results.update(module.run(figure, *images, **settings)), (9, 3.8), "png")
    except DivergenceError as error:  # The usual advice names options that only `train` has.
        raise ValueError(f"With these settings, training diverged in epoch {error.epoch}. Try a lower rate.") from error
    with writing(path, PICTURE) as file:
        file.write(png)
    if as_json:
        used = _defaults(module) | settings
        return print_json(
            {"name": name, "shows": module.__doc__, "settings": used, "figure": str(path), **_plain(results)}
        )
    print(module.__doc__)
    if settings:
        print(f"That tells of the defaults. These numbers are for {_inline(settings)}.\n")
    _print(results)
    return note(f"\nThe figure is {path}, and the code is {module.__file__}")

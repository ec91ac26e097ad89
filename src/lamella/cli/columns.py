"""The flags of `lamella train` that name columns."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from lamella.cli.inputs import columns_named
from lamella.ensemble.inputs.from_file import TrainingRows, weights_in
from lamella.recipes.options import Options
from lamella.table.cells import as_text
from lamella.table.spellings import in_usual_spellings
from lamella.table.table import Table


@dataclass(frozen=True)
class ColumnFlags:
    ignore: str | None
    categorical: str | None
    text: str | None
    increasing: str | None
    decreasing: str | None
    groups: str | None
    weights: str | None
    time: str | None


def with_columns(rows: TrainingRows, options: Options, flags: ColumnFlags) -> TrainingRows:
    """It sets the options that name columns, and gives the rows their groups and their weights."""
    if not any(astuple(flags)):
        return rows
    examples = rows.examples
    table = examples.X
    if not (isinstance(table, Table) and table.names and rows.source):
        raise ValueError("--ignore, --groups and the other flags that name columns are for table files.")
    at = rows.source.position
    target = rows.source.name
    # A position counts the target's column too.
    names = [*table.names[:at], target, *table.names[at:]]
    whole = Table(names, [examples.y] * len(names))
    named = {
        flag: [whole.labels[i] for i in columns_named(whole, text, f"--{flag}")] for flag, text in vars(flags).items()
    }
    for flag, names in named.items():
        if target in names:
            raise ValueError(f"--{flag} names the target, {target!r}. To make it a category, give --task classify.")
        if flag in ("groups", "weights") and (len(names) > 1 or (names and examples.stream)):
            raise ValueError(f"--{flag} takes one column, of a table that is not streamed.")
    if len(named["time"]) > 1:
        raise ValueError("--time takes one column.")
    options.time_feature = next(iter(named["time"]), None)
    if both := set(named["increasing"]) & set(named["decreasing"]):
        raise ValueError(f"{min(both)!r} cannot be both --increasing and --decreasing.")
    options.categorical_features = named["categorical"] or None
    options.text_features = named["text"] or None
    options.ignored_features = named["ignore"] + named["groups"] + named["weights"] or None
    options.monotonic_cst = dict.fromkeys(named["increasing"], 1) | dict.fromkeys(named["decreasing"], -1) or None
    if named["groups"]:
        codes = in_usual_spellings(as_text(table.column(table.names.index(named["groups"][0])))).codes
        examples = replace(examples, groups=np.where(codes < 0, -1 - np.arange(len(codes)), codes))  # A gap is alone.
    if named["weights"]:
        examples = replace(examples, weight=weights_in(table, named["weights"][0]))
    return replace(rows, examples=examples, weights=next(iter(named["weights"]), ""))

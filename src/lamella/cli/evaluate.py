"""`lamella evaluate`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.printing import print_json, print_scores
from lamella.features.columns import Column
from lamella.features.target_column import TargetColumn
from lamella.model.storage import read_model
from lamella.readers.files import Reading


def evaluate(
    model_file: shared.ModelFile,
    source: shared.Data,
    as_json: shared.Json = False,
    target: Annotated[str | None, Option(help="The column of true values, if not the one trained on.")] = None,
    na_values: shared.NaValues = "",
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
) -> None:
    """Score a model on rows whose targets are known, beside a baseline that ignores every column."""
    model = read_model(model_file)
    column, names, labels = model.source, list(model.column_kinds), inputs.labels_of(model)
    if target is not None:
        column = column or TargetColumn(Column(target, "numeric"), len(names), classifies=labels is not None)
        column = replace(column, column=replace(column.column, name=target))
    reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
    examples = inputs.for_scoring(source, reading, column, model.columns if names else [], labels)
    scores, baseline = model.evaluate(examples.X, examples.y)
    if as_json:
        print_json({"task": model.target.task, "rows": len(examples.y), **scores, "baseline": baseline})
    else:
        print_scores(f"{len(examples.y):,} row{'s' * (len(examples.y) != 1)}", scores, baseline)

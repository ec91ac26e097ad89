"""`lamella evaluate`."""

from typing import Annotated

import numpy as np

from lamella import datasets
from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.printing import note, print_json, print_scores
from lamella.cli.signatures import Option
from lamella.datasets.picture_folders import holds_pictures
from lamella.ensemble.inputs.from_file import report_missing_targets, split_off_target, target_of, weights_in
from lamella.ensemble.inputs.from_pictures import test_pictures
from lamella.features.checks.drift import Drift
from lamella.features.columns.target_column import TargetColumn
from lamella.hints import Floats, Labels
from lamella.model.storage import read_model
from lamella.readers.reading import Reading
from lamella.table.table import Table


def _targets_and_predictions(
    rows: inputs.NewRows, target: TargetColumn, wanted: str | None
) -> tuple[Labels, Floats, Floats | None]:
    """Also the weights: from the `wanted` column, or else from training's, if the file has that."""
    model = rows.model
    drift = Drift()
    known = model.head.labels if model.head.classifies else np.zeros(0)
    targets = []
    predicted = list[Floats]()
    weights = []
    for piece in rows.pieces():
        examples = split_off_target(piece, target, known)
        targets.append(examples.y)
        assert isinstance(examples.X, Table)
        if wanted or (model.provenance.weights and examples.X.find(model.provenance.weights) is not None):
            weights.append(weights_in(examples.X, wanted or model.provenance.weights))
        predicted += model.predictor.predicted_blocks(examples.X, drift)
    report_missing_targets(target, sum(map(len, targets)), rows.file.rows, note)
    drift.warn()
    return np.concatenate(targets), np.concatenate(predicted), np.concatenate(weights) if weights else None


def evaluate(
    model_file: shared.ModelFile,
    source: shared.Data,
    as_json: shared.Json = False,
    target: Annotated[str | None, Option("The column of true values, if not the one trained on.")] = None,
    weights: Annotated[str | None, Option("A column of weights. By default, the one trained with.")] = None,
    na_values: shared.NaValues = "",
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    stream: shared.Stream = None,
) -> None:
    """Score a model on rows whose targets are known, beside a baseline that ignores every column."""
    model = read_model(model_file)
    weight = None
    if datasets.holds_arrays(source):
        if weights:
            raise ValueError("--weights is for table files.")
        if holds_pictures(source):
            examples = test_pictures(source, model.encoder, model.head.labels, note)
        else:
            examples = inputs.test_part(source)
        y = examples.y
        predicted = model.predictor.predicted(examples.X)
    else:
        reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
        column = target_of(model, target)
        with inputs.new_rows(source, reading, model, column, stream, "learn") as rows:
            y, predicted, weight = _targets_and_predictions(rows, column, weights)
    scores, baseline = model.scores(y, predicted, weight)
    if weight is not None:
        note(f"The rows are weighted by {weights or model.provenance.weights!r}.")
    elif model.provenance.weights:
        note("Training was weighted, but these rows all count alike. Name a column of weights with --weights.")
    if as_json:
        print_json({"task": model.head.task, "rows": len(y), **scores, "baseline": baseline})
    else:
        print_scores(model, f"{len(y):,} row{'s' * (len(y) != 1)}", scores, baseline)

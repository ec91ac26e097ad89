"""`lamella train`."""

import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from lamella.checks import check_choice, check_float, check_int
from lamella.cli import inputs
from lamella.cli import options as shared
from lamella.cli.checkpoints import checkpoint_folder
from lamella.cli.columns import ColumnFlags, with_columns
from lamella.cli.flags import as_flags
from lamella.cli.printing import describe, epoch_line, note, print_decisions, print_json, print_scores, printable
from lamella.cli.signatures import Option
from lamella.ensemble.checking import checked
from lamella.ensemble.clock import deadline_for
from lamella.ensemble.fitting import fit
from lamella.ensemble.inputs.from_file import TrainingRows, weighted_as_in_training
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.validation.folds import held_out
from lamella.features.checks.leaks import leaking_columns
from lamella.formats.atomic import require_writable
from lamella.formats.kinds import MODEL, PAGE
from lamella.hints import Record
from lamella.model import storage
from lamella.model.findings import VALIDATIONS, Checked, findings_of
from lamella.model.model import Model
from lamella.model.predictor import Predictor
from lamella.readers.reading import Reading
from lamella.recipes.defaults import textbook_run
from lamella.recipes.options import Options
from lamella.recipes.resolve import recipe_name
from lamella.table.table import Table


def train(
    source: shared.Data,
    target: Annotated[str | None, Option("The column to predict: its name, or its position from 1.")] = None,
    out: Annotated[Path | None, Option("Where to save the model.")] = None,
    report: Annotated[Path | None, Option("Where to write an HTML report.")] = None,
    as_json: shared.Json = False,
    task: Annotated[str | None, Option("classify or regress. By default, the target decides.")] = None,
    test: Annotated[str | None, Option("A file of test rows.")] = None,
    test_fraction: Annotated[float | None, Option("The share of rows to set aside as a test.")] = None,
    ignore: Annotated[str | None, Option("Columns to leave out, with commas between them.")] = None,
    categorical: Annotated[str | None, Option("Columns that are categories, though they hold numbers.")] = None,
    text: Annotated[str | None, Option("Columns that are free text, if they are not taken for that.")] = None,
    increasing: Annotated[str | None, Option("Columns with which the prediction must never fall.")] = None,
    decreasing: Annotated[str | None, Option("Columns with which the prediction must never rise.")] = None,
    weights: Annotated[str | None, Option("A column that says how much each row counts.")] = None,
    groups: Annotated[str | None, Option("A column, such as a customer, whose rows no split divides.")] = None,
    time_column: Annotated[str | None, Option("The column that says when a row happened.", "--time")] = None,
    na_values: shared.NaValues = "",
    encoding: shared.Encoding = None,
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    recipe: Annotated[str, Option("auto, table, image, or plain for one textbook network.")] = "auto",
    hidden: Annotated[str | None, Option("Widths of the hidden layers, such as 256,256.")] = None,
    activation: Annotated[str | None, Option("relu, leakyrelu, gelu, silu, tanh or sigmoid.")] = None,
    optimizer: Annotated[str | None, Option("muon, adamw, adam, sgd or lbfgs.")] = None,
    lr: Annotated[float | None, Option("The learning rate.")] = None,
    momentum: Annotated[float | None, Option("For sgd and muon.")] = None,
    epochs: Annotated[int | None, Option("Passes over the rows.")] = None,
    batch_size: Annotated[int | None, Option("Rows in a step.")] = None,
    dropout: Annotated[str | None, Option("One rate, or one for each hidden layer.")] = None,
    weight_decay: Annotated[float | None, Option("Decoupled decay of the weight matrices.")] = None,
    alpha: Annotated[float | None, Option("An L2 penalty, as in scikit-learn.")] = None,
    init: Annotated[str | None, Option("normal:0.01, xavier, he or lecun.")] = None,
    normalization: Annotated[str | None, Option("none, batch or layer.")] = None,
    clip_norm: Annotated[float | None, Option("The greatest length of the gradient.")] = None,
    early_stopping: Annotated[bool | None, Option("Whether to keep the best epoch on held-out rows.")] = None,
    loss: Annotated[str | None, Option("squared_error, absolute_error, huber, poisson, gamma or tweedie.")] = None,
    quantile: Annotated[float | None, Option("Predict this quantile of the target, such as 0.9.")] = None,
    time_limit: Annotated[float | None, Option("Seconds to train for. Spare time goes into a better model.")] = None,
    balanced: Annotated[bool, Option("Weigh each class alike, however rare.")] = False,
    members: Annotated[int | None, Option("How many networks to average.")] = None,
    seed: Annotated[int, Option("The same seed gives the same model.")] = 0,
    precision: Annotated[str | None, Option("float32, bfloat16, or auto for the faster on this CPU.")] = None,
    engine: Annotated[str, Option("auto, native, numpy or torch.")] = "auto",
    device: Annotated[str, Option("cpu, cuda, cuda:N or auto.")] = "cpu",
    threads: Annotated[int | None, Option("By default, every core.")] = None,
    resume: Annotated[bool, Option("Go on from where a run with this --out was stopped.")] = False,
    stream: shared.Stream = None,
    quiet: Annotated[bool, Option("Draw no progress bar.")] = False,
) -> None:
    """Train a model, and say how well it does."""
    began = time.perf_counter()
    deadline = deadline_for(None if time_limit is None else check_float("--time-limit", time_limit, "(0, inf)"))
    if out is not None and out.suffix.lower() in (".onnx", ".c"):
        raise ValueError("--out writes a Lamella model. Make ONNX or C from it with `lamella export`.")
    for path, kind, other in ((out, MODEL, report), (report, PAGE, out)):
        if path is not None:
            require_writable(path, kind, inputs.files_of(source, test, other))
    options = Options(
        shared.numbers("--hidden", hidden, int), activation, recipe=recipe, solver=optimizer and optimizer.lower(),
        learning_rate_init=lr, max_iter=epochs, batch_size="auto" if batch_size is None else batch_size,
        dropout=shared.numbers("--dropout", dropout, float), weight_decay=weight_decay, alpha=alpha, init=init,
        normalization=normalization, clip_norm=clip_norm, early_stopping=early_stopping, loss=loss,
        class_weight="balanced" if balanced else None, n_members=members, random_state=seed, engine=engine,
        time_limit=time_limit, precision=precision, device=device, n_jobs=threads,
        verbose=not quiet and sys.stderr.isatty(),
    )  # fmt: skip
    if momentum is not None or options.solver == "sgd":
        options.momentum = momentum or 0.0
    if quantile is not None:
        options.quantile = quantile
        options.loss = loss = loss or "quantile"
    if time_limit is not None and resume:
        raise ValueError("A run with --time-limit depends on the clock, so --resume cannot go on with it.")
    reading = Reading(encoding, sheet, shared.listed(na_values), header, decimal, date_order)
    classifies = None if task is None else check_choice("--task", task.lower(), {"classify": True, "regress": False})
    if classifies is None and loss is not None:
        classifies = loss == "log_loss"
    if classifies is None and balanced:
        classifies = True
    share = 0.0 if test_fraction is None else check_float("--test-fraction", test_fraction, "(0, 1)")
    if test is not None and share:
        raise ValueError("Give --test or --test-fraction, not both.")
    with inputs.for_training(
        source, target, classifies, reading, stream, check_int("--seed", seed, 0), share, deadline
    ) as rows:
        rows = with_columns(
            rows, options, ColumnFlags(ignore, categorical, text, increasing, decreasing, groups, weights, time_column)
        )
        rows = _with_test(rows, test, share, replace(reading, sheet=None), seed)
        with checkpoint_folder(out if time_limit is None else None, resume, options, rows) as checkpoints:
            model = _fit(options, rows, checkpoints, deadline, own_test=not share, as_json=as_json)
            name = rows.source.name if rows.source else ""
            provenance = replace(model.provenance, target=name, data=Path(source).name, weights=rows.weights)
            model = replace(model, provenance=provenance)
            if out is not None:
                storage.save_model(model, out)
    count = rows.examples.stream.rows if rows.examples.stream else len(rows.examples.y)
    count += sum(len(part.y) for part in (rows.validation, rows.test if share else None) if part)
    tested = checked(model, rows.test, "test" if share else None) if rows.test else None
    if report is not None:
        _write_report(model, report, rows, tested)
    _print_results(model, tested, as_json, {"rows": count, "seconds": round(time.perf_counter() - began, 3)})
    for what, path in (("model", out), ("report", report)):
        if path is not None:
            note(f"Saved the {what} as {path}")


def _fit(
    options: Options,
    rows: TrainingRows,
    checkpoints: Path | None,
    deadline: float | None,
    own_test: bool,
    as_json: bool,
) -> Model:
    textbook = recipe_name(options) == "plain"
    # A textbook run chooses nothing by its held-out rows, so the images' own test part can be watched.
    watches_test = textbook and own_test and rows.test and not rows.source and not options.early_stopping
    members = []

    def on_start(predictor: Predictor) -> None:
        members.extend(predictor.members)
        describe(predictor, options, rows)
        _point_out_leaks(predictor, rows)

    def on_epoch(record: Record) -> None:
        if len(members) == 1:
            line = epoch_line(record, "test" if watches_test else "validation")
            print(line, file=sys.stderr if as_json else sys.stdout, flush=True)

    model = fit(
        options,
        rows.classifies,
        rows.examples,
        rows.test if watches_test else rows.validation,
        Hooks(on_start, on_epoch, checkpoints, progress=bool(options.verbose)),
        textbook_run(options, len(rows.examples.y), rows.classifies) if textbook else None,
        deadline,
    )
    if watches_test:
        evaluation = replace(model.evaluation, validations={}, decisions=None, miscalibration=None, out_of_bag=None)
        model = replace(model, evaluation=evaluation)
    return replace(model, source=rows.source)


def _with_test(rows: TrainingRows, file: str | None, fraction: float, reading: Reading, seed: int) -> TrainingRows:
    examples = rows.examples
    if file is not None:
        test = inputs.test_rows(file, reading, rows)
        test = weighted_as_in_training(test, rows.weights, note)
        return replace(rows, test=test)
    if not fraction or examples.stream:
        return rows
    classes = np.unique(examples.y, return_inverse=True)[1] if rows.classifies and examples.y.ndim == 1 else None
    (mask,) = held_out(len(examples.y), 1, fraction, seed, classes, examples.groups)
    if not mask.any():
        raise ValueError("There are too few rows to set any aside as a test.")
    instead = ", in place of the data set's own" if rows.test else ""
    note(f"{mask.sum():,} rows are set aside as a test{instead}.")
    return replace(rows, examples=examples.take(~mask), test=examples.take(mask))


def _point_out_leaks(predictor: Predictor, rows: TrainingRows) -> None:
    table = rows.examples.X
    if isinstance(table, Table) and rows.source:
        for name in leaking_columns(predictor.encoder.columns, table, rows.examples.y, rows.classifies):
            note(
                f"Warning: {name!r} alone all but gives the target away. If it will not be known at the "
                f"time of a prediction, leave it out: --ignore {shlex.quote(name)}"
            )


def _write_report(model: Model, path: Path, rows: TrainingRows, tested: Checked | None) -> None:
    from lamella.report.model_report import write_report

    command = shlex.join(["lamella", *(word for word in sys.argv[1:] if word != "--resume")])
    write_report(model, path, rows.test, tested, rows.validation or rows.examples, as_flags, command)


def _print_results(model: Model, checked: Checked | None, as_json: bool, facts: dict[str, object]) -> None:
    test = (checked.scores, checked.baseline) if checked else None
    findings = findings_of(model, checked, as_flags)
    validation = model.evaluation.worst
    if as_json:
        print_json(
            {"task": model.head.task, **facts, "engine": model.training.history.engine, "recipe": model.recipe.name}
            | {
                "columns": model.encoder.column_kinds,
                "validation": validation and validation.scores,
                "test": test and test[0],
            }
            | {"validations": {name: part.scores for name, part in model.evaluation.validations.items()}}
            | {"baseline": test[1] if test else validation and validation.baseline}
            | {"findings": [{"kind": f.kind, "evidence": f.evidence, "advice": f.advice} for f in findings]}
        )
        return
    if model.training.fidelity is not None:
        note("One network has learned to answer as they do, and takes their place.")
    for name, part in model.evaluation.validations.items():
        title, which = VALIDATIONS[name]
        print_scores(model, title, part.scores, part.baseline)
        if part.naive:
            print(printable(f"  Repeating {part.naive} gives an RMSE of {part.scores['naive_rmse']:.5g}."))
        if list(model.evaluation.validations) != ["random"]:
            print(printable(f"  Expect this for {which}{f', by {part.column!r}' if part.column else ''}."))
    if checked:
        print_scores(model, "Test", checked.scores, checked.baseline)
        if checked.origin == "training":
            print("  These rows were trained on, so this is no test.")
    if not (test or validation):
        print("No rows were held out, so there is no score.")
    print_decisions(model)
    for finding in findings:
        print(printable(finding))

"""A model as one ONNX graph: raw columns in, predictions out. It holds the same program as the compiled predictor."""

import itertools
import json
from pathlib import Path
from typing import Any

import numpy as np

from lamella import nn, ops
from lamella.features.columns.column import Column
from lamella.features.encoders.encoder import Encoder
from lamella.features.supervised.group_ranks import GroupRanks
from lamella.features.supervised.keys import ValueKey
from lamella.features.supervised.target_statistics import TargetStatistics
from lamella.formats.atomic import require_writable
from lamella.formats.kinds import ONNX
from lamella.formats.onnx.graph import Graph
from lamella.formats.onnx.lookups import key_finder, range_numbers, rows_of, statistics_of
from lamella.formats.onnx.text import as_parsed, level_finder, looked_up
from lamella.ir import trace
from lamella.model.model import Model
from lamella.nn.inputs import symbols_for
from lamella.nn.predictor import exported_output
from lamella.ops import Array
from lamella.ops.functions import take_columns
from lamella.table.cells import label

_OUTPUTS = ("label", "probabilities", "prediction")
_LABEL_TYPES: dict[str, type] = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}


def export_model(model: Model, path: str | Path) -> None:
    require_writable(Path(path), ONNX)
    encoder = model.encoder
    head = model.head
    traced = model.predictor.program()
    names = _input_names(encoder.columns)
    graph = Graph(list(names.values()))
    parsed = _parsed(graph, encoder, names)
    scaled = graph.traced(encoder.scaled(symbols_for(encoder.empty())), parsed, np.float64)
    state = {name: graph.constant(array, array.dtype) for name, array in traced.state.items()}
    (answer,) = traced.program.outputs.values()
    blended = graph.traced({"blended": trace.Symbol(answer)}, scaled | state, np.float32)
    predicted = head.finish(trace.batch("blended", answer.shape[1:]))
    chosen = head.choose(predicted)
    results = graph.traced({"predicted": predicted, "chosen": chosen}, blended, np.float64)
    known = {names[column.name]: _known_values(column) for column in encoder.columns if column.spellings()}
    metadata = {"categories": json.dumps(known)}
    if head.classifies:
        _add_label(graph, results["chosen"], chosen.shape[1:], head.labels.tolist())
        graph.output("probabilities", results["predicted"], np.float32, predicted.shape[1:])
        metadata["classes"] = json.dumps(head.labels.tolist(), default=str)
    else:
        graph.output("prediction", results["chosen"], np.float64, chosen.shape[1:])
    graph.save(path, metadata)


def export_network(net: nn.Layer, path: str | Path, input_shape: tuple[int, ...]) -> None:
    graph = Graph()
    leaves = {name: graph.constant(value, net.dtype) for name, value in net.state_dict().items()}
    leaves["(input)"] = graph.input("X", net.dtype, input_shape)
    output = exported_output(net, trace.batch("(input)", input_shape))
    graph.output("output", graph.traced({"output": output}, leaves, net.dtype)["output"], net.dtype, output.shape[1:])
    graph.save(path, {})


def _add_label(graph: Graph, chosen: str, row_shape: tuple[int, ...], labels: list[Any]) -> None:
    """One class a row is given by its label, and several by a row of zeros and ones."""
    if row_shape:
        graph.output("label", chosen, np.int64, row_shape)
        return
    dtype = _LABEL_TYPES.get(np.array(labels).dtype.kind, object)
    table = graph.constant([label(value) for value in labels] if dtype is object else labels, dtype)
    graph.output("label", graph.node("Gather", dtype, table, graph.cast(chosen, np.int64)), dtype, ())


def _input_names(columns: list[Column]) -> dict[str, str]:
    """A column's input has its name, unless an output has that."""
    names = {column.name: column.name for column in columns}
    for name in names.keys() & {*_OUTPUTS, ""}:
        candidates = (name + "_input" * count for count in itertools.count(1))
        names[name] = next(each for each in candidates if each not in names)
    return names


def _known_values(column: Column) -> list[str]:
    return [spelling for spelling in column.spellings() or () if spelling]


def _as_numbers(spellings: dict[str, int]) -> dict[float, int] | None:
    try:
        return {float(spelling): code for spelling, code in spellings.items() if spelling}
    except ValueError:
        return None


def _parsed(graph: Graph, encoder: Encoder, names: dict[str, str]) -> dict[str, str]:
    """Add the graph's inputs, and what `parsed_blocks` would make of them."""
    if not encoder.columns:
        X = trace.batch("X", encoder.row_shape)
        return graph.traced(encoder.parsed_dense(X), {"X": graph.input("X", np.float64, X.shape[1:])}, np.float32)
    statistics = [lookup for lookup in encoder.lookups if isinstance(lookup, TargetStatistics)]
    groups = [lookup for lookup in encoder.lookups if isinstance(lookup, GroupRanks)]
    if words := [lookup for lookup in encoder.lookups if not isinstance(lookup, TargetStatistics | GroupRanks)]:
        raise ValueError(
            f"The model reads the words in {encoder.columns[words[0].positions[0]].name!r}, and ONNX cannot split "
            "a text as Lamella does. Export to C, or train with that column in ignored_features."
        )
    are_numbers = all(_as_numbers(column.spellings() or {}) is not None for column in encoder.columns)
    keys = [*(lookup.key for lookup in groups), *(key for lookup in statistics for key in lookup.keys)]
    if not encoder.named and are_numbers and not any(isinstance(key, ValueKey) for key in keys):
        return _parsed_matrix(graph, encoder, statistics)
    columns = {at: encoder.columns[at] for at in encoder.used_columns}
    cells = {
        at: graph.input(names[c.name], object if c.takes == "text" else np.float64, (1,)) for at, c in columns.items()
    }
    levels = {at: level_finder(graph, spellings) for at, column in columns.items() if (spellings := column.spellings())}
    searches = [*levels.items(), *((key.position, key_finder(graph, key)) for key in keys if isinstance(key, ValueKey))]
    found = iter(looked_up(graph, [(cells[at], finder) for at, finder in searches]) if searches else ())
    values = cells | {at: as_parsed(graph, cells[at], next(found)) for at in levels}
    numbers = [
        next(found) if isinstance(key, ValueKey) else range_numbers(graph, key, cells[key.position]) for key in keys
    ]
    parsed = {
        group.kind.kind: graph.node("Concat", np.float64, *(values[at] for at in group.positions), axis=1)
        for group in encoder.groups
    }
    features = [rows_of(graph, lookup.table, places) for lookup, places in zip(groups, numbers, strict=False)]
    features += [statistics_of(graph, lookup, numbers[len(groups) :]) for lookup in statistics]
    return parsed | ({"lookups": graph.node("Concat", np.float32, *features, axis=1)} if features else {})


def _parsed_matrix(graph: Graph, encoder: Encoder, statistics: list[TargetStatistics]) -> dict[str, str]:
    """A model that was fitted on an array of numbers takes one."""
    X = trace.batch("X", (encoder.column_count,))
    parsed = {}
    for group in encoder.groups:
        cells = X if len(group.positions) == encoder.column_count else take_columns(X, np.array(group.positions))
        if any(column.spellings() for column in group.columns):
            cells = ops.concatenate(
                [_codes(cells[:, i : i + 1], column) for i, column in enumerate(group.columns)], axis=1
            )
        parsed[group.kind.kind] = cells
    given = {"X": graph.input("X", np.float64, (encoder.column_count,))}
    nodes = graph.traced(parsed, given, np.float64)
    for lookup in statistics:
        keys = [key for key in lookup.keys if not isinstance(key, ValueKey)]
        columns = graph.traced({str(at): X[:, at : at + 1] for at in lookup.positions}, given, np.float64)
        numbers = [range_numbers(graph, key, columns[str(key.position)]) for key in keys]
        nodes["lookups"] = statistics_of(graph, lookup, numbers)
    return nodes


def _codes(cells: Array, column: Column) -> Array:
    known = _as_numbers(column.spellings() or {}) or {np.nan: -1}
    matches = ops.equal(cells, np.array(list(known)))  # (rows, known values)
    codes = ops.sum(matches * (np.array(list(known.values())) + 1), axis=1, keepdims=True) - 1
    return ops.where(ops.equal(cells, cells), codes, cells)  # A gap stays NaN.

"""A model as one ONNX graph: raw columns in, predictions out."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from lamella import nn, ops
from lamella.features.columns import Column
from lamella.features.encoder import TableEncoder, date_features
from lamella.formats.onnx_graph import Graph
from lamella.ir import trace
from lamella.model.model import Model
from lamella.model.targets import Classes
from lamella.nn.predictor import traced_state
from lamella.ops import Array
from lamella.table.cells import label

_OUTPUTS = ("label", "probabilities", "prediction")


def export_model(model: Model, path: str | Path) -> None:
    encoder, target, graph = model.encoder, model.target, Graph(list(model.column_kinds))
    if isinstance(encoder, TableEncoder):
        encoded = _encoded_table(graph, encoder)
    else:
        encoded = graph.input("X", np.float64, encoder.row_shape)
    x = graph.cast(encoded, np.float32)
    outputs = {
        str(number): graph.cast(_network(graph, member.net, x, encoder.row_shape), np.float64)
        for number, member in enumerate(model.members)
    }
    mean: Array = sum(target.decode(trace.batch(name, (target.outputs,))) for name in outputs) / len(outputs)
    if not isinstance(target, Classes):
        prediction = target.decide(mean)
        graph.output("prediction", graph.traced(prediction, outputs, np.float64), np.float64, prediction.shape[1:])
        return graph.save(path, {})
    probabilities, labels = graph.traced(mean, outputs, np.float64), target.labels.tolist()
    if target.multilabel:
        chosen = graph.node("Greater", probabilities, graph.constant(0.5, np.float64))
        graph.output("label", graph.cast(chosen, np.int64), np.int64, (len(labels),))
    else:
        kind = np.array(labels).dtype.kind
        dtype: Any = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(kind, object)
        table = graph.constant([label(value) for value in labels] if dtype is object else labels, dtype)
        graph.output(
            "label", graph.node("Gather", table, graph.node("ArgMax", probabilities, axis=1, keepdims=0)), dtype, ()
        )
    graph.output("probabilities", graph.cast(probabilities, np.float32), np.float32, (len(labels),))
    return graph.save(path, {"classes": json.dumps(labels, default=str)})


def export_network(net: nn.Layer, path: str | Path, input_shape: tuple[int, ...]) -> None:
    graph = Graph()
    output = _network(graph, net, graph.input("X", net.dtype, input_shape), input_shape)
    graph.output("output", output, net.dtype, net(np.zeros((1, *input_shape))).shape[1:])
    graph.save(path, {})


def _network(graph: Graph, net: nn.Layer, x: str, row_shape: tuple[int, ...]) -> str:
    leaves = {name: graph.constant(value, net.dtype) for name, value in net.state_dict().items()}
    output = nn.Tape(net, traced_state(net)).forward(trace.batch("(input)", row_shape))
    return graph.traced(output, leaves | {"(input)": x}, net.dtype)


def _number(text: str) -> float | None:
    try:
        return float(text or "nan")
    except ValueError:
        return None


def _encoded_table(graph: Graph, encoder: TableEncoder) -> str:
    """`TableEncoder.transform`, in float64."""
    spellings = [spelling for column in encoder.categories for spelling in column.levels]
    one_matrix = not encoder.named and all(_number(spelling) is not None for spelling in spellings)
    leaves = {"X": graph.input("X", np.float64, (len(encoder.columns),))} if one_matrix else {}
    features: list[Array] = []
    codes: list[Array] = []
    for position, column in enumerate(encoder.columns):
        is_category = column.kind == "category"
        if column.kind == "ignored" or (is_category and not column.levels):
            continue
        if one_matrix:
            cells = trace.batch("X", (len(encoder.columns),))[:, position : position + 1]
        else:
            name = column.name + "_input" * (column.name in (*_OUTPUTS, ""))
            leaves[name], cells = (
                graph.input(name, object if is_category else np.float64, (1,)),
                trace.batch(name, (1,)),
            )
            if is_category:
                leaves[name] = _looked_up(graph, leaves[name], column)
        if not is_category:
            features += date_features(cells) if column.kind == "date" else [cells]
            continue
        code = _matched(cells, column) if one_matrix else cells
        codes.append(code if encoder.robust else ops.equal(code, np.arange(column.level_count)))
    parts = _scaled(encoder, ops.concatenate(features, axis=1)) if features else []
    return graph.traced(ops.concatenate(parts + codes, axis=1), leaves, np.float64)


def _scaled(encoder: TableEncoder, x: Array) -> list[Array]:
    present = ops.equal(x, x)  # NaN differs from itself
    x = ops.where(present, x, encoder.moments.centre)
    parts = [encoder.scaled(x), *(1 - present[:, i : i + 1] for i in encoder.flagged)]
    for i, (values, ranks) in zip(encoder.ranked, encoder.knots, strict=True):  # interpolation, as a sum of ramps
        ramps = ops.clip((x[:, i : i + 1] - values[:-1]) / np.diff(values), 0, 1)
        parts.append(ops.sum(ramps * np.diff(ranks), axis=1, keepdims=True))
    return parts


def _looked_up(graph: Graph, strings: str, column: Column) -> str:
    table = {"keys_strings": list(column.levels), "values_int64s": list(column.levels.values())}
    return graph.cast(graph.node("LabelEncoder", strings, domain="ai.onnx.ml", default_int64=-1, **table), np.float64)


def _matched(cells: Array, column: Column) -> Array:
    """The codes of a category that a numeric array holds."""
    values, codes = (
        np.array([_number(spelling) for spelling in column.levels]),
        np.array(list(column.levels.values())),
    )
    found = ops.sum(ops.equal(cells, values) * (codes + 1), axis=1, keepdims=True) - 1
    return ops.where(ops.equal(cells, cells), found, column.levels.get("", -1))

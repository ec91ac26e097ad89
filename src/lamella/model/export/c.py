"""A model as one C99 file and a header. It holds the same program as the compiled predictor and as ONNX."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lamella import nn
from lamella.features.columns.date import Date
from lamella.formats.c.loops import Loops
from lamella.formats.c.source import Source
from lamella.formats.c.text import in_comment
from lamella.ir import trace
from lamella.model.export.c_parsing import RowParser, cells_of
from lamella.model.model import Model
from lamella.nn.inputs import symbols_for
from lamella.nn.predictor import exported_output
from lamella.ops import Array
from lamella.table.cells import label


def _size(value: Array) -> int:
    return math.prod(value.shape[1:])


def _parameters(c_type: str, arrays: Mapping[str, Array]) -> list[str]:
    return [f"{c_type} {name}[{_size(value)}]" for name, value in arrays.items()]


def _add_step(source: Source, name: str, about: str, parameters: list[str], body: list[str]) -> str:
    """One function, and the statement that calls it with arrays of its parameters' own names."""
    names = [parameter.partition("[")[0].split()[-1].lstrip("*") for parameter in parameters]
    unused = [f"(void){each};" for each in names if not any(re.search(rf"\b{each}(\[| \+)", line) for line in body)]
    source.function(about, f"static void {name}({', '.join(parameters)})", unused + body)
    return f"{name}({', '.join(names)});"


def export_model(model: Model, path: str | Path) -> None:
    source = Source(path)
    encoder = model.encoder
    calls = []
    parsed: dict[str, Array] = symbols_for(encoder.empty())
    if encoder.columns:
        inputs = {name: name for name in parsed}
        arrays = _parameters("double", parsed)
        parameters = ["const double *numbers", "const char *const *texts", *arrays]
        statements = RowParser(source, encoder).statements()
        calls.append(_add_step(source, "parse", "From the row's cells to numbers.", parameters, statements))
        given = _parameters("const double", parsed)
        source.stack_bytes += 8 * sum(map(_size, parsed.values()))
    else:
        parsed = encoder.parsed_dense(trace.batch("X", encoder.row_shape))
        inputs = {"X": "numbers"}
        arrays = []
        given = ["const double *numbers"]
        calls.append("(void)texts;")

    scaled = {f"scaled_{name}": value for name, value in encoder.scaled(parsed).items()}
    body = Loops(source, np.float64, inputs, {}).body(scaled)
    about = "Centring and scaling. It is in double, since a timestamp would lose its detail in float."
    calls.append(_add_step(source, "scale", about, given + _parameters("float", scaled), body))

    traced = model.predictor.program()
    blended = {"blended": trace.Symbol(traced.program.outputs["answer"])}
    body = Loops(source, np.float32, {name.removeprefix("scaled_"): name for name in scaled}, traced.state).body(
        blended
    )
    parameters = _parameters("const float", scaled) + _parameters("float", blended)
    calls.append(
        _add_step(source, "run_members", "Each network in turn, and the blend of their answers.", parameters, body)
    )

    predicted = model.head.finish(trace.batch("blended", blended["blended"].shape[1:]))
    body = Loops(source, np.float64, {"blended": "widened"}, {}).body({"out": predicted})
    width = _size(blended["blended"])
    widening = [f"double widened[{width}];", f"for (int32_t i = 0; i < {width}; i++)\n    widened[i] = blended[i];"]
    parameters = [*_parameters("const float", blended), "double *out"]
    calls.append(_add_step(source, "finish", "Probabilities, or the target's own units.", parameters, widening + body))

    source.stack_bytes += 4 * sum(map(_size, scaled.values())) + 12 * width
    declarations = [f"{array};" for array in arrays + _parameters("float", scaled | blended)]
    about_arguments, sizes = _arguments(model)
    parameters_text = "const double *numbers, const char *const *texts, double *out"
    source.save(parameters_text, [*declarations, "", *calls], about_arguments, sizes | {"OUTPUTS": _size(predicted)})


def _arguments(model: Model) -> tuple[list[str], dict[str, int]]:
    """What the header says of the arguments, and how many numbers and texts there are."""
    encoder = model.encoder
    head = model.head
    if encoder.columns:
        cells = cells_of(encoder)
        lines = ["The prediction for one row. NaN, NULL and an empty text are gaps. Texts are in UTF-8.", ""]
        for position, cell in cells.items():
            column = encoder.columns[position]
            unit = "seconds since 1970 in UTC" if isinstance(column, Date) else getattr(column, "unit", "")
            lines.append(in_comment(f"{cell:<12}{column.name[:150]}" + (f", in {unit}" if unit else "")))
        texts = sum(cell.startswith("texts") for cell in cells.values())
        sizes = {"NUMBERS": len(cells) - texts, "TEXTS": texts}
    else:
        shape = " by ".join(map(str, encoder.row_shape))
        lines = [f"The prediction for one row of {shape} numbers, given as in training. `texts` may be NULL.", ""]
        sizes = {"NUMBERS": encoder.column_count, "TEXTS": 0}
    outputs = [f"the probability of {label(name)}" for name in head.labels.tolist()] if head.classifies else []
    outputs = outputs or ["the prediction"] * head.width
    return lines + [in_comment(f"{f'out[{number}]':<12}{text}") for number, text in enumerate(outputs)], sizes


def export_network(net: nn.Layer, path: str | Path, input_shape: tuple[int, ...]) -> None:
    source = Source(path)
    x = trace.batch("(input)", input_shape)
    y = exported_output(net, x)
    body = Loops(source, net.dtype, {"(input)": "x"}, net.state_dict()).body({"y": y})
    shapes = [" by ".join(map(str, value.shape[1:])) or "1" for value in (x, y)]
    about = [f"The network's output for one row: x holds {shapes[0]} numbers, and y gets {shapes[1]}."]
    source.save("const float *x, float *y", body, about, {"INPUTS": _size(x), "OUTPUTS": _size(y)})

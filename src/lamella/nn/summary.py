"""A network as a table."""

import contextlib
import math

from lamella.ir import trace
from lamella.nn.inputs import each_input, flattened, inputs_in
from lamella.nn.parameter import Buffer
from lamella.nn.predictor import traced_state
from lamella.nn.tape import Tape
from lamella.nn.tree import LayerTree


def _output_shapes(net: LayerTree, input_shape: tuple[int, ...] | None) -> dict[LayerTree, list[str]]:
    """For each layer, the shape that each of its uses gives."""
    tape = Tape(net, traced_state(net))
    if input_shape is not None:
        tape.forward(inputs_in({name: trace.batch(name, shape) for name, shape in flattened(input_shape).items()}))
    else:
        first = next((layer for _, layer in net.named_layers() if layer.own_parameters), net)
        if guess := first.input_shape():
            with contextlib.suppress(ValueError, TypeError, IndexError):  # an earlier layer may change the shape
                tape.forward(trace.batch("x", guess))
    shapes: dict[LayerTree, list[str]] = {}
    for ctx in tape.contexts:
        shapes.setdefault(ctx.layer, []).append(str(each_input(lambda part: part.shape, ctx.y)))
    return shapes


def summary(net: LayerTree, input_shape: tuple[int, ...] | None) -> str:
    shapes = _output_shapes(net, input_shape)
    rows = [("", "Layer", "Output", "Parameters", "")]
    for name, layer in net.named_layers():
        own = {k: p for k, p in layer.own_parameters.items() if not isinstance(p, Buffer)}
        label = type(layer).__name__ if any(layer.named_children()) else repr(layer)
        count = f"{sum(math.prod(p.shape) for p in own.values()):,}" if own else ""
        detail = ", ".join(f"{k} {p.shape}{'' if p.trainable else ' frozen'}" for k, p in own.items())
        indent = "  " * (name.count(".") + bool(name))
        rows.append((name, indent + label, (shapes.get(layer) or [""]).pop(0), count, detail))
    total = sum(math.prod(p.shape) for p in net.slots().values() if not isinstance(p, Buffer))
    rows.append(("", "Total", "", f"{total:,}", ""))
    a, b, c, d = (max(len(row[column]) for row in rows) for column in range(4))
    return "\n".join(f"{r[0]:<{a}}  {r[1]:<{b}}  {r[2]:<{c}}  {r[3]:>{d}}  {r[4]}".rstrip() for r in rows)

"""Every value and gradient of one step, to read or to draw."""

import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lamella.autograd import Tensor
from lamella.hints import Reals
from lamella.losses import Loss
from lamella.nn import Layer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = 12  # values of an array, at most


@dataclass(frozen=True)
class Entry:
    name: str
    value: Reals
    gradient: Reals | None  # of the final result, by this value
    sources: tuple[int, ...] = ()  # the entries that it is computed from


def _text(array: Reals | None) -> str:
    if array is None:
        return ""
    numbers: Any = {"all": lambda number: f"{number + 0:.6g}"}  # adding 0 turns -0 into 0
    return np.array2string(np.asarray(array), 60, formatter=numbers, threshold=2 * _SHOWN, edgeitems=2)


@dataclass(frozen=True)
class Trace:
    """Print it for a table. `trace["0.weight"]` is an entry, with its `value` and `gradient`."""

    entries: list[Entry]

    def __getitem__(self, name: str) -> Entry:
        return {entry.name: entry for entry in self.entries}[name]

    def __repr__(self) -> str:
        lines = [("", "Shape", "Value", "Gradient")]
        for entry in self.entries:
            cells = [entry.name, str(entry.value.shape), _text(entry.value), _text(entry.gradient)]
            height = max(cell.count("\n") for cell in cells) + 1
            lines += zip(*([*cell.split("\n"), *[""] * height][:height] for cell in cells), strict=True)
        widths = [max(len(line[column]) for line in lines) for column in range(4)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def draw(self, ax: "Axes") -> "Axes":
        """Draw the computation graph on a matplotlib axis. Larger arrays show their shape and size."""
        from lamella.report.graph import Box, computation_graph

        return computation_graph(
            ax, [Box(e.name, _brief(e.value), _brief(e.gradient, "∇ "), e.sources) for e in self.entries]
        )


def _brief(array: Reals | None, prefix: str = "") -> str:
    if array is None:
        return ""
    if array.size <= 4:
        return prefix + _text(np.squeeze(array))
    return f"{prefix}rms {np.sqrt(np.mean(np.square(array))):.3g}" if prefix else str(array.shape)


def trace(net: Layer | Tensor, x: ArrayLike = (), y: ArrayLike | None = None, *, loss: Loss | None = None) -> Trace:
    """One step of a network on the rows `x`, which changes nothing; or how a tensor was computed."""
    return _of_tensor(net) if isinstance(net, Tensor) else _of_network(net, x, y, loss)


def _of_network(net: Layer, x: ArrayLike, y: ArrayLike | None, loss: Loss | None) -> Trace:
    if (y is None) != (loss is None):
        raise TypeError("Give both y and loss, or neither.")
    net = copy.deepcopy(net)  # a pass in training mode moves running statistics
    output, tape = net.record(x)
    gradients = {} if loss is None or y is None else tape.backward(loss.gradient(output, y))
    entries = [Entry("x", tape.contexts[-1].x, tape.input_gradient)]
    places: dict[object, int] = {id(tape.contexts[-1].x): 0}  # where each array and parameter stands
    names = {layer: name for name, layer in net.named_layers()}
    for ctx in tape.contexts:
        if any(ctx.layer.named_children()) and id(ctx.y) in places:
            continue  # it only passes on its last layer's output
        sources = [places.get(id(ctx.x), len(entries) - 1), *[len(entries) - 1] * any(ctx.layer.named_children())]
        for slot in ctx.layer.own_parameters.values():
            if slot not in places:
                places[slot] = len(entries)
                entries.append(Entry(tape.names[slot], slot.array, gradients.get(tape.names[slot])))
            sources.append(places[slot])
        places[id(ctx.y)] = len(entries)
        entries.append(
            Entry(f"{names.get(ctx.layer, '')} {type(ctx.layer).__name__}".strip(), ctx.y, ctx.dy, tuple(sources))
        )
    if loss is not None and y is not None:
        entries.append(Entry("target", np.asarray(y), None))
        entries.append(Entry("loss", np.array(loss(output, y)), np.array(1.0), (len(entries) - 2, len(entries) - 1)))
    return Trace(entries)


def _of_tensor(result: Tensor) -> Trace:
    """The gradients are those that `backward` has left."""
    entries: list[Entry] = []
    places: dict[int, int] = {}
    waiting: list[Any] = [result]
    while waiting:
        value = waiting[-1]
        args = value.args if isinstance(value, Tensor) else ()
        if unseen := [arg for arg in args if id(arg) not in places]:
            waiting += reversed(unseen)
        elif id(waiting.pop()) not in places:
            places[id(value)] = len(entries)
            if isinstance(value, Tensor):
                name = value.name or value.op or "tensor"
                entries.append(Entry(name, value.value, value.grad, tuple(places[id(arg)] for arg in args)))
            else:
                entries.append(Entry("constant", np.asarray(value), None))
    return Trace(entries)

"""Mistakes in a user's layer or loss that a trace would hide, because it would fix a value that should change."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lamella.ir.graph import identity, in_order
from lamella.ir.trace import as_node
from lamella.nn import Layer
from lamella.ops.dispatch import Value


@contextmanager
def _other_weights(net: Layer) -> Iterator[None]:
    arrays = [slot.array for slot in net.slots().values() if slot.drawn and slot.trainable]
    saved = [array.copy() for array in arrays]
    try:
        for array in arrays:
            array += 0.25 + abs(array) / 2
        yield
    finally:
        for array, values in zip(arrays, saved, strict=True):
            array[...] = values


def require_nothing_frozen_in(what: str, traced: Callable[[], Value], net: Layer) -> None:
    """A sound trace is the same each time, and the same whatever the network's weights are."""

    def program() -> list[object]:
        return [identity(node) for node in in_order([as_node(traced())])]

    first = program()
    if program() != first:
        raise ValueError(
            f"{what} gives other numbers each time it runs, but it is traced once, so they would stay fixed. "
            "For random numbers in a layer or an objective, use ops.normal(x.shape) or ops.uniform(x.shape)."
        )
    with _other_weights(net):
        if program() != first:
            raise ValueError(
                f"{what} reads a parameter's array where the trace cannot see it, so it would stay fixed and get no "
                "gradient. Read it in a layer's forward, through the layer that owns it: self.encoder.weight."
            )

"""A compiled `net(x)` for a few rows, which reads the network's own arrays at each call. A training step sets it up."""

import weakref

import numpy as np
from numpy.typing import NDArray

from lamella import ops
from lamella.engines import Placement
from lamella.engines.session import BoundStep
from lamella.ir import trace
from lamella.nn.edits import Unedited
from lamella.nn.outside import is_built_in
from lamella.nn.predictor import take_idle, traced_tape
from lamella.nn.tree import LayerTree

LIVE_FORWARDS: dict[int, "LiveForward"] = {}  # by the id of the network

_MOST_WEIGHTS = 2**18  # Copying more would take as long as NumPy's own product.
_FEW_ROWS = 16
_MOST_ROWS = 256
_NO_SCALARS: dict[str, float] = {}


class LiveForward:
    """Threads may share it. It gives None for an input that needs NumPy's slower and more careful way."""

    def __init__(self, net: LayerTree) -> None:
        self._net = weakref.ref(net)
        self._unedited = Unedited([layer for _, layer in net.named_layers()])
        self._idle: dict[tuple[object, ...], list[BoundStep]] = {}  # by the capacity, and the shape of a row

    def __call__(self, x: object) -> NDArray[np.float32] | None:
        if type(x) is not np.ndarray or x.dtype.char not in "fd" or not self._unedited:
            return None
        rows = len(x) if x.ndim > 1 and x.size else 0
        if not 0 < rows <= _MOST_ROWS:
            return None
        key = _FEW_ROWS if rows <= _FEW_ROWS else _MOST_ROWS, x.shape[1:]
        idle = self._idle.get(key) or self._idle.setdefault(key, [])
        step = take_idle(idle) or self._open(*key)
        outputs = step({"x": x}, rows, _NO_SCALARS)
        y = None if outputs is None else outputs["y"][:rows].copy()
        idle.append(step)
        return y

    def _open(self, capacity: int, row_shape: tuple[int, ...]) -> BoundStep:
        net = self._net()
        assert net is not None
        x = trace.batch("x", row_shape)
        y = traced_tape(net).forward(x)
        program = trace.Program.of({"y": y, "probe": ops.sum(x - x)})  # The probe is finite only if x is.
        arrays = {name: slot.array for name, slot in net.slots().items()}
        return Placement("native", 1).open(program, capacity).bind(arrays)


def keep_compiled(net: LayerTree) -> None:
    """A layer of the user's own might read a value that changes unseen, so a network with one stays on NumPy."""
    is_small = sum(slot.array.size for slot in net.slots().values()) <= _MOST_WEIGHTS
    if is_small and all(is_built_in(layer) for _, layer in net.named_layers()):
        if id(net) not in LIVE_FORWARDS:
            weakref.finalize(net, LIVE_FORWARDS.pop, id(net), None)
        LIVE_FORWARDS[id(net)] = LiveForward(net)

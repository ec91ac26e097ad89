"""Keeping a caller's arrays and a session's state alike, at the cost of one call each way."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.jit import MachineCode, object_files
from lamella.engines.native.plan.memory import Buffer
from lamella.engines.native.target import Target


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


@functools.cache
def _machine_code(target: Target) -> MachineCode:
    from lamella.engines.native.codegen.exchange import module_text
    from lamella.engines.native.codegen.module import ATTRIBUTES

    return MachineCode(object_files([module_text(target.lanes, ATTRIBUTES)], target), target)


def runs_of(array: NDArray[np.float32], buffer: Buffer, arena: NDArray[np.float32]) -> NDArray[np.int64]:
    """(runs, 3): for each run that lies alike in the array and in the arena, its two addresses and its length."""
    places = buffer.layout.read(np.arange(buffer.layout.size, dtype=np.int32).view(np.float32)).view(np.int32).ravel()
    starts = np.flatnonzero(np.diff(places, prepend=-2) != 1)
    in_arena = address_of(arena) + 4 * (buffer.offset + places[starts].astype(np.int64))
    return np.stack([address_of(array) + 4 * starts, in_arena, np.diff(starts, append=len(places))], axis=1)


class Transfer:
    """Runs of (source, destination, length). The caller keeps their memory alive."""

    def __init__(self, runs: Iterable[NDArray[np.int64]], target: Target, only_if_finite: bool) -> None:
        joined = np.vstack([np.zeros((0, 3), np.int64), *runs])
        self._table = np.append(len(joined), joined)
        self.done = np.zeros(1, np.int64)
        checked = len(joined) if only_if_finite else 0
        self.run = functools.partial(_machine_code(target).run, address_of(self._table), checked, address_of(self.done))

"""All that a session needs of a compiled program, as plain data that can be kept on disk."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native.plan.layout import Layout
from lamella.engines.native.plan.memory import Buffer


@dataclass(frozen=True)
class Executable:
    code: bytes  # an object file
    calls: NDArray[np.int64]
    inputs: list[str]
    outputs: list[str]
    threads: int
    phases: int
    cost: float  # of a step, in vector instructions
    states: dict[str, list[Buffer]]  # A state has a buffer for each layout in use.
    arrays: list[tuple[Buffer, NDArray[np.float32]]]  # the fixed arrays, and their places
    lasting: int  # What outlives a step lies before this place in the arena.
    scratch: list[int]  # Where each thread's scratch starts, and then where the arena ends.

    def stored(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """As what JSON can hold, and arrays."""

        def plain(buffer: Buffer) -> list[Any]:
            return [vars(buffer.layout), buffer.offset]

        facts = {name: value for name, value in vars(self).items() if name not in ("code", "calls")}
        facts["states"] = {name: list(map(plain, buffers)) for name, buffers in self.states.items()}
        facts["arrays"] = [plain(buffer) for buffer, _ in self.arrays]
        arrays = {str(number): value for number, (_, value) in enumerate(self.arrays)}
        return facts, arrays | {"code": np.frombuffer(self.code, np.uint8), "calls": self.calls}

    @classmethod
    def restored(cls, facts: dict[str, Any], arrays: dict[str, NDArray[Any]]) -> "Executable":
        def buffer(layout: dict[str, Any], offset: int) -> Buffer:
            layout["shape"] = tuple(layout["shape"])
            return Buffer(Layout(**layout), offset)

        facts["states"] = {name: [buffer(*entry) for entry in entries] for name, entries in facts["states"].items()}
        facts["arrays"] = [(buffer(*entry), arrays[str(number)]) for number, entry in enumerate(facts["arrays"])]
        return cls(arrays["code"].tobytes(), arrays["calls"], **facts)

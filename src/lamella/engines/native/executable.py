"""All that a session needs of a compiled program, as plain data that can be kept on disk."""

import itertools
import json
from dataclasses import dataclass, fields

import numpy as np
import safetensors.numpy

from lamella.engines.native.job import Tasks
from lamella.engines.native.plan.layout import Layout
from lamella.engines.native.plan.memory import Buffer
from lamella.hints import Stored


@dataclass(frozen=True)
class Executable:
    code: list[bytes]  # an object file for each function
    kernels: list[str]
    tasks: dict[int, Tasks]  # by the count of threads
    inputs: list[str]
    outputs: list[str]
    phases: int
    cost: float  # of a step, in vector instructions
    states: dict[str, list[Buffer]]  # A state has a buffer for each layout in use.
    lasting: int  # What outlives a step lies before this place in the arena.
    scratch: list[int]  # Where each thread's scratch starts, and then where the arena ends.

    def stored(self) -> bytes:
        """In the safetensors format, with all that is no array as JSON."""

        def plain(buffer: Buffer) -> list[object]:
            return [vars(buffer.layout), buffer.offset]

        facts = {name: value for name, value in vars(self).items() if name not in ("code", "tasks")}
        facts["threads"] = list(self.tasks)
        facts["states"] = {name: list(map(plain, buffers)) for name, buffers in self.states.items()}
        arrays: dict[str, np.ndarray] = {}
        for threads, tasks in self.tasks.items():
            arrays |= {f"{name} {threads}": array for name, array in vars(tasks).items()}
        arrays["facts"] = np.frombuffer(json.dumps(facts).encode(), np.uint8)
        arrays["code"] = np.frombuffer(b"".join(self.code), np.uint8)
        arrays["code ends"] = np.cumsum([0, *map(len, self.code)])
        return safetensors.numpy.save(arrays)

    @classmethod
    def restored(cls, content: bytes) -> "Executable":
        def buffer(layout: Stored, offset: int) -> Buffer:
            layout["shape"] = tuple(layout["shape"])
            return Buffer(Layout(**layout), offset)

        arrays = safetensors.numpy.load(content)
        facts = json.loads(arrays["facts"].tobytes())
        code = [arrays["code"][start:end].tobytes() for start, end in itertools.pairwise(arrays["code ends"])]
        facts["states"] = {name: [buffer(*entry) for entry in entries] for name, entries in facts["states"].items()}
        tasks = {
            threads: Tasks(*(arrays[f"{field.name} {threads}"] for field in fields(Tasks)))
            for threads in facts.pop("threads")
        }
        return cls(code, tasks=tasks, **facts)

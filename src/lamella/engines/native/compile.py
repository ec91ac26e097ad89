"""From a program to machine code, once for each shape of step: in this process, and then in any later one."""

import contextlib
import functools
import gc
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from lamella.engines.native import cache
from lamella.engines.native.executable import Executable
from lamella.engines.native.jit import LOCK, MachineCode, object_files, toolchain
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.target import Target
from lamella.ir import debug
from lamella.ir.graph import Node, identity, rewrite
from lamella.ir.trace import Program
from lamella.ops.names import Op


@dataclass(frozen=True)
class _Shape:
    """A program, compared by its structure."""

    structure: tuple[object, ...]
    program: Program = field(compare=False)


def _loaded(key: str) -> bytes | None:
    return None if debug.is_on() else cache.load(key)


def _object_files(units: list[str], target: Target) -> list[bytes]:
    """A new table changes mostly a network's first and last layers, so the other kernels are in the cache already."""
    texts = {cache.key_of(text, target, toolchain()): text for text in units}
    found = {key: _loaded(key) for key in texts}
    missing = [key for key, file in found.items() if file is None]
    compiled = dict(zip(missing, object_files([texts[key] for key in missing], target), strict=True))
    cache.store(compiled)
    return [file or compiled[key] for key, file in found.items()]


def build(plan: Plan) -> Executable:
    from lamella.engines.native.codegen.module import Module  # A process that finds all in the cache never needs it.

    debug.show("the plan", plan)
    module = Module(plan)
    memory = plan.memory
    return Executable(
        code=_object_files(module.units, plan.geometry.target),
        kernels=module.kernels,
        tasks=module.tasks,
        inputs=plan.inputs,
        outputs=plan.outputs,
        phases=len(plan.phases),
        cost=plan.cost,
        states=dict(memory.states),
        lasting=memory.lasting,
        scratch=[memory.scratch_start(thread) for thread in range(max(plan.thread_counts) + 1)],
    )


@contextlib.contextmanager
def _gc_paused() -> Iterator[None]:
    """Compiling makes very many small objects. For their sake, Python would search all its memory for garbage."""
    was_enabled = gc.isenabled()
    if was_enabled:  # If not, another thread may have paused it, and may be about to start it again.
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _key_of(shape: _Shape, geometry: Geometry, threads: int, spare: int) -> str:
    return cache.key_of(shape.structure, geometry, threads, spare, toolchain())


@functools.lru_cache(maxsize=64)
def _compiled(shape: _Shape, geometry: Geometry, threads: int, spare: int) -> tuple[Executable, MachineCode]:
    key = _key_of(shape, geometry, threads, spare)
    if (content := _loaded(key)) is not None:
        executable = Executable.restored(content)
    else:
        with _gc_paused():
            executable = build(Plan(shape.program, geometry, threads, spare))
        cache.store({key: executable.stored()})
    return executable, MachineCode(executable.code, geometry.target, executable.kernels)


def without_arrays(program: Program) -> tuple[Program, dict[str, NDArray[np.float32]]]:
    """Its fixed arrays become states, which a session writes. They may be a user's data, so no code may hold them."""
    arrays: dict[str, NDArray[np.float32]] = {}

    def rule(node: Node) -> Node:
        if node.op != Op.ARRAY:
            return node
        name = f"(array {len(arrays)})"
        with np.errstate(over="ignore"):
            arrays[name] = node.attrs["value"].astype(np.float32)
        return Node(Op.STATE, (), node.shape, name=name)

    return program.with_roots(rewrite(program.roots, rule)), arrays


def _shape_of(program: Program) -> _Shape:
    numbers = {node: number for number, node in enumerate(program.nodes())}
    nodes = [(identity(node), *(numbers[arg] for arg in node.args)) for node in numbers]
    roots = tuple(program.outputs), tuple(program.updates), *(numbers[root] for root in program.roots)
    return _Shape((*nodes, roots), program)


def is_cached(program: Program, geometry: Geometry, threads: int, spare: int) -> bool:
    return _loaded(_key_of(program.derive(_shape_of), geometry, threads, spare)) is not None


def compile_program(program: Program, geometry: Geometry, threads: int, spare: int) -> tuple[Executable, MachineCode]:
    with LOCK:  # Threads with the same step then compile it once.
        return _compiled(program.derive(_shape_of), geometry, threads, spare)

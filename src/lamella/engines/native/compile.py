"""From a program to a plan and its machine code, once for each shape of step."""

import functools
from dataclasses import dataclass, field

from lamella.engines.native.codegen.module import Module
from lamella.engines.native.jit import LOCK, MachineCode
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.ir import debug
from lamella.ir.graph import identity
from lamella.ir.trace import Program


@dataclass(frozen=True)
class Compiled:
    """All that the sessions of one program share."""

    plan: Plan
    module: Module
    code: MachineCode


@dataclass(frozen=True)
class _Shape:
    """A program, compared by its structure."""

    structure: tuple[object, ...]
    program: Program = field(compare=False)


@functools.lru_cache(maxsize=64)
def _compiled(shape: _Shape, geometry: Geometry, most_threads: int) -> Compiled:
    plan = Plan(shape.program, geometry, most_threads)
    debug.show("the plan", plan)
    module = Module(plan)
    return Compiled(plan, module, MachineCode(module.text, geometry.target))


def compile_program(program: Program, geometry: Geometry, most_threads: int) -> Compiled:
    numbers = {node: number for number, node in enumerate(program.nodes())}
    nodes = [(identity(node), *(numbers[arg] for arg in node.args)) for node in numbers]
    roots = tuple(program.outputs), tuple(program.updates), *(numbers[root] for root in program.roots)
    with LOCK:  # so that threads with the same step compile it once
        return _compiled(_Shape((*nodes, roots), program), geometry, most_threads)

"""The instruction at the heart of a matrix product, for each precision."""

from collections.abc import Callable
from dataclasses import dataclass

from lamella.engines.native.codegen import bfloat16
from lamella.engines.native.codegen.builder import Int, Value


@dataclass(frozen=True)
class Microkernel:
    depth: int  # One instruction sums this many positions of the inner axis, which share a 32-bit word.
    interleave: Callable[..., Value]  # It turns `depth` lines of float32 into one line of words.
    multiply_add: Callable[[Value, Value, Value], Value]  # It takes a line of words, one word, and the sums so far.

    def words(self, positions: Int) -> Int:
        return (positions + (self.depth - 1)) // self.depth


MICROKERNELS = {
    "float32": Microkernel(1, lambda line: line, lambda vector, scalar, total: vector.code.fma(vector, scalar, total)),
    "bfloat16": Microkernel(2, bfloat16.pair_lines, bfloat16.multiply_add_pairs),
}

"""A small builder of LLVM IR text.

A pure instruction is written once, in the outermost loop where its operands exist. That removes
repeated work and hoists what a loop does not change, so LLVM's slow optimiser need not run.
"""

import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np


def _arithmetic(
    for_floats: str, for_integers: str, reflected: bool = False
) -> Callable[["Value", "Value | float"], "Value"]:
    def method(self: "Value", other: "Value | float") -> "Value":
        a, b = (other, self) if reflected else (self, other)
        op = for_floats if self.kind == "float" else for_integers
        if isinstance(other, int) and not reflected and (op, other) in _NO_EFFECT:
            return self
        return self.code.op(op + " {type} {0}, {1}", a, b, kind="i1" if "cmp" in op else None)

    return method


_NO_EFFECT = {("add", 0), ("sub", 0), ("mul", 1), ("udiv", 1)}


@functools.lru_cache(maxsize=1024)
def _float_text(bits: bytes) -> str:
    """LLVM writes a float32 as the float64 of the same value."""
    with np.errstate(over="ignore"):
        return "0x" + struct.pack(">d", np.float32(*struct.unpack("d", bits))).hex()


@functools.lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...]) -> str:
    return f"<{', '.join(f'i32 {number}' for number in numbers)}>"


class Value:
    """A scalar, or a few vector registers side by side. Arithmetic on it writes instructions."""

    __slots__ = ("code", "depth", "kind", "registers", "type", "wide")

    def __init__(self, code: "Code", kind: str, registers: list[str], wide: bool, depth: int) -> None:
        self.code = code
        self.kind = kind
        self.registers = registers
        self.wide = wide
        self.depth = depth
        self.type = code.type(kind, True) if wide else kind

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __truediv__ = _arithmetic("fdiv", "")
    __rtruediv__ = _arithmetic("fdiv", "", reflected=True)
    __floordiv__ = _arithmetic("", "udiv")
    __mod__ = _arithmetic("", "urem")
    __and__ = _arithmetic("", "and")
    __or__ = _arithmetic("", "or")
    __xor__ = _arithmetic("", "xor")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "lshr")
    __lt__ = _arithmetic("fcmp olt", "icmp slt")
    __le__ = _arithmetic("fcmp ole", "icmp sle")
    __gt__ = _arithmetic("fcmp ogt", "icmp sgt")
    __ge__ = _arithmetic("fcmp oge", "icmp sge")
    equals = _arithmetic("fcmp oeq", "icmp eq")
    differs = _arithmetic("fcmp une", "icmp ne")

    def __neg__(self) -> "Value":
        return self.code.op("fneg {type} {0}", self)

    def __repr__(self) -> str:
        return f"{self.type} {', '.join(self.registers)}"

    @property
    def parts(self) -> list["Value"]:
        if len(self.registers) == 1:
            return [self]
        return [Value(self.code, self.kind, [register], self.wide, self.depth) for register in self.registers]

    def cast(self, how: str, kind: str) -> "Value":
        return self.code.op(f"{how} {{type}} {{0}} to {self.code.type(kind, self.wide)}", self, kind=kind)

    def at(self, offset: "Int", kind: str = "float") -> "Value":
        """This pointer moved on by `offset` elements."""
        start = f"getelementptr {kind}, {self.type} {self.registers[0]}"
        if isinstance(offset, int):
            return self.code.pure("ptr", [f"{start}, i64 {offset}"], False, self.depth) if offset else self
        texts = [f"{start}, {offset.type} {register}" for register in offset.registers]
        return self.code.pure("ptr", texts, offset.wide, max(self.depth, offset.depth))


Int: TypeAlias = int | Value


@dataclass
class _Scope:
    lines: list[str] = field(default_factory=list)
    known: dict[str, str] = field(default_factory=dict)


class Variable:
    """A value that a loop changes. LLVM turns it into registers."""

    def __init__(self, first: Value) -> None:
        self._like = first
        self._slots = [first.code.stack(first.type) for _ in first.registers]
        self.set(first)

    def get(self) -> Value:
        like = self._like
        return like.code.pinned(like.kind, [f"load {like.type}, {slot}" for slot in self._slots], like.wide)

    def set(self, value: Value) -> None:
        for part, slot in zip(value.parts, self._slots, strict=True):
            value.code.do(f"store {part}, {slot}")


class Code:
    """The body of one function."""

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.declarations: set[str] = set()
        self._allocations: list[str] = []
        self._scopes = [_Scope()]
        self._numbers = itertools.count()

    def text(self) -> str:
        return "\n".join([*self._allocations, *self._scopes[0].lines, "ret void"])

    def type(self, kind: str, wide: bool) -> str:
        return f"<{self.lanes} x {kind}>" if wide else kind

    # Instructions

    def do(self, text: str) -> None:
        self._scopes[-1].lines.append(text)

    def pinned(self, kind: str, texts: Sequence[str], wide: bool = False) -> Value:
        """Instructions that must run just here, such as a load of memory that changes."""
        registers = [f"%v{next(self._numbers)}" for _ in texts]
        for register, text in zip(registers, texts, strict=True):
            self.do(f"{register} = {text}")
        return Value(self, kind, registers, wide, len(self._scopes) - 1)

    def pure(self, kind: str, texts: Sequence[str], wide: bool, depth: int) -> Value:
        scope = self._scopes[depth]
        registers = []
        for text in texts:
            register = scope.known.get(text)
            if register is None:
                register = scope.known[text] = f"%v{next(self._numbers)}"
                scope.lines.append(f"{register} = {text}")
            registers.append(register)
        return Value(self, kind, registers, wide, depth)

    def op(self, template: str, *operands: Value | float, kind: str | None = None) -> Value:
        """One instruction for each register of the operands, which are first made alike."""
        values = self._alike(operands)
        last = values[-1]
        parts = 1
        depth = 0
        for value in values:
            parts = max(parts, len(value.registers))
            depth = max(depth, value.depth)
        template = template.replace("{type}", last.type)
        columns = [value.registers * (parts // len(value.registers)) for value in values]
        return self.pure(kind or last.kind, list(map(template.format, *columns)), last.wide, depth)

    def _alike(self, operands: Sequence[Value | float]) -> list[Value]:
        kind = ""
        wide = False
        for operand in operands:
            if isinstance(operand, Value):
                wide |= operand.wide
                if operand.kind == "i32" or (not kind and operand.kind != "i1"):  # Vectors of indices have 32 bits.
                    kind = operand.kind
        values = []
        for operand in operands:
            value = operand if isinstance(operand, Value) else self.constant(operand, kind or "float")
            if kind == "i32" and value.kind == "i64":
                value = value.cast("trunc", kind)
            values.append(self.splat(value) if wide and not value.wide else value)
        return values

    def constant(self, number: float, kind: str = "float") -> Value:
        if kind == "float":
            text = _float_text(struct.pack("d", number))  # As a key, −0 would pass for 0.
        else:
            text = str((int(number) + 2**31) % 2**32 - 2**31 if kind == "i32" else number)
        return Value(self, kind, [text], False, 0)

    def parameter(self, kind: str, name: str) -> Value:
        return Value(self, kind, [f"%{name}"], False, 0)

    def splat(self, value: Value, parts: int = 1) -> Value:
        """`value` in every lane of at least `parts` registers."""
        if not value.wide and not value.registers[0].startswith("%"):
            value = Value(self, value.kind, [f"splat ({value})"], True, 0)
        elif not value.wide:
            vector = self.type(value.kind, True)
            first = self.pure(value.kind, [f"insertelement {vector} poison, {value}, i32 0"], True, value.depth)
            value = self.shuffle(first, first, [0] * self.lanes)
        if len(value.registers) > 1 or parts == 1:
            return value
        return Value(self, value.kind, value.registers * parts, True, value.depth)

    def join(self, parts: Sequence[Value]) -> Value:
        registers = [register for part in parts for register in part.registers]
        return Value(self, parts[0].kind, registers, True, max(part.depth for part in parts))

    def counting(self, parts: int) -> Value:
        """0, 1, 2, … across `parts` registers."""
        starts = range(0, parts * self.lanes, self.lanes)
        return Value(self, "i32", [_integers(tuple(range(start, start + self.lanes))) for start in starts], True, 0)

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        mask = f"<{len(picks)} x i32> {_integers(tuple(picks))}"
        return self.pure(a.kind, [f"shufflevector {a}, {b}, {mask}"], True, max(a.depth, b.depth))

    def select(self, condition: Value, a: Value | float, b: Value | float) -> Value:
        values = self._alike([condition, a, b])
        return self.op(f"select {values[0].type} {{0}}, {{type}} {{1}}, {{type}} {{2}}", *values)

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        values = self._alike(operands)
        like = values[0]
        suffix = (f"v{self.lanes}" if like.wide else "") + like.kind.replace("float", "f32")
        function = f"{like.type} @llvm.{name}.{suffix}"
        self.declarations.add(f"declare {function}({', '.join([like.type] * len(values))})")
        arguments = ", ".join(f"{{type}} {{{i}}}" for i in range(len(values)))
        return self.op(f"call {function}({arguments})", *values)

    def fma(self, a: Value | float, b: Value | float, c: Value | float) -> Value:
        return self.intrinsic("fmuladd", a, b, c)

    def least(self, a: Int, b: Int) -> Int:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.intrinsic("smin", a, b)

    def clamp(self, index: Int, size: Int) -> Int:
        """The nearest whole number from 0 to size − 1."""
        low = max(index, 0) if isinstance(index, int) else self.intrinsic("smax", index, 0)
        return self.least(low, size - 1)

    # Memory

    def stack(self, type_: str) -> Value:
        register = f"%v{next(self._numbers)}"
        self._allocations.append(f"{register} = alloca {type_}, align {4 * self.lanes}")
        return Value(self, "ptr", [register], False, 0)

    def load(self, pointer: Value, parts: int = 0, kind: str = "float", changing: bool = False) -> Value:
        """A scalar, or `parts` vectors. Unless it is `changing`, the load may move out of loops."""
        wide = parts > 0
        if wide:
            places = [pointer.at(part * self.lanes) for part in range(parts)]
            texts = [f"load {self.type(kind, True)}, {place}{self._alignment(True)}" for place in places]
        else:
            texts = [f"load {kind}, {pointer}"]
        return self.pinned(kind, texts, wide) if changing else self.pure(kind, texts, wide, pointer.depth)

    def store(self, value: Value, pointer: Value) -> None:
        for number, part in enumerate(value.parts):
            self.do(f"store {part}, {pointer.at(number * self.lanes)}{self._alignment(value.wide)}")

    def store_first(self, count: int, value: Value, pointer: Value) -> None:
        """The first `count` lanes of one register, at a place that need not be aligned."""
        picks = f"<{count} x i32> {_integers(tuple(range(count)))}"
        short = self.pinned(f"<{count} x {value.kind}>", [f"shufflevector {value}, {value}, {picks}"])
        self.do(f"store {short}, {pointer}, align 4")

    def _alignment(self, wide: bool) -> str:
        return f", align {4 * self.lanes}" if wide else ""

    def gather(self, pointers: Value) -> Value:
        vector = self.type("float", True)
        mask = self.type("i1", True)
        function = f"{vector} @llvm.masked.gather.v{self.lanes}f32.v{self.lanes}p0"
        self.declarations.add(f"declare {function}({pointers.type}, i32, {mask}, {vector})")
        call = f"call {function}({{type}} {{0}}, i32 4, {mask} splat (i1 true), {vector} poison)"
        return self.op(call, pointers, kind="float")

    def prefetch(self, pointer: Value, level: int = 1, write: bool = False) -> None:
        """Ask for a cache line early. A prefetch never faults, wherever it points."""
        self.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        self.do(f"call void @llvm.prefetch.p0({pointer}, i32 {int(write)}, i32 {4 - level}, i32 1)")

    # Control flow

    @contextmanager
    def _nested(self) -> Iterator[int]:
        self._scopes.append(_Scope())
        yield next(self._numbers)
        inner = self._scopes.pop()
        self._scopes[-1].lines += inner.lines

    @contextmanager
    def forever(self) -> Iterator[str]:
        """A loop; gives the label that `leave` takes."""
        with self._nested() as number:
            self.do(f"br label %top{number}\ntop{number}:")
            yield f"end{number}"
            self.do(f"br label %top{number}\nend{number}:")

    def leave(self, label: str, condition: Value) -> None:
        stay = f"stay{next(self._numbers)}"
        self.do(f"br {condition}, label %{label}, label %{stay}\n{stay}:")

    @contextmanager
    def when(self, condition: Value | Literal[True]) -> Iterator[None]:
        if condition is True:
            yield
            return
        with self._nested() as number:
            self.do(f"br {condition}, label %then{number}, label %end{number}\nthen{number}:")
            yield
            self.do(f"br label %end{number}\nend{number}:")

    @contextmanager
    def loop(self, start: Int, stop: Int, step: int = 1) -> Iterator[Int]:
        """Count from `start` to before `stop`. The body always runs at least once."""
        if isinstance(start, int) and isinstance(stop, int) and start + step >= stop:
            yield start
            return
        counter = Variable(self.constant(start, "i64") if isinstance(start, int) else start)
        with self.forever() as end:
            index = counter.get()
            yield index
            following = self.pinned("i64", [f"add nuw nsw {index}, {step}"])
            counter.set(following)
            self.leave(end, following >= stop)

"""The values that a user's function reads from outside itself. A trace fixes them, so a change needs a new trace."""

import dis
import functools
import operator
import zlib
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from lamella.nn import Layer

_NUMBERS = (int, float, str, np.number)
_EMPTY_CELL = CellType()


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions written within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


class OutsideValues:
    """A function's globals and closure as they are now, and the attributes and items of those that its code names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._readers: list[Callable[[], Any]] = []
        self._values: list[Any] = []
        self._contents: list[tuple[Any, Any]] = []  # each array and list, with a copy
        self._names: set[str] = set()
        self._visited: set[int] = set()
        self._modules: set[str] = set()  # Only functions from beside the first are followed, and no library's.
        self._visit(function if isinstance(function, functools.partial | FunctionType) else _as_method(function))

    @property
    def are_unchanged(self) -> bool:
        for read, before in zip(self._readers, self._values, strict=True):
            now = read()
            if now is not before and not (type(now) is type(before) and isinstance(now, _NUMBERS) and now == before):
                return False
        return not self._contents or all(_is_like(now, before) for now, before in self._contents)

    def checksum(self) -> int:
        """Of the numbers among them, which are the same in another process."""
        numbers = repr([value for value in self._values if isinstance(value, _NUMBERS)]).encode()
        arrays = [before for _, before in self._contents if isinstance(before, bytes)]
        return zlib.crc32(b"".join([numbers, *arrays]))

    def _watch(self, read: Callable[..., Any], *arguments: Any) -> None:
        self._readers.append(functools.partial(read, *arguments))
        self._values.append(read(*arguments))
        self._visit(self._values[-1])

    def _visit(self, value: Any) -> None:
        if id(value) in self._visited or isinstance(value, Layer | ModuleType | type):
            return
        self._visited.add(id(value))
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, MethodType):
            self._visit(value.__func__)
            self._visit(value.__self__)
        elif isinstance(value, functools.partial):
            self._visit(value.func)
            for position in range(len(value.args)):
                self._watch(operator.getitem, value.args, position)
            for name in value.keywords:
                self._watch(value.keywords.get, name)
        elif isinstance(value, np.ndarray):
            self._contents.append((value, value.tobytes()))
        elif isinstance(value, list):
            self._contents.append((value, list(value)))
        else:
            items = value if isinstance(value, dict) else getattr(value, "__dict__", {})
            for name in sorted(self._names & items.keys()):
                self._watch(items.get, name)

    def _visit_function(self, function: FunctionType) -> None:
        self._modules = self._modules or {function.__module__}
        if function.__module__ not in self._modules:
            return
        codes = list(_codes(function.__code__))
        self._names |= {name for code in codes for name in (*code.co_names, *code.co_consts) if isinstance(name, str)}
        steps = [step for code in codes for step in dis.get_instructions(code)]
        for name in sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}):
            self._watch(function.__globals__.get, name)
        for cell in function.__closure__ or ():
            self._watch(_contents_of, cell)
        for position in range(len(function.__defaults__ or ())):
            self._watch(operator.getitem, function.__defaults__, position)


def _contents_of(cell: CellType) -> Any:
    """None for a variable that has no value yet."""
    return None if cell == _EMPTY_CELL else cell.cell_contents


def _as_method(function: Any) -> Any:
    return function if isinstance(function, MethodType) else function.__call__


def _is_like(now: Any, before: Any) -> bool:
    if isinstance(now, np.ndarray):
        return bool(now.tobytes() == before)
    return len(now) == len(before) and all(map(operator.is_, now, before))

"""The values that a user's code reads from outside itself. A trace fixes them, so a change needs a new trace.

This watch is quick, and so cannot see everything. `training/watch.py` backs it with a new trace now and then.
"""

import dis
import functools
import inspect
import operator
import sys
import sysconfig
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

_NUMBERS = (int, float, str, np.number)
_EMPTY_CELL = CellType()
_ABSENT = object()
_MOST_ITEMS = 256  # Those of a longer collection are compared, but not looked into.
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_RUN_BY_PYTHON = ("__call__", "__getitem__", "__getattr__", "__float__", "__int__", "__index__")
_READ_ALL_ITEMS = {"values", "items", "keys"}
_READ_ANY_ATTRIBUTE = {"vars", "getattr", "hasattr", "__dict__"}
_RUN_BY_LAMELLA = ("forward", "backward", "metrics", "update")


@dataclass(frozen=True)
class _Mentions:
    """What a function's code names."""

    variables: list[str]  # global ones
    attributes: frozenset[str]
    keys: frozenset[str | int]


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions written within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


@functools.lru_cache(maxsize=256)
def _mentions(code: CodeType) -> _Mentions:
    codes = list(_codes(code))
    steps = [step for each in codes for step in dis.get_instructions(each)]
    names = frozenset(name for each in codes for name in each.co_names)
    keys = frozenset(value for each in codes for value in each.co_consts if isinstance(value, str | int))
    if "getattr" in names:
        names |= {key for key in keys if isinstance(key, str)}
    return _Mentions(sorted({step.argval for step in steps if step.opname == "LOAD_GLOBAL"}), names, keys)


def is_built_in(part: object) -> bool:
    return type(part).__module__.startswith("lamella.")


def _package_of(thing: object) -> str:
    name = thing.__name__ if isinstance(thing, ModuleType) else getattr(thing, "__module__", None)
    return str(name).partition(".")[0]


class OutsideValues:
    """All that some functions, layers, losses or optimisers can reach by the names in their code, as it is now."""

    def __init__(self, *roots: object) -> None:
        self._readers: list[Callable[[], object]] = []
        self._values: list[object] = []
        self._contents: list[tuple[Any, Any]] = []  # each array and collection, with a copy
        self._attributes = {*_RUN_BY_PYTHON, *_RUN_BY_LAMELLA}
        self._keys: set[str | int] = set()
        self._visited: set[int] = set()
        self._holders: list[
            tuple[object, set[Any]]
        ] = []  # each object and dictionary, with the names that it was asked
        self._own_packages = {_package_of(root) for root in roots} - {"lamella", "functools"}
        for root in roots:
            self._visit(root)
        # Code that was found late may name more of what was found early.
        count = -1
        while count < len(self._readers):
            count = len(self._readers)
            for holder, asked in self._holders:
                self._ask(holder, asked)
        for holder, asked in self._holders:
            self._watch_the_rest(holder, asked)

    @property
    def are_unchanged(self) -> bool:
        try:
            for read, before in zip(self._readers, self._values, strict=True):
                now = read()
                if now is not before and not (
                    type(now) is type(before) and isinstance(now, _NUMBERS) and now == before
                ):
                    return False
        except LookupError:
            return False
        return not self._contents or all(_is_like(now, before) for now, before in self._contents)

    def checksum(self) -> int:
        """Of the numbers among them, which are the same in another process."""
        numbers = repr([value for value in self._values if isinstance(value, _NUMBERS)]).encode()
        arrays = [before for _, before in self._contents if isinstance(before, bytes)]
        return zlib.crc32(b"".join([numbers, *arrays]))

    def _is_a_librarys(self, thing: object) -> bool:
        """For a module, a class or a function. What libraries hold is taken not to change."""
        package = _package_of(thing)
        path = getattr(sys.modules.get(package), "__file__", None) or ""
        is_installed = package == "lamella" or package in sys.builtin_module_names or path.startswith(_LIBRARIES)
        return is_installed and package not in self._own_packages

    def _watch(self, read: Callable[..., object], *arguments: object) -> None:
        self._readers.append(functools.partial(read, *arguments))
        self._values.append(read(*arguments))
        self._visit(self._values[-1])

    def _watch_the_rest(self, holder: Any, asked: set[Any]) -> None:
        """Items and attributes that the code may read without naming them."""
        is_a_layer = hasattr(type(holder), "named_layers")  # `Unedited` sees its new attributes.
        if isinstance(holder, Mapping):
            self._watch(len, holder)
            if self._attributes & _READ_ALL_ITEMS or not asked & holder.keys():
                self._watch_all(holder.values())
        elif is_a_layer or isinstance(holder, ModuleType | type | FunctionType) or not hasattr(holder, "__dict__"):
            return
        elif is_built_in(holder) or self._attributes & _READ_ANY_ATTRIBUTE:  # Lamella's own code reads a loss's.
            self._watch_all(vars(holder).values())

    def _watch_all(self, items: Collection[object]) -> None:
        self._contents.append((items, list(items)))
        for item in items if len(items) <= _MOST_ITEMS else ():
            self._visit(item)

    def _visit(self, value: object) -> None:
        if value is None or isinstance(value, _NUMBERS) or id(value) in self._visited:
            return
        self._visited.add(id(value))
        if isinstance(value, ModuleType | type | FunctionType) and self._is_a_librarys(value):
            return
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
        elif _is_an_array(value):
            self._contents.append((value, _bytes_of(value)))
            return
        elif isinstance(value, list | tuple | set | deque):
            self._watch_all(value)
        if not isinstance(value, list | MethodType | functools.partial):
            self._holders.append((value, set()))
            self._ask(*self._holders[-1])

    def _ask(self, holder: Any, asked: set[Any]) -> None:
        """Watch the items or the attributes that the code names, and that have not been `asked` for yet."""
        names: set[Any] = (self._keys | self._attributes if isinstance(holder, Mapping) else self._attributes) - asked
        asked |= names
        for name in sorted(names, key=str):
            if isinstance(holder, Mapping):
                if name in holder:
                    self._watch(holder.get, name)
            elif (found := _defined_as(holder, name)) is not _ABSENT:
                self._watch_attribute(holder, name, found)

    def _watch_attribute(self, holder: object, name: str, found: object) -> None:
        if isinstance(found, property | staticmethod | classmethod):
            self._visit(found.fget if isinstance(found, property) else found.__func__)
        elif name in getattr(holder, "__dict__", ()) or inspect.ismemberdescriptor(found) or not _binds(found):
            self._watch(getattr, holder, name, None)
        else:
            self._visit(found)

    def _visit_function(self, function: FunctionType) -> None:
        mentions = _mentions(function.__code__)
        self._attributes |= mentions.attributes
        self._keys |= mentions.keys
        for name in mentions.variables:
            self._watch(function.__globals__.get, name)
        for cell in function.__closure__ or ():
            self._watch(_contents_of, cell)
        for position in range(len(function.__defaults__ or ())):
            self._watch(operator.getitem, function.__defaults__, position)
        self._visit(function.__kwdefaults__)


def _defined_as(holder: object, name: str) -> object:
    """An attribute as its object or its class holds it. No code of theirs is run."""
    classes = holder.__mro__ if isinstance(holder, type) else type(holder).__mro__
    for owner in (holder, *classes):
        if name in (defined := getattr(owner, "__dict__", ())):
            return defined[name]  # type: ignore[call-overload]
    return _ABSENT


def _binds(found: object) -> bool:
    """Whether each reading makes a new object of it, as of a method."""
    return hasattr(type(found), "__get__")


def _contents_of(cell: CellType) -> object:
    """None for a variable that has no value yet."""
    return None if cell == _EMPTY_CELL else cell.cell_contents


def _is_an_array(value: object) -> bool:
    """NumPy's, or another library's."""
    return isinstance(value, np.ndarray) or (hasattr(type(value), "__array__") and not is_built_in(value))


def _bytes_of(array: Any) -> bytes:
    return np.asarray(array.detach().cpu() if hasattr(type(array), "detach") else array).tobytes()


def _is_like(now: Any, before: Any) -> bool:
    if isinstance(before, bytes):
        return _bytes_of(now) == before
    return len(now) == len(before) and all(map(operator.is_, now, before))

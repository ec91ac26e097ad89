"""The means to write a stored format down. A schema names each stored key and its type.

So a class or an attribute can be renamed without changing any file, and a file's content is checked as it is read.
"""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Tree = Any  # Plain data: None, numbers, text, arrays, and lists and dictionaries of those.


@dataclass(frozen=True)
class Field:
    """How one value becomes plain data, and back."""

    dump: Callable[[Any], Tree]
    load: Callable[[Tree], Any]
    attribute: str | None = None  # The attribute that holds the value, if it is not named as the key is.

    def held_in(self, attribute: str) -> "Field":
        return replace(self, attribute=attribute)


def _checked(kind: type, convert: Callable[[Any], Tree] = lambda value: value) -> Field:
    def load(tree: Tree) -> Tree:
        if not isinstance(tree, kind):
            raise TypeError(f"it has {type(tree).__name__} where {kind.__name__} belongs")
        return tree

    return Field(convert, load)


TEXT = _checked(str, str)
WHOLE = _checked(int, int)
NUMBER = _checked(numbers.Real, float)
FLAG = _checked(bool, bool)
ARRAY = _checked(np.ndarray)
PLAIN = _checked(object)  # It is for a user's own values, such as an option's.


def optional(field: Field) -> Field:
    return Field(
        lambda value: None if value is None else field.dump(value),
        lambda tree: None if tree is None else field.load(tree),
    )


def sequence(item: Field, kind: Callable[[Iterable[Any]], Any] = list) -> Field:
    return Field(lambda values: [item.dump(value) for value in values], lambda tree: kind(map(item.load, tree)))


def mapping(key: Field, item: Field) -> Field:
    return Field(
        lambda values: {key.dump(name): item.dump(value) for name, value in values.items()},
        lambda tree: {key.load(name): item.load(value) for name, value in tree.items()},
    )


def record(build: Callable[..., Any], fields: Mapping[str, Field]) -> Field:
    """An object as a dictionary with exactly these keys."""

    def dump(value: object) -> Tree:
        return {key: field.dump(getattr(value, field.attribute or key)) for key, field in fields.items()}

    def load(tree: Tree) -> object:
        if tree.keys() != fields.keys():
            raise ValueError(f"it lacks or adds the key {min(tree.keys() ^ fields.keys())!r}")
        return build(**{field.attribute or key: field.load(tree[key]) for key, field in fields.items()})

    return Field(dump, load)


def one_of(classes: Sequence[Any]) -> Field:
    """An object of one of these classes. Each has a `kind`, which the file names, and its `STORED` fields."""

    def record_of(kind: str) -> Field:
        cls = {cls.kind: cls for cls in classes}[kind]
        return record(cls, cls.STORED)

    return Field(
        lambda value: {"kind": value.kind} | record_of(value.kind).dump(value),
        lambda tree: record_of(tree["kind"]).load({key: item for key, item in tree.items() if key != "kind"}),
    )

"""Compiled code holds a network's structure. This tells quickly whether that has changed."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary, ref

import numpy as np

from lamella.nn.outside import OutsideValues, is_built_in

_COUNT = [0]  # of all the edits to any layer
_LAST_EDITS: WeakKeyDictionary[object, int] = WeakKeyDictionary()


def note_edit(layer: object) -> None:
    _COUNT[0] += 1
    _LAST_EDITS[layer] = _COUNT[0]


class Unedited:
    """It is true until one of these layers is given a new attribute, or one of their lists or plain arrays changes.

    Nor may anything change that the user's own code reads, in these layers or in the `others`.
    """

    def __init__(self, layers: Sequence[object], others: Sequence[object] = ()) -> None:
        users = [part for part in (*layers, *others) if not is_built_in(part)]
        self.has_users_code = bool(users)
        self._outside = OutsideValues(*users)
        self._layers = list(map(ref, layers))
        values = [value for layer in layers for value in vars(layer).values()]
        self._arrays = [(value, value.tobytes()) for value in values if isinstance(value, np.ndarray)]
        self._lists = [value for value in values if isinstance(value, list)]
        self._contents = [list(value) for value in self._lists]
        self._count = _COUNT[0]

    def __bool__(self) -> bool:
        if self._count != _COUNT[0]:
            if any(layer() is None or _LAST_EDITS.get(layer(), 0) > self._count for layer in self._layers):
                return False
            self._count = _COUNT[0]
        if self._arrays and any(array.tobytes() != before for array, before in self._arrays):
            return False
        return are_equal(self._lists, self._contents) and (not self.has_users_code or self._outside.are_unchanged)


def are_equal(now: object, before: object) -> bool:
    """For two lists or two dictionaries. It is quickest where their items are the same objects."""
    try:
        return now == before
    except (ValueError, RuntimeError):  # An array or a tensor has been replaced, and has no one truth value.
        return False

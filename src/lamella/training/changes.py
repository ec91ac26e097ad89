"""What a callback changes between two epochs. It takes effect, or it raises."""

import copy
import zlib
from collections.abc import Callable, Iterator, Mapping
from types import UnionType
from typing import Any

import numpy as np

from lamella.losses import Loss
from lamella.nn.outside import OutsideValues, is_built_in
from lamella.optim import Optimizer
from lamella.optim.schedules import Schedule
from lamella.training.objective import Objective
from lamella.training.sources import InMemory, Source
from lamella.training.watch import Audit, Watch

Sources = tuple[Source, Source | None]  # for training, and for validation

_IN_THE_STEP = ("loss", "optimizer", "average", "metrics", "statistics")
_FIXED = ("net", "placement", "early_stopping", "checkpoint", "history")
_ONLY_FOR_FIT = ("X", "y", "sample_weight", "objective", "batch_size", "engine", "precision", "device", "threads")
_KINDS: dict[str, type | UnionType] = {
    "optimizer": Optimizer,
    "schedule": Schedule,
    "training": Source,
    "validation": Source | None,
}


def changeable_settings(run: Any) -> str:
    """A checksum of what a callback may change, apart from the weights and the rate, which a checkpoint holds."""
    users = [layer for _, layer in run.net.named_layers() if not is_built_in(layer)]
    optimizer = copy.copy(run.optimizer)
    optimizer.lr = 0
    trainable = [slot.trainable for slot in run.net.slots().values()]
    settings = run.net, run.loss, optimizer, type(run.schedule).__name__, run.average, trainable
    return str(zlib.crc32(repr(settings).encode(), OutsideValues(*users).checksum()))


def change_again(run: Any, saved: str) -> None:
    """For a run that resumes. A callback that works its settings out from the epoch can set them again."""
    for callback in run.callbacks if changeable_settings(run) != saved else ():
        callback(run)
    if changeable_settings(run) != saved:
        raise ValueError(
            "A callback had changed this run's settings before its checkpoint, and does not do so again. Write it to "
            "set them at every epoch, as in `if len(run.history) >= 5`. Or remove the checkpoint, to start afresh."
        )


class Changes:
    """It compares a `Run` with how it was before."""

    def __init__(self, run: Any) -> None:
        self._fixed = {name: getattr(run, name) for name in _FIXED}
        self._slots = run.net.slots()
        self._kind_of_loss = Loss if isinstance(run.loss, Loss) else Objective
        self._dtype = run.net.dtype
        self._audit = Audit()
        self.note(run)

    def note(self, run: Any) -> None:
        """Call it before the callbacks, once a new step has been traced."""
        self._parts = [getattr(run, name) for name in _IN_THE_STEP]
        self._metrics = dict(run.metrics)
        self._watch = Watch(run.net, run.loss, run.optimizer)

    def require_possible(self, run: Any) -> None:
        for name in (*_FIXED, *_ONLY_FOR_FIT):
            if getattr(run, name, None) is not self._fixed.get(name):
                raise ValueError(f"A callback cannot change run.{name}. Call run.stop(), and then `fit` again with it.")
        for name, kind in (_KINDS | {"loss": self._kind_of_loss}).items():
            if not isinstance(getattr(run, name), kind):
                raise TypeError(
                    f"A callback cannot set run.{name} to {type(getattr(run, name)).__name__}. "
                    "Call run.stop(), and then `fit` again with it."
                )
        if hasattr(run, "lr"):
            raise ValueError("A run has no rate of its own. Write run.optimizer.lr = 0.01.")
        if not self._watch and (run.net.slots() != self._slots or run.net.dtype != self._dtype):
            raise ValueError(
                "A callback cannot add, replace or convert a parameter. Write its values, as in layer.weight = values; "
                "or call run.stop(), and then `fit` again."
            )

    def need_a_new_step(self, run: Any, is_current: Callable[[], bool], is_last: bool) -> bool:
        is_replaced = any(getattr(run, name) is not part for name, part in zip(_IN_THE_STEP, self._parts, strict=True))
        has_changed = is_replaced or run.metrics != self._metrics or not self._watch
        if not (has_changed or self._watch.sees_everything):
            has_changed = self._audit.finds_a_change(is_current, is_last)
        return has_changed and not is_last


def _is_a_list_of_numbers(given: object) -> bool:
    return isinstance(given, list) and bool(given) and (np.isscalar(given[0]) or _is_a_list_of_numbers(given[0]))


def _arrays_in(given: Any) -> Iterator[np.ndarray]:
    if isinstance(given, Mapping | tuple):
        for part in given.values() if isinstance(given, Mapping) else given:
            yield from _arrays_in(part)
    elif hasattr(given, "__array__") or isinstance(given, float | int) or _is_a_list_of_numbers(given):
        yield given


class Rereading:
    """A last callback, which reads the user's rows again if another has changed them.

    A run reads most arrays where they lie. Only those that it has had to convert need comparing.
    """

    def __init__(
        self, given: object, read: Callable[[Loss | Objective], Sources], loss: Loss | Objective, sources: Sources
    ) -> None:
        self._given = given
        self._read = read
        self._loss = loss
        self._note(*sources)

    def _note(self, *sources: Source | None) -> None:
        in_use = [array for source in sources if isinstance(source, InMemory) for array in source.data.values()]
        self._parts = list(_arrays_in(self._given))
        converted = [part for part in self._parts if not any(np.may_share_memory(part, array) for array in in_use)]
        self._copies = [(part, np.asarray(part).copy()) for part in converted]

    def __call__(self, run: Any) -> None:
        is_replaced = list(map(id, _arrays_in(self._given))) != list(map(id, self._parts))
        is_another_loss = isinstance(run.loss, Loss) and isinstance(self._loss, Loss) and run.loss is not self._loss
        self._loss = run.loss if is_another_loss else self._loss  # It may take other targets.
        if is_replaced or is_another_loss or not all(np.array_equal(now, before) for now, before in self._copies):
            run.training, run.validation = self._read(self._loss)
            self._note(run.training, run.validation)

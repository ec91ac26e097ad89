"""Noticing that a traced step no longer does what the user's code says.

Tracing again is the only sure way to know, and takes as long as many steps. So a quick watch is kept at every step,
and an audit traces again now and then.
"""

import math
import time
from collections.abc import Callable

from lamella.losses import Loss
from lamella.nn import Layer
from lamella.nn.edits import Unedited, are_equal
from lamella.nn.outside import OutsideValues, is_built_in
from lamella.optim import Optimizer
from lamella.training.objective import Objective

_RUN_TIME_SETTINGS = ("lr", "weight_decay", "l2")  # An optimiser's are scalars of the step already.

_FIRST_AUDITS = 16  # So many steps are all audited.
_AUDIT_SHARE = 0.02  # of the time


class Watch:
    """It is true while nothing that it can see has changed."""

    def __init__(self, net: Layer, goal: Loss | Objective, optimizer: Optimizer) -> None:
        layers: list[object] = [layer for _, layer in net.named_layers()]
        # An optimiser's own attributes are compared below, where a new rate needs no new trace.
        code = [] if is_built_in(optimizer) else [type(optimizer)]
        if isinstance(goal, Objective):
            self._unedited = Unedited(layers + goal.other_layers, [goal.function, *code])
        else:
            self._unedited = Unedited(layers, [goal, *code])
        self._optimizer = optimizer
        self._settings = dict(vars(optimizer))
        self._groups = self._groups_now()
        self._loss = OutsideValues(goal) if isinstance(goal, Loss) and vars(goal) else None

    @property
    def sees_everything(self) -> bool:
        """It does if the step holds no code of the user's."""
        return not self._unedited.has_users_code

    def _groups_now(self) -> list[object]:
        return [(id(group.members), dict(group.settings)) for group in self._optimizer.groups]

    def __bool__(self) -> bool:
        settings = vars(self._optimizer)
        if not are_equal(settings, self._settings):
            self._settings.update({name: settings[name] for name in _RUN_TIME_SETTINGS})
            if not are_equal(settings, self._settings):
                return False
        if (self._groups or self._optimizer.groups) and self._groups_now() != self._groups:
            return False
        return (self._loss is None or self._loss.are_unchanged) and bool(self._unedited)


class Audit:
    """When to trace again. Once the watch has missed a change, that is every time."""

    def __init__(self) -> None:
        self._audits_to_go: float = _FIRST_AUDITS
        self._next = 0.0
        self._has_skipped = False

    def finds_a_change(self, is_current: Callable[[], bool], is_last: bool = False) -> bool:
        """Call it before each step or epoch.

        Raises:
            RuntimeError: It has found a change that may have been made before the last one.
        """
        began = time.perf_counter()
        if not self._audits_to_go and began < self._next and not is_last:
            self._has_skipped = True
            return False
        has_changed = not is_current()
        self._next = began + (time.perf_counter() - began) / _AUDIT_SHARE
        self._audits_to_go = math.inf if has_changed else max(self._audits_to_go - 1, 0)
        has_skipped, self._has_skipped = self._has_skipped, False
        if has_changed and has_skipped:
            raise RuntimeError(
                "A value that your objective, layer or loss reads has changed where Lamella cannot watch it, so the "
                "last few updates may have used its old value. Keep it in a plain variable or attribute, or put it "
                "into the batch."
            )
        return has_changed

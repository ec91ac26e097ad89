"""What an optimiser remembers of each network that it has trained."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from lamella.hints import Reals, Stored
from lamella.nn import Layer


@dataclass(eq=False)
class Progress:
    """How far an optimiser has taken one network."""

    steps: int = 0
    epochs: int = 0
    engine: str | None = None
    averaged_from: int = 0  # the step at which a running average of the weights began
    state: dict[str, Reals] = field(default_factory=dict)
    skipped: dict[str, int] = field(default_factory=dict)  # the steps that each parameter spent frozen
    frozen: list[str] = field(default_factory=list)
    frozen_from: int = 0

    def note_frozen(self, net: Layer) -> None:
        """Call it before training on. A parameter counts only its own steps, as Adam's bias correction needs."""
        for name in self.frozen:
            self.skipped[name] = self.skipped.get(name, 0) + self.steps - self.frozen_from
        self.frozen = [name for name, slot in net.slots().items() if not slot.trainable]
        self.frozen_from = self.steps

    def take_over_from(self, other: "Progress", net: Layer) -> None:
        """Join another optimiser's run. Its steps count as skipped, so that the run's random numbers do not repeat."""
        if missed := other.steps - self.steps:
            self.skipped = {name: self.skipped.get(name, 0) + missed for name in net.slots()}
        self.steps = self.frozen_from = other.steps
        self.epochs = other.epochs


def _have_the_same_weights(first: Layer, second: Layer) -> bool:
    ours = first.slots()
    theirs = second.slots()
    if ours.keys() != theirs.keys() or not all(slot.drawn for slot in theirs.values()):
        return False
    return all(np.array_equal(ours[name].array, theirs[name].array) for name in ours)


class ProgressByNetwork:
    """It keeps no network alive.

    A pickled one knows its networks again by their weights, so they may be saved apart.
    """

    def __init__(self) -> None:
        self._known: WeakKeyDictionary[Layer, Progress] = WeakKeyDictionary()
        self._restored: list[tuple[Layer, Progress]] = []

    def of(self, net: Layer) -> Progress:
        progress = self._known.get(net)
        if progress is None:
            progress = self._known[net] = self._take_restored(net)
        return progress

    def _take_restored(self, net: Layer) -> Progress:
        matches = [pair for pair in self._restored if pair[0] is net]
        matches = matches or [pair for pair in self._restored if _have_the_same_weights(pair[0], net)]
        if not matches:
            return Progress()
        self._restored.remove(matches[0])
        return matches[0][1]

    def __getstate__(self) -> Stored:
        return {"pairs": [*self._known.items(), *self._restored]}

    def __setstate__(self, state: Stored) -> None:
        self._known = WeakKeyDictionary()
        self._restored = state["pairs"]

"""A run's state on disk, so that it can go on after being killed."""

import time
from pathlib import Path
from typing import Any

from lamella.formats import container
from lamella.formats.atomic import require_writable
from lamella.training.history import History

_SECONDS = 2.0  # between saves, at least
_SHARE = 0.03  # of the time that saving may take


class Checkpoint:
    """`identity` describes the data and the options. A file from another run is refused."""

    def __init__(self, path: Path, identity: dict[str, str]) -> None:
        require_writable(path)
        self._path, self._identity = path, identity
        self._next = time.monotonic() + _SECONDS

    def load(self) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        kind, saved = container.read(self._path, (History,))
        if kind != "checkpoint":
            raise ValueError(f"{self._path} holds a {kind}, not a checkpoint.")
        for name, value in self._identity.items():
            if saved["identity"].get(name) != value:
                raise ValueError(f"{self._path} comes from a run with other {name}. Remove it to start afresh.")
        return saved

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, state: dict[str, Any]) -> None:
        began = time.monotonic()
        container.write(self._path, "checkpoint", state | {"identity": self._identity})
        self._next = time.monotonic() + max(_SECONDS, (time.monotonic() - began) / _SHARE)

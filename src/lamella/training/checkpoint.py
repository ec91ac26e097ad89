"""A run's state on disk, so that it can go on after being killed."""

import time
import warnings
import zlib
from collections.abc import Collection
from pathlib import Path
from types import SimpleNamespace
from weakref import WeakKeyDictionary

from lamella import schema
from lamella.formats import container
from lamella.formats.atomic import require_writable
from lamella.formats.kinds import CHECKPOINT
from lamella.hints import Stored
from lamella.nn import Layer
from lamella.training.history import HISTORY, history_from_version_1

Identity = dict[str, str]
"""What makes a job this job. Each key names a part of it, in the words that a message uses."""

_SECONDS = 2.0  # between saves, at least
_SHARE = 0.03  # of the time that saving may take
_NEW_STAGE = ("starting weights", "frozen layers")  # A second run on the same data may well differ in these.

_ARRAYS = schema.mapping(schema.TEXT, schema.ARRAY)
_PROGRESS = {
    "state": _ARRAYS,
    "steps": schema.WHOLE,
    "epochs": schema.WHOLE,
    "engine": schema.optional(schema.TEXT),
    "averaged_from": schema.WHOLE,
}
PROGRESS = schema.record(SimpleNamespace, _PROGRESS)
_STATE = schema.record(
    SimpleNamespace,
    {
        "identity": schema.mapping(schema.TEXT, schema.TEXT),
        "finished": schema.FLAG,
        "stopped": schema.FLAG,
        "last_epoch": schema.WHOLE,
        "lr": schema.NUMBER,
        "weights": _ARRAYS,
        "best": schema.optional(_ARRAYS),
        "observed": _ARRAYS,
        "progress": PROGRESS,
        "history": HISTORY,
    },
)

# For a network whose run was interrupted: the checksum of the weights that it was left with, and that run's start.
_INTERRUPTED: WeakKeyDictionary[Layer, tuple[int, str]] = WeakKeyDictionary()


def _checksum(net: Layer) -> int:
    """Weights that were drawn with no seed are no part of it, since they differ in each process."""
    digest = 0
    for slot in net.slots().values():
        digest = digest if slot.is_unseeded else zlib.crc32(slot.array.tobytes(), digest)
    return digest


class Checkpoint:
    """Only an unfinished run of the same job is resumed. A file from another job is refused."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._identity: Identity = {}
        self._next = 0.0

    def start_of(self, net: Layer, steps: int) -> str:
        """Names the weights that the job starts from. A cell that is run again after Ctrl-C is the same job."""
        now = _checksum(net)
        left, start = _INTERRUPTED.get(net, (None, ""))
        return start if left == now and self.path.exists() else f"{now} after {steps} steps"

    def seed_to_resume_with(self) -> int | None:
        """That of an unfinished run. A file that does not say is from when the default seed was 0."""
        saved = self._read() if self._has_content else None
        return None if saved is None or saved["finished"] else saved["history"].seed or 0

    @property
    def _has_content(self) -> bool:
        return self.path.is_file() and self.path.stat().st_size > 0

    def note_interruption(self, net: Layer) -> None:
        _INTERRUPTED[net] = _checksum(net), self._identity["starting weights"]

    def load(self, identity: Identity) -> Stored | None:
        """The state to go on from, if there is one."""
        self._identity = identity
        self._next = time.monotonic() + _SECONDS
        saved = self._resumable() if self._has_content else None
        require_writable(self.path, CHECKPOINT)
        return saved

    def _resumable(self) -> Stored | None:
        saved = self._read()
        if difference := self._difference(saved, ignored=_NEW_STAGE if saved["finished"] else ()):
            raise ValueError(f"{self.path} comes from a run with other {difference}. Remove it to start afresh.")
        return None if saved["finished"] else saved

    def _read(self) -> Stored:
        kind, version, saved = container.read(self.path)
        if kind != "checkpoint":
            raise ValueError(f"{self.path} holds a {kind}, not a checkpoint.")
        with container.blaming(self.path):
            if version == 1:
                saved["finished"] = saved["stopped"] or saved["progress"]["epochs"] >= saved["last_epoch"]
                saved["observed"] = {}
                saved["history"] = history_from_version_1(saved["history"])
            return vars(_STATE.load(saved))

    def _difference(self, saved: Stored, ignored: Collection[str] = ()) -> str | None:
        """A file in format version 1 knows only some of the keys."""
        known = {name: value for name, value in saved["identity"].items() if name not in ignored}
        return next((name for name, value in known.items() if self._identity.get(name) != value), None)

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def save(self, state: Stored, finished: bool) -> None:
        began = time.monotonic()
        container.write(
            self.path, "checkpoint", _STATE.dump(SimpleNamespace(**state, identity=self._identity, finished=finished))
        )
        self._next = time.monotonic() + max(_SECONDS, (time.monotonic() - began) / _SHARE)


class MemberCheckpoint(Checkpoint):
    """A member is one part of an unfinished job. So a finished one is kept, and a damaged one trains again."""

    def _resumable(self) -> Stored | None:
        try:
            saved = self._read()
        except container.DamagedFileError:
            warnings.warn(f"{self.path} is damaged, so that member starts afresh.", stacklevel=2)
            self.path.unlink()
            return None
        if self._difference(saved):
            raise ValueError(
                f"The recipe has changed since {self.path} was saved, so the run cannot go on from it. "
                "The checkpoint is left as it is."
            )
        return saved

"""The processes that `torchrun` started, each with a share of every batch."""

import atexit
import datetime
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from lamella.engines.torch.cards import require_card

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")

# gloo raises a plain RuntimeError for everything, so only its words tell a lost connection from other causes.
_LOST = re.compile(r"connection (closed|reset|refused)|timed out|timeout|broken pipe|socket|remote process", re.I)
TIMEOUT = 120  # seconds to wait for a silent process, unless LAMELLA_TIMEOUT says otherwise


def launched() -> bool:
    """Whether this is one of several such processes. Asking does not import PyTorch."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_world_size() > 1
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


class Ranks:
    def __init__(self, device: str) -> None:
        import torch.distributed

        self._api: Any = torch.distributed
        self.device = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if device == "cuda" else device
        if device != "cpu":
            require_card(self.device)
            torch.cuda.set_device(self.device)
        if not self._api.is_initialized():
            timeout = datetime.timedelta(seconds=float(os.environ.get("LAMELLA_TIMEOUT", TIMEOUT)))
            self._api.init_process_group("gloo" if device == "cpu" else "nccl", timeout=timeout)
            atexit.register(lambda: self._api.is_initialized() and self._api.destroy_process_group())
        self.rank = self._api.get_rank()
        self.count = self._api.get_world_size()

    def share(self, rows: int) -> tuple[int, int]:
        return rows * self.rank // self.count, rows * (self.rank + 1) // self.count

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            if not _LOST.search(str(error)):
                raise
            raise ConnectionError(
                f"Process {self.rank} lost contact with another, which may have died. "
                "Start the job again: with a checkpoint, it goes on from there."
            ) from error

    def combine(self, tensor: "torch.Tensor", is_max: bool) -> None:
        with self._talking():
            self._api.all_reduce(tensor, self._api.ReduceOp.MAX if is_max else self._api.ReduceOp.SUM)

    def from_first(self, value: Item) -> Item:
        """Process 0's value."""
        with self._talking():
            self._api.broadcast_object_list(box := [value], src=0)
        return box[0]

    def agree(self, value: object) -> bool:
        with self._talking():
            self._api.all_gather_object(values := [None] * self.count, value)
        return all(other == value for other in values)

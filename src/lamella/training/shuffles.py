"""The order of each epoch's rows. It follows from the seed and the epoch alone."""

from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from lamella.training.sources import Block, InMemory, Source

_STREAM = 1  # The seed's stream 0 draws the weights.
_WORTH_A_THREAD = 20_000  # rows


class Shuffles:
    def __init__(self, source: Source, seed: int | None) -> None:
        """With no seed, the rows keep their order. So do those of a single batch, in which it makes no difference."""
        self._source = source
        self._seed = None if source.steps == 1 and isinstance(source, InMemory) else seed
        self._helper = ThreadPoolExecutor(1, "lamella")  # It starts its thread only when it gets work.
        self._ahead: dict[range, Future[Block]] = {}

    def _of_epoch(self, epoch: int) -> Iterator[Block]:
        return self._source.blocks(None if self._seed is None else np.random.default_rng([self._seed, _STREAM, epoch]))

    def _joined(self, epochs: range) -> Block:
        if self._seed is None:
            block = next(self._of_epoch(0))
            return replace(block, order=np.tile(block.order, len(epochs)), epochs=len(epochs))
        blocks = [next(self._of_epoch(epoch)) for epoch in epochs]
        return replace(blocks[0], order=np.concatenate([block.order for block in blocks]), epochs=len(epochs))

    def blocks(self, epochs: range) -> Iterator[Block]:
        """Only rows in memory can be asked for several epochs at once. They then come as one block."""
        if epochs in self._ahead:
            return iter([self._ahead.pop(epochs).result()])
        return self._of_epoch(epochs[0]) if len(epochs) == 1 else iter([self._joined(epochs)])

    def prepare(self, epochs: range) -> None:
        """Shuffle for these epochs on another thread, while the engine trains."""
        is_slow = self._seed is not None and len(epochs) * (self._source.rows or 0) >= _WORTH_A_THREAD
        if is_slow and isinstance(self._source, InMemory):
            self._ahead = {epochs: self._helper.submit(self._joined, epochs)}

    def close(self) -> None:
        self._helper.shutdown()

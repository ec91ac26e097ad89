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

    def _of_each(self, epochs: range) -> list[Block]:
        return [next(self._of_epoch(epoch)) for epoch in epochs]

    def _is_slow(self, epochs: range) -> bool:
        return self._seed is not None and len(epochs) * (self._source.rows or 0) >= _WORTH_A_THREAD

    def _joined(self, epochs: range, threads: int = 1) -> Block:
        """If the engine has several threads, they wait now. So the helper can take half of the epochs."""
        if self._seed is None:
            block = next(self._of_epoch(0))
            return replace(block, order=np.tile(block.order, len(epochs)), epochs=len(epochs))
        half = len(epochs) // 2
        if threads > 1 and self._is_slow(epochs[:half]):
            later = self._helper.submit(self._of_each, epochs[half:])
            blocks = self._of_each(epochs[:half]) + later.result()
        else:
            blocks = self._of_each(epochs)
        return replace(blocks[0], order=np.concatenate([block.order for block in blocks]), epochs=len(epochs))

    def blocks(self, epochs: range, threads: int) -> Iterator[Block]:
        """Only rows in memory can be asked for several epochs at once. They then come as one block."""
        if epochs in self._ahead:
            return iter([self._ahead.pop(epochs).result()])
        return self._of_epoch(epochs[0]) if len(epochs) == 1 else iter([self._joined(epochs, threads)])

    def prepare(self, epochs: range) -> None:
        """Shuffle for these epochs on another thread, while the engine trains."""
        if self._is_slow(epochs) and isinstance(self._source, InMemory):
            self._ahead = {epochs: self._helper.submit(self._joined, epochs)}

    def close(self) -> None:
        self._helper.shutdown()

"""Encoded rows on disk, shuffled, for a table that memory does not hold."""

import copy
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from lamella.engines import Arrays
from lamella.model.specialists import blinded
from lamella.nn.inputs import flattened, inputs_in
from lamella.training.sources import Block, Source

SHARD_BYTES = 2**23


class Shards:
    """Each row goes to a random shard file, so every shard is a fair sample, however the table is sorted."""

    def __init__(self, chunks: Iterable[Arrays], rows: int, folder: Path, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.hidden: Arrays = {}
        self.sizes: dict[Path, int] = {}
        for chunk in chunks:
            self.record = np.dtype([(name, array.dtype, array.shape[1:]) for name, array in chunk.items()])
            records = np.empty(len(chunk["y"]), self.record)
            for name, array in chunk.items():
                records[name] = array
            shards = 1 + rows * self.record.itemsize // SHARD_BYTES
            counts = rng.multinomial(len(records), np.full(shards, 1 / shards))
            for number, part in enumerate(np.split(records[rng.permutation(len(records))], np.cumsum(counts)[:-1])):
                if len(part):
                    with (path := folder / f"shard-{number}").open("ab") as file:
                        file.write(part.tobytes())
                    self.sizes[path] = self.sizes.get(path, 0) + len(part)
        self.count = sum(self.sizes.values())

    def blinded(self, hidden: Arrays) -> "Shards":
        """The same files, for members that are not to see some inputs."""
        shards = copy.copy(self)
        shards.hidden = hidden
        return shards

    def source(self, batch_size: int) -> Source:
        return _ShardSource(list(self.sizes), self.record, self.count, batch_size, self.hidden)


class _ShardSource(Source):
    """The shards in a random order, each shuffled. Rows left over join the next, so batches stay whole."""

    def __init__(self, paths: list[Path], record: np.dtype, rows: int, batch_size: int, hidden: Arrays) -> None:
        self.hidden = hidden
        self.paths = paths
        self.record = record
        self.batch_size = batch_size
        self.rows = rows
        self.steps = -(-rows // batch_size)

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        left = np.empty(0, self.record)
        turns = np.arange(len(self.paths)) if rng is None else rng.permutation(len(self.paths))
        for turn in turns:
            records = np.concatenate([left, np.fromfile(self.paths[turn], self.record)])
            order = np.arange(len(records)) if rng is None else rng.permutation(len(records))
            used = len(order) if turn == turns[-1] else len(order) - len(order) % self.batch_size
            left = records[order[used:]]
            if used:
                data = {name: np.ascontiguousarray(records[name]) for name in self.record.names or ()}
                yield Block(data | flattened(blinded(inputs_in(data), self.hidden)), order[:used], self.batch_size)

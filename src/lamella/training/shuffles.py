"""The order of each epoch's rows. It follows from the seed and the epoch alone."""

from collections.abc import Iterator

import numpy as np

from lamella.engines import Session
from lamella.training.sources import Block, InMemory, Source

_STREAM = 1  # The seed's stream 0 draws the weights.


def shuffled_blocks(source: Source, epochs: range, seed: int | None, session: Session | None) -> Iterator[Block]:
    """Only rows in memory can be asked for several epochs at once. They then come as one block.

    With no seed, the rows keep their order. So do those of a single batch, in which it makes no difference.
    """
    if not isinstance(source, InMemory):
        return source.blocks(None if seed is None else np.random.default_rng([seed, _STREAM, epochs[0]]))
    (block,) = source.blocks(None)
    orders = np.tile(block.order.astype(np.int64, copy=False), (len(epochs), 1))
    if seed is not None and block.steps > 1:
        for epoch, order in zip(epochs, orders, strict=True):
            rng = np.random.default_rng([seed, _STREAM, epoch])
            if session is None:
                rng.shuffle(order)
            else:
                session.shuffle(order, rng)
    return iter([Block(block.data, orders.ravel(), block.batch_size, block.lasting, len(epochs))])

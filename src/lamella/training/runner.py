"""Feed blocks of rows to a program, on whichever engine suits the job."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from lamella.engines import Arrays, EpochStates, Placement, Session
from lamella.ir.trace import Program
from lamella.training.sources import Block
from lamella.training.traces import form_of

JobSize = Callable[[Block], tuple[int, int]]  # rows and steps in all

_EXACT_BATCH = 1024  # up to here, code is compiled for the batch size asked for, whatever the row count


class Runner:
    """Opens a session for the first block, and a new one, with the same state, if a later one needs it."""

    def __init__(
        self, program_for: Callable[[Arrays], Program], placement: Placement, dtype: np.dtype, job_size: JobSize
    ) -> None:
        self._program_for = program_for
        self._dtype = dtype
        self._job_size = job_size
        self.placement = placement
        self.session: Session | None = None
        self._form: object = None
        self._unwritten: dict[str, np.ndarray] = {}

    @property
    def threads(self) -> int:
        return self.session.threads if self.session else 1

    @property
    def precision(self) -> str:
        return self.session.precision if self.session else "float32"

    def write(self, state: Mapping[str, np.ndarray]) -> None:
        self._unwritten.update(state)

    def close(self) -> None:
        if self.session is not None:
            self.session.close()

    def session_for(self, block: Block) -> Session:
        form = form_of(block.data)
        needed = min(block.batch_size, block.rows)
        if self.session is None or form != self._form or needed > self.session.batch_size:
            self.session = self._open(block, needed)
            self._form = form
        return self.session

    def run(
        self, block: Block, scalars: Mapping[str, ArrayLike] | None = None, states: EpochStates | None = None
    ) -> Arrays:
        session = self.session_for(block)
        session.write(self._unwritten)
        self._unwritten = {}
        session.unchanging = block.data if block.lasting else None
        return session.run(block.data, block.order, scalars, min(block.batch_size, block.rows), block.epochs, states)

    def _open(self, block: Block, needed: int) -> Session:
        capacity = min(block.batch_size, max(_EXACT_BATCH, 1 << (needed - 1).bit_length()))
        if self.session is not None:
            read = self.session.snapshot()
            size = self.session.batch_size
            self._unwritten = {name: read(name) for name in self.session.state_shapes} | self._unwritten
            self.session.close()
            capacity = size if needed <= size else max(capacity, 2 * size)
        program = self._program_for(block.data)
        self.placement = self.placement.settled(self._dtype, program, capacity, *self._job_size(block))
        return self.placement.open(program, capacity, self._dtype)

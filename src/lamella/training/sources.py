"""Where rows come from. Each source hands the engine checked blocks of arrays, an epoch at a time."""

import functools
import time
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lamella.checks import warn_if_misaligned
from lamella.engines import Arrays
from lamella.hints import Given
from lamella.ir import trace
from lamella.losses.base import Loss, sample_weights
from lamella.nn import Layer, Tape
from lamella.nn.inputs import (
    checked_inputs,
    flattened,
    inputs_in,
    require_finite_inputs,
    row_count,
    row_size,
    symbols_for,
)
from lamella.nn.outside import is_built_in
from lamella.nn.predictor import traced_tape
from lamella.training.tracing_checks import require_nothing_frozen_in

_BLOCK_VALUES = 2**22  # read at once from a source that is not an array in memory


@dataclass(frozen=True)
class Block:
    data: Arrays  # the inputs, "y", and perhaps "weight"
    order: NDArray[np.int64]
    batch_size: int
    lasting: bool = False  # the same arrays, unchanged, come in every epoch
    epochs: int = 1  # The order may run through the rows several times, which spares Python's work in between.

    @property
    def rows(self) -> int:
        """In one epoch."""
        return len(self.order) // self.epochs

    @property
    def steps(self) -> int:
        """In one epoch."""
        return -(-self.rows // self.batch_size)

    def first_epoch(self) -> "Block":
        return Block(self.data, self.order[: self.rows], self.batch_size)


class Checker:
    """Turns a user's rows into arrays that fit a network and a loss."""

    def __init__(self, net: Layer, loss: Loss) -> None:
        self._net = net
        self._loss = loss
        self._dtype = net.dtype
        self._output_shapes: dict[object, tuple[int, ...]] = {}

    def __call__(self, X: Given, y: Any, weight: ArrayLike | None = None) -> Arrays:
        x = checked_inputs("X", X)
        data = flattened(x)
        rows = row_count(x)
        if not rows:
            raise ValueError("X has no rows.")
        form = tuple((name, part.shape[1:]) for name, part in data.items())
        is_new = form not in self._output_shapes
        if is_new:
            self._output_shapes[form] = self._output_shape(data)
        data["y"] = self._loss.targets(y, rows, self._output_shapes[form], self._dtype)
        if is_new and not is_built_in(self._loss):
            output = trace.batch("output", self._output_shapes[form])
            target = trace.batch("y", data["y"].shape[1:])
            require_nothing_frozen_in("The loss", lambda: self._loss.forward(output, target), self._net)
        require_finite_inputs("X", x)
        return data if weight is None else data | {"weight": sample_weights(weight, rows, self._dtype)}

    def _output_shape(self, data: Arrays) -> tuple[int, ...]:
        """Tracing the network also shows mistakes that would otherwise train without complaint."""

        def traced() -> Tape:
            tape = traced_tape(self._net, training=True)
            tape.forward(inputs_in(symbols_for(data)))
            return tape

        contexts = traced().contexts
        output = contexts[-1].y
        if isinstance(output, tuple | dict):
            raise ValueError("A loss takes one output, and this network returns several. Give an objective instead.")
        if not all(is_built_in(ctx.layer) for ctx in contexts):
            require_nothing_frozen_in("A layer", lambda: traced().contexts[-1].y, self._net)
        last = next(type(ctx.layer).__name__ for ctx in contexts if ctx.y is output)
        if last.lower() == self._loss.applies:
            message = f"{type(self._loss).__name__} applies the {last.lower()} itself. Remove the last layer, {last}."
            warnings.warn(message, UserWarning, stacklevel=5)
        return output.shape[1:]


class Source(ABC):
    rows: int | None = None
    steps: int | None = None  # in an epoch

    @abstractmethod
    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        """One pass over the rows: shuffled by `rng`, if there is one and the source can be."""

    def checksums(self) -> tuple[int, int]:
        """Of the first block of rows, and of all the blocks."""
        running: list[int] = []
        for block in self.blocks(None):
            digest = running[-1] if running else zlib.crc32(f"{self.rows} {self.steps} {block.batch_size}".encode())
            for array in (*block.data.values(), block.order):
                digest = zlib.crc32(np.ascontiguousarray(array).data, digest)
            running.append(digest)
        return running[0], running[-1]


class Until(Source):
    """Another source, whose epoch ends early once `time.monotonic` passes the deadline."""

    _STEPS = 32  # between two looks at the clock

    def __init__(self, source: Source, deadline: float) -> None:
        self.rows = source.rows
        self.steps = source.steps
        self._source = source
        self._deadline = deadline

    def checksums(self) -> tuple[int, int]:
        return self._source.checksums()

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        for block in self._source.blocks(rng):
            size = self._STEPS * block.batch_size
            for start in range(0, len(block.order), size):
                yield replace(block, order=block.order[start : start + size])
                if time.monotonic() > self._deadline:
                    return


class _Indexed(Source):
    rows: int

    def __init__(self, rows: int, batch_size: int | None) -> None:
        if not rows:
            raise ValueError("X has no rows.")
        self.rows = rows
        self.batch_size = batch_size or rows
        self.steps = -(-rows // self.batch_size)

    def _order(self, rng: np.random.Generator | None) -> NDArray[np.int64]:
        return np.arange(self.rows) if rng is None else rng.permutation(self.rows)


class InMemory(_Indexed):
    """Checked arrays. With `subset`, only those rows, which are not copied out."""

    def __init__(self, data: Arrays, batch_size: int | None, subset: NDArray[np.int64] | None = None) -> None:
        super().__init__(len(next(iter(data.values())) if subset is None else subset), batch_size)
        self.data = data
        self._subset = subset

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        order = self._order(rng)
        yield Block(self.data, order if self._subset is None else self._subset[order], self.batch_size, lasting=True)


class Fetched(_Indexed):
    """Rows that `fetch` reads by number, a few batches at a time."""

    def __init__(self, fetch: Callable[[NDArray[np.int64]], Arrays], rows: int, batch_size: int | None) -> None:
        super().__init__(rows, batch_size)
        self._fetch = fetch
        size = row_size(inputs_in(fetch(np.zeros(1, np.int64))))
        self._block = max(1, min(_BLOCK_VALUES // (size * self.batch_size), 64)) * self.batch_size

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        order = self._order(rng)
        for start in range(0, self.rows, self._block):
            rows = order[start : start + self._block]
            yield Block(self._fetch(rows), np.arange(len(rows)), self.batch_size)


class Batches(Source):
    """Batches as they come: each is one step."""

    def __init__(self, batches: Iterable[object], check: Checker) -> None:
        if isinstance(batches, Iterator):
            raise TypeError("A generator runs dry after one epoch. Give a list, or an object with __iter__.")
        self._batches = batches
        self._check = check
        try:
            self.steps = len(batches)  # type: ignore[arg-type]
        except TypeError:
            self.steps = None

    def blocks(self, rng: np.random.Generator | None) -> Iterator[Block]:
        count = 0
        for batch in self._batches:
            data = self._check(*_fields(batch))
            count += 1
            yield Block(data, np.arange(len(data["y"])), len(data["y"]))
        if not count:
            raise ValueError("The source gave no batches. It must start again each time it is iterated.")
        self.steps = count


def _fields(item: Any) -> tuple[Any, ...]:
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise TypeError(f"With no y, X must give pairs (x, y) or triples (x, y, weight); got {type(item).__name__}.")
    return tuple(item)


def _fetch_items(dataset: Any, check: Checker, rows: NDArray[np.int64]) -> Arrays:
    columns = zip(*(_fields(dataset[row]) for row in rows.tolist()), strict=True)
    return check(*([np.asanyarray(value) for value in column] for column in columns))


def _holds_rows(items: Any, check: Checker) -> bool:
    """A list may hold rows or batches. Its first item is a batch if it passes the checks as one."""
    if not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
        return False
    try:
        first = items[0]
    except NotImplementedError:  # how PyTorch's iterable data sets say so
        return False
    try:
        check(*_fields(first))
    except ValueError:
        return True
    return False


def source(X: Any, y: Given, weight: ArrayLike | None, batch_size: int | None, check: Checker) -> Source:
    if y is not None:
        if weight is not None and not np.any(weight):
            raise ValueError("Every sample weight is zero, so there is nothing to learn from.")
        warn_if_misaligned(X, y=y, sample_weight=weight)
        if not hasattr(X, "tocsr"):
            return InMemory(check(X, y, weight), batch_size)
        matrix = X.tocsr()
        columns = [np.asanyarray(part) for part in (y, weight) if part is not None]
        if any(part.shape[:1] != matrix.shape[:1] for part in columns):
            raise ValueError(f"X has {matrix.shape[0]:,} rows; y and sample_weight must have as many.")
        return Fetched(lambda at: check(matrix[at], *(part[at] for part in columns)), matrix.shape[0], batch_size)
    if weight is not None or hasattr(X, "shape") or isinstance(X, str | Mapping):
        raise TypeError("Give the targets as y. Only a data set, or a source of batches, brings its own.")
    if _holds_rows(X, check):
        return Fetched(functools.partial(_fetch_items, X, check), len(X), batch_size)
    return Batches(X, check)

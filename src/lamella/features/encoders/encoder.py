"""An encoder is the only owner of the layout of a network's inputs. It takes rows there in three steps.

1. `parsed_blocks` turns cells into numbers, in Python, and `looked_up` adds what learned tables say of them.
2. `scaled` centres and scales those in float64, because a timestamp would lose its detail in float32.
3. `inputs` does the rest. It is the start of the model's float32 program.

The last two are `ops` code. So they run on arrays for training, and are traced for prediction and for export.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from lamella import nn, schema
from lamella.datasets.pictures import Picture
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.encoders.layout import Layout
from lamella.features.supervised.lookup import CrossFit, Disclosure, Features
from lamella.features.supervised.outcomes import Outcomes
from lamella.hints import Floats, Mask
from lamella.nn.inputs import Inputs, flattened, inputs_in, row_count, row_size
from lamella.ops import Array
from lamella.table.frames import Input
from lamella.table.table import Table

_BLOCK_VALUES = 2**18  # A block of this size stays in the cache through the passes over it.


@dataclass(frozen=True)
class InputStage:
    """A recipe's choices for the layers before the first matrix product."""

    dropout: float = 0.0
    embedding_dim: int = 3
    bins: int = 32
    shift: float = 0.0  # the share of images that move


@dataclass(frozen=True)
class Players:
    """What an explanation shares a prediction among: a table's columns, or patches of an image."""

    columns: list[int]  # the positions of those that count
    of_columns: NDArray[np.intp]  # the player of each of those
    of_values: dict[str, NDArray[np.intp]]  # the player of each parsed or scaled value that follows from one cell


class Encoder(Layout, ABC):
    kind: ClassVar[str]
    STORED: ClassVar[dict[str, schema.Field]]
    takes_pictures: ClassVar[bool] = False
    row_shape: tuple[int, ...]  # Only one that has no `columns` has it. Its export takes an array of such rows.

    @abstractmethod
    def parsed_blocks(self, X: Input, rows: int, drift: Drift | None) -> Iterator[Arrays]:
        """Named arrays of up to `rows` rows each. With no `drift` to note oddities in, nothing warns."""

    def parse_plain_row(self, row: Mapping[object, object]) -> Arrays | None:
        """A shortcut for one row of cells by name. It gives None if anything about the row needs thought."""
        return None

    def parsed_dense(self, X: Array) -> dict[str, Array]:
        """For an export of one that has no `columns`, the first step in `ops`."""
        return dict.fromkeys(self.empty(), X)

    def from_pictures(self, pictures: Sequence[Picture], note: Callable[[str], None]) -> NDArray[np.float32]:
        """A stack of images like those of training. `note` is told what was changed."""
        raise ValueError("This model was trained on a table, so it cannot take pictures.")

    def adapted_to(self, sample: Table) -> Self:
        """For a file that is read in pieces, so that each piece is read as the whole would be."""
        return self

    def looked_up(self, parsed: Arrays) -> Arrays:
        return parsed

    @abstractmethod
    def empty(self) -> Arrays:
        """What `scaled` takes, with no rows, which shows the shapes."""

    def scaled(self, parsed: Mapping[str, Array]) -> dict[str, Array]:
        return dict(parsed)

    @property
    def constants(self) -> Arrays:
        """The fitted arrays that `inputs` reads. A program holds them as state, so like models share their code."""
        return {}

    @abstractmethod
    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Inputs: ...

    @abstractmethod
    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        """The layers that take these inputs, and how many values they pass to the first matrix product."""

    def unscale(self, weight: Floats, bias: Floats) -> None:
        """Fold the scaling into the first layer's weights, (inputs, outputs), and bias, in place."""
        raise AttributeError("coefs_ and intercepts_ need one plain network: fit with recipe='plain'.")

    def with_new_values(self, X: Input) -> Self:
        """For further training, the encoder with an input for each new value of a category that these rows bring."""
        return self

    def adapted(self, X: Input) -> Self:
        """For a model that partial_fit began, the encoder whose scales and categories follow these rows too."""
        return self

    @functools.cached_property
    def levels(self) -> NDArray[np.intp]:
        """For each column, how many one-hot inputs it has. They are the first matrix product's last inputs."""
        return np.array([column.level_count for column in self.columns], np.intp)

    # What is learned from the target

    @property
    def has_seen_targets(self) -> bool:
        """Only then are the methods of this part of any use."""
        return False

    def cross_fit(self, X: Input, outcomes: Outcomes) -> list[CrossFit]:
        """For each lookup, what gives these training rows their features."""
        return []

    def features_in(self, inputs: Inputs) -> Features:
        """The lookups' features among the network's inputs."""
        raise NotImplementedError

    def with_features(self, inputs: Inputs, features: Features) -> Inputs:
        """The network's inputs, with these in the place of the lookups' own features."""
        raise NotImplementedError

    def as_unseen(self, parsed: Arrays, cross_fitted: Features) -> Arrays:
        """Parsed training rows as if the lookups had not seen their targets, which would inflate a column's effect."""
        return parsed

    def disclosures(self, features: Features) -> Iterator[Disclosure]:
        """What tells of single training rows, and where it shows in these features of held-out rows."""
        return iter(())

    def with_targets(self, X: Input, outcomes: Outcomes, earlier_rows: int) -> Self:
        """After its lookups have learned from these rows too. With no earlier rows, from them alone."""
        return self

    def renumbered(self, parsed: Arrays, earlier: Self) -> Arrays:
        """Rows that were parsed before `with_targets`, as they would be now."""
        return parsed

    def statistics_of(self, positions: Collection[int]) -> Mask:
        """For each of the network's "numbers", whether it is a lookup's feature that rests on one of these columns."""
        return np.zeros(0, bool)

    def masks_for(self, numbers: Mask) -> Arrays:
        """From a mask of the network's "numbers" to masks of all the inputs that those give."""
        return {}

    # For explanations

    def players(self) -> Players | None:
        """It is None where there would be too many."""
        return None

    def typical_row(self) -> Arrays:
        """One parsed row, for a model that has stored no background."""
        return {name: np.zeros((1, *part.shape[1:]), part.dtype) for name, part in self.empty().items()}

    def scattered_rows(self, count: int, rng: np.random.Generator) -> Arrays:
        """For such a model, parsed rows whose values are drawn evenly from each column's range."""
        return {name: part.repeat(count, axis=0) for name, part in self.typical_row().items()}

    # The rest

    @property
    def column_kinds(self) -> dict[str, str]:
        return {column.name: column.kind for column in self.columns}

    def plain_features(self, inputs: Inputs) -> Floats:
        """The network's inputs as one matrix that a linear model can use. It has no columns where none could."""
        return np.zeros((row_count(inputs), 0))

    def example(self) -> Inputs:
        """The network's inputs for no rows."""
        return self._example

    @functools.cached_property
    def _example(self) -> Inputs:
        return self.inputs(self.scaled(self.empty()), self.constants)

    def block_rows(self, other_values: int = 0) -> int:
        """How many rows to take at once, if each also needs room for so many other values."""
        return max(16, _BLOCK_VALUES // (self.column_count + other_values))

    def transform(self, X: Input, drift: Drift | None = None) -> Inputs:
        """The network's inputs for all the rows."""
        example = self.example()
        result = {
            name: np.empty((X.shape[0], *part.shape[1:]), np.float32) for name, part in flattened(example).items()
        }
        rows = self.block_rows(row_size(example))
        for number, parsed in enumerate(self.parsed_blocks(X, rows, drift)):
            for name, part in flattened(self.inputs(self.scaled(self.looked_up(parsed)), self.constants)).items():
                result[name][number * rows : (number + 1) * rows] = part
        return inputs_in(result)

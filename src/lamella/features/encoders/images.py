"""Pixels pass to the network as they are."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lamella import nn, schema
from lamella.checks import numeric_rows, require_finite
from lamella.datasets.pictures import Picture
from lamella.engines import Arrays
from lamella.features.checks.drift import Drift
from lamella.features.encoders.centring import FIGURE, Figure
from lamella.features.encoders.encoder import Encoder, InputStage, Players
from lamella.features.encoders.new_pictures import like_training_images
from lamella.features.encoders.pixels import Pixels
from lamella.hints import Floats
from lamella.ops import Array
from lamella.table.cells import Cells, as_text
from lamella.table.frames import Input
from lamella.table.table import Table

_MOST_PIXELS = 1024  # A larger image is explained by patches.
_PATCHES = 256
_FEWEST_IMAGES = 30  # It takes this many to say what the background is.
_FIGURE_SAMPLE = 300


def _pixels(cells: Cells) -> np.ndarray:
    return cells if isinstance(cells, np.ndarray) else np.array(as_text(cells).cells(), object)


def _patches(shape: tuple[int, ...]) -> NDArray[np.intp]:
    """For each value in an image, the number of its patch. In a small image, each value is a patch of its own."""
    if math.prod(shape) <= _MOST_PIXELS:
        return np.arange(math.prod(shape)).reshape(shape)
    sides = [size for size in shape if size > 4] or shape  # An axis of channels is short.
    across = round(_PATCHES ** (1 / len(sides)))
    counts = [min(size, across) if size in sides else 1 for size in shape]
    places = [index * count // size for index, count, size in zip(np.indices(shape), counts, shape, strict=True)]
    return np.asarray(np.ravel_multi_index(places, counts))


@dataclass
class ImageEncoder(Pixels, Encoder):
    """The network's first layer multiplies the pixels by `factor`."""

    kind = "image"
    takes_pictures = True
    STORED: ClassVar = {
        "row_shape": schema.sequence(schema.WHOLE, tuple),
        "factor": schema.NUMBER,
        "span": schema.optional(schema.sequence(schema.NUMBER, tuple)),
        "background": schema.TEXT,
        "bits": schema.WHOLE,
        "figure": schema.optional(FIGURE),
    }

    def __post_init__(self) -> None:
        self.columns = []

    @classmethod
    def fit(cls, images: Input) -> "ImageEncoder":
        images = cls(images.shape[1:], 1.0).transform(images)
        low = float(images.min())
        high = float(images.max())
        peak = 255.0 if images.dtype == np.uint8 else max(high, -low)
        encoder = cls(images.shape[1:], 1 / (255 if 32 < peak < 255 else peak if peak > 1 else 1), (low, high))
        if len(images) >= _FEWEST_IMAGES and high > low:
            dark, light = (found.mean() for found in encoder._backgrounds(images))
            encoder.background = (
                "dark" if dark > 0.9 and light < 0.002 else "light" if light > 0.9 and dark < 0.002 else ""
            )
        if images.dtype.kind == "u" and high > 2 ** (8 * images.dtype.itemsize - 8) + 32:
            encoder.bits = 8 * images.dtype.itemsize
        sample = images[:: max(1, len(images) // _FIGURE_SAMPLE)].squeeze()
        if encoder.background and sample.ndim == 3:
            ink = (sample - np.float32(low)) / (high - low)
            encoder.figure = Figure.fit(ink if encoder.background == "dark" else 1 - ink)
        return encoder

    def transform(self, X: Input, drift: Drift | None = None) -> np.ndarray:
        """Bytes stay bytes, and nothing is copied."""
        images: Any = X
        if isinstance(X, Table):
            images = np.column_stack([_pixels(cells) for cells in X.columns]) if X.matrix is None else X.matrix
        pixels = numeric_rows("X", images)
        if pixels.shape[1:] not in (self.row_shape, (self.column_count,)):
            hint = " For one image, give X[None]." if pixels.shape == self.row_shape else ""
            raise ValueError(f"This model takes images of shape {self.row_shape}; got {pixels.shape[1:]}.{hint}")
        require_finite("X", pixels)
        pixels = pixels.reshape(len(pixels), *self.row_shape)
        if len(pixels) and drift is not None:
            self._require_same_range(pixels)
            self._require_same_background(pixels)
        return pixels

    def from_pictures(self, pictures: Sequence[Picture], note: Callable[[str], None]) -> NDArray[np.float32]:
        return like_training_images(pictures, self, note)

    def parsed_blocks(self, X: Input, rows: int, drift: Drift | None) -> Iterator[Arrays]:
        pixels = self.transform(X, drift)
        for start in range(0, len(pixels) or 1, rows):
            yield {"pixels": pixels[start : start + rows].astype(np.float32, copy=False)}

    def empty(self) -> Arrays:
        return {"pixels": np.empty((0, *self.row_shape), np.float32)}

    def inputs(self, scaled: Mapping[str, Array], constants: Mapping[str, Array]) -> Array:
        return scaled["pixels"]

    def first_layers(self, stage: InputStage) -> tuple[list[nn.Layer], int]:
        layers: list[nn.Layer] = [nn.Rescale(self.factor)]
        if stage.shift:
            layers.append(nn.RandomShift(stage.shift))
        layers.append(nn.Flatten())
        if stage.dropout:
            layers.append(nn.Dropout(stage.dropout))
        return layers, self.column_count

    def players(self) -> Players:
        patches = _patches(self.row_shape)
        return Players(list(range(self.column_count)), patches.ravel(), {"pixels": patches})

    def scattered_rows(self, count: int, rng: np.random.Generator) -> Arrays:
        return {"pixels": rng.random((count, *self.row_shape), np.float32) / self.factor}

    def unscale(self, weight: Floats, bias: Floats) -> None:
        weight *= self.factor

    @property
    def column_count(self) -> int:
        return math.prod(self.row_shape)

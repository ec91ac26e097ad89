"""Pictures for a model of images: brought to its size, its channels, its range of values and its background."""

import math
import warnings
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from lamella.datasets.pictures import ARRAY_BITS, Picture, each_of, in_grey, pixels_of, size_and_bits
from lamella.features.checks.drift import DriftWarning
from lamella.features.encoders.centring import ink_of
from lamella.features.encoders.pixels import Pixels
from lamella.hints import Reals
from lamella.resources import require_memory

_DETAIL = 12  # A figure is looked for in a picture up to this many times the model's size.
_LIKE_RANGES = 50  # The usual scales, up to 1, 255 and 65,535, differ by more than this factor.
_CHANNELS = (1, 3, 4)


def _layout(shape: tuple[int, ...]) -> tuple[int, int, int, bool]:
    """The height, the width, the channels, and whether the channels come first."""
    if len(shape) == 1 and math.isqrt(shape[0]) ** 2 == shape[0]:
        return math.isqrt(shape[0]), math.isqrt(shape[0]), 1, False
    if len(shape) == 2:
        return shape[0], shape[1], 1, False
    if len(shape) == 3 and shape[2] in _CHANNELS:
        return shape[0], shape[1], shape[2], False
    if len(shape) == 3 and shape[0] in _CHANNELS:
        return shape[1], shape[2], shape[0], True
    raise ValueError(f"The model takes arrays of shape {shape}, which is not that of a picture.")


class _Converter:
    def __init__(self, trained: Pixels) -> None:
        self._trained = trained
        self._height, self._width, self._channels, self._channels_first = _layout(trained.row_shape)
        self.resized = 0
        self.inverted = 0
        self.framed = 0
        self.blank = 0

    def __call__(self, picture: Picture) -> Reals:
        trained = self._trained
        height, width, bits = size_and_bits(picture)
        low, high = trained.span or (0.0, 1 / trained.factor)
        if bits == ARRAY_BITS and not trained.bits and self._channels == 1:
            values = pixels_of(picture, self._height, self._width, as_it_is=True)[:, :, 0]
            if (high - low) / _LIKE_RANGES < np.ptp(values) < (high - low) * _LIKE_RANGES:  # It has training's scale.
                self.resized += (height, width) != (self._height, self._width)
                return values.reshape(trained.row_shape)
        bits = min(bits, 16)
        ground = "black" if trained.background == "dark" and self._channels > 1 else "white"
        pixels = pixels_of(picture, self._height, self._width, ground)
        self.blank += bool(np.ptp(pixels, axis=(0, 1)).max() < 0.004)
        pixels = in_grey(pixels)[:, :, None] if self._channels == 1 else pixels
        pixels = np.round(pixels * (2**bits - 1)) if bits == trained.bits else low + pixels * (high - low)
        is_resized = (height, width) != (self._height, self._width)
        is_inverted = bool(trained.has_other_background(pixels[None])[0])
        self.resized += is_resized
        self.inverted += is_inverted
        if (is_resized or is_inverted) and (ink := self._framed(picture, height, width)) is not None:
            pixels = low + (high - low) * (ink if trained.background == "dark" else 1 - ink)[:, :, None]
        elif is_inverted:
            # Only the lightness turns over. Black becomes white, and yellow stays yellow.
            lightness = (pixels.max(axis=2, keepdims=True) + pixels.min(axis=2, keepdims=True)) / 2
            pixels = np.clip(pixels + low + high - 2 * lightness, low, high)
        if self._channels == 4:
            pixels = np.dstack([pixels, np.full_like(pixels[:, :, 0], high)])
        return (np.moveaxis(pixels, 2, 0) if self._channels_first else pixels).reshape(trained.row_shape)

    def _framed(self, picture: Picture, height: int, width: int) -> Reals | None:
        if self._trained.figure is None:
            return None
        factor = min(1, _DETAIL * max(self._height, self._width) / max(height, width))
        ink = ink_of(in_grey(pixels_of(picture, math.ceil(height * factor), math.ceil(width * factor))))
        self.framed += ink is not None
        return None if ink is None else self._trained.figure.framed(ink, self._height, self._width)

    def changes(self) -> list[str]:
        done = {
            f"brought to {self._width} by {self._height} pixels": self.resized,
            f"inverted to the {self._trained.background} background of training": self.inverted,
            "cropped and centred as in training": self.framed,
        }
        return [f"{count:,} {what}" for what, count in done.items() if count]


def like_training_images(
    pictures: Sequence[Picture], trained: Pixels, note: Callable[[str], None]
) -> NDArray[np.float32]:
    if trained.span is None:
        message = (
            "This model does not record the background of its training images. Train it again, or match that yourself."
        )
        warnings.warn(message, DriftWarning, stacklevel=2)
    require_memory("Reading the pictures", 4 * len(pictures) * math.prod(trained.row_shape))
    converter = _Converter(trained)
    stack = np.empty((len(pictures), *trained.row_shape), np.float32)
    for row, pixels in enumerate(each_of(pictures, converter)):
        stack[row] = pixels
    if converter.blank and trained.background:
        message = f"{converter.blank:,} of the {len(pictures):,} pictures are blank. The model can only guess there."
        warnings.warn(message, DriftWarning, stacklevel=2)
    if changes := converter.changes():
        note(f"Pictures: {'; '.join(changes)}.")
    return stack

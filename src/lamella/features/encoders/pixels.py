"""What the training images' pixels were like. New images must have the same range and the same background."""

import warnings
from dataclasses import dataclass

import numpy as np

from lamella.features.checks.drift import DriftWarning
from lamella.features.encoders.centring import Figure
from lamella.hints import Mask


@dataclass
class Pixels:
    row_shape: tuple[int, ...]
    factor: float
    span: tuple[float, float] | None = None  # The least and the greatest pixel in training.
    background: str = ""  # "dark" or "light", if nearly every training image has that in its corners.
    bits: int = 0  # It is 8 or 16 if the pixels were as a picture file of that depth holds them.
    figure: Figure | None = None

    def _require_same_range(self, pixels: np.ndarray) -> None:
        low, high = self.span or (0.0, 1 / self.factor)
        least = float(pixels.min())
        most = float(pixels.max())
        too_dim = high > 8 and 0 < most <= 1 and (self.span is not None or pixels.dtype.kind == "f")
        too_bright = most > 8 * max(high, -low) > 0
        shifted = self.span is not None and least < low and (pixels[:1000] < low - (high - low) / 2).mean() > 0.25
        if too_dim or too_bright or shifted:
            raise ValueError(
                f"The model was trained on pixels in the range {low:g} to {high:g}, and these run from {least:g} to "
                f"{most:g}. Scale them as in training."
            )

    def _backgrounds(self, pixels: np.ndarray) -> tuple[Mask, Mask]:
        """Which images have dark corners, and which have light ones."""
        assert self.span is not None
        corners = pixels[:, [0, -1]][:, :, [0, -1]] if pixels.ndim > 2 else pixels[:, [0, -1]]
        shade = (corners.reshape(len(pixels), -1).mean(axis=1) - self.span[0]) / (self.span[1] - self.span[0])
        return shade < 1 / 3, shade > 2 / 3

    def has_other_background(self, pixels: np.ndarray) -> Mask:
        return self._backgrounds(pixels)[self.background == "dark"] if self.background else np.zeros(len(pixels), bool)

    def _require_same_background(self, pixels: np.ndarray) -> None:
        inverted = self.has_other_background(pixels)
        other = "light" if self.background == "dark" else "dark"
        message = (
            f"The model was trained on images with a {self.background} background, and {inverted.sum():,} of these "
            f"{len(pixels):,} have a {other} one. Invert them: {sum(self.span or ()):g} - X."
        )
        if inverted.mean() > 0.5:
            raise ValueError(message)
        if inverted.mean() > 0.01:
            warnings.warn(message, DriftWarning, stacklevel=2)

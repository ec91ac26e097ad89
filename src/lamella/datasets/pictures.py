"""Picture files and Pillow images, as arrays of one size."""

import math
import os
import re
import struct
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from lamella.hints import Reals
from lamella.readers.signatures import PICTURE_START
from lamella.resources import require_memory

if TYPE_CHECKING:
    from PIL import Image

Item = TypeVar("Item")

Picture = Any  # a path, or a Pillow image
ARRAY_BITS = 32  # Such a picture is an array of floats or of plain integers, as instruments write it.
Pixels = NDArray[np.float32]  # (height, width, 3), from 0 for black to 1 for white

MOST_PIXELS = 80_000_000
SUFFIXES = frozenset(
    [
        ".png",
        ".jpg",
        ".jpeg",
        ".jfif",
        ".bmp",
        ".gif",
        ".tif",
        ".tiff",
        ".webp",
        ".avif",
        ".pbm",
        ".pgm",
        ".ppm",
        ".pnm",
        ".heic",
        ".heif",
    ]
)
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM")
_LARGEST_KEPT = 64 * 64  # pixels; a larger picture is shrunk to about _SHRUNK
_SHRUNK = 32 * 32
_EXIF_ORIENTATION = 0x0112
_MOST_NAMED = 10


class DamagedPictureError(ValueError):
    """A picture file cannot be decoded."""


def is_picture(item: object) -> bool:
    """Whether it is a Pillow image, or the path of a file with a picture's suffix or first bytes."""
    if not isinstance(item, str | Path):
        return hasattr(item, "getbands")
    if Path(item).suffix.lower() in SUFFIXES:
        return not Path(item).is_dir()
    if not os.path.isfile(item):
        return False
    with open(item, "rb") as file:
        return bool(re.match(PICTURE_START, file.read(16), re.DOTALL))


@contextmanager
def _opened(picture: Picture) -> Iterator["Image.Image"]:
    """Only the header has been read so far."""
    from PIL import Image

    if not isinstance(picture, str | Path):
        if not is_picture(picture):
            raise TypeError(f"X mixes pictures with a {type(picture).__name__}. Give only paths or Pillow images.")
        yield picture
        return
    too_large = ValueError(f"{picture} has more than the limit of {MOST_PIXELS:,} pixels. Shrink it first.")
    with open(picture, "rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Pillow warns of odd EXIF data, and of sizes that are refused here.
        try:
            image = Image.open(file, formats=_FORMATS)
            if image.width * image.height <= MOST_PIXELS:
                yield image
                return
        except Image.DecompressionBombError:
            pass
        except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, struct.error) as error:
            is_heic = Path(picture).suffix.lower() in (".heic", ".heif")
            problem = "is HEIC, which cannot be read. Save it as JPEG" if is_heic else "is damaged, or is no picture"
            raise DamagedPictureError(f"{picture} {problem}.") from error
    raise too_large


def size_and_bits(picture: Picture) -> tuple[int, int, int]:
    """Its height and width when upright, and its bits a pixel: 8, 16, or `ARRAY_BITS`."""
    with _opened(picture) as image:
        has_exif = image.format != "PNG" or "exif" in image.info  # To look further, Pillow would decode a PNG.
        is_turned = has_exif and image.format != "TIFF" and image.getexif().get(_EXIF_ORIENTATION, 1) > 4
        height, width = image.size if is_turned else image.size[::-1]
        return height, width, 16 if image.mode.startswith("I;") else ARRAY_BITS if image.mode in "IF" else 8


def _without_transparency(image: "Image.Image", ground: str) -> "Image.Image":
    """On this ground, "white" or "black"; or on the other one, where it would hide a drawing of its own shade."""
    from PIL import Image, ImageStat

    image = image.convert("RGBA")
    shown = ImageStat.Stat(image.convert("RGB"), image.getchannel("A"))
    shade = 255 if ground == "white" else 0
    if shown.count[0] and all(abs(mean - shade) < 55 for mean in shown.mean) and max(shown.stddev) < 25:
        shade = 255 - shade
    return Image.alpha_composite(Image.new("RGBA", image.size, (shade, shade, shade)), image)


def pixels_of(picture: Picture, height: int, width: int, ground: str = "white", as_it_is: bool = False) -> Pixels:
    """Upright, opaque, and stretched to this size. An array of numbers may keep its values `as_it_is`."""
    from PIL import Image, ImageOps

    with _opened(picture) as image:
        if image is not picture:  # A JPEG decodes faster at a fraction of its size.
            image.draft(None, (4 * max(height, width),) * 2)
        image = ImageOps.exif_transpose(image)
        white = 255.0
        if image.mode[0] in "IF":
            values = np.nan_to_num(np.asarray(image, np.float32))
            # An array has no fixed white. A few pixels may well pass the usual one.
            is_deep = image.mode.startswith("I;") or values.max() > 2 * 255
            white = 65535.0 if is_deep else 255.0 if values.max() > 2 else 1.0
            image = Image.fromarray(values)
        else:
            image = (_without_transparency(image, ground) if image.has_transparency_data else image).convert("RGB")
        values = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    return np.broadcast_to(np.atleast_3d(values if as_it_is else (values / white).clip(0, 1)), (height, width, 3))


def each_of(pictures: Sequence[Picture], read: Callable[[Picture], Item]) -> Iterator[Item]:
    """One error names several damaged pictures, which saves running into them one by one."""
    problems = []
    for picture in pictures:
        try:
            yield read(picture)
        except DamagedPictureError as error:
            problems.append(str(error))
    if problems:
        more = f" So are {len(problems) - _MOST_NAMED:,} more." if len(problems) > _MOST_NAMED else ""
        raise DamagedPictureError(" ".join(problems[:_MOST_NAMED]) + more)


def in_grey(pixels: Reals) -> Reals:
    """The brightness that an eye sees (ITU-R 601). It is exact for a pixel that is grey already."""
    red, green, blue = np.moveaxis(pixels.astype(np.float32), -1, 0)
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def training_stack(pictures: Sequence[Picture], note: Callable[[str], None]) -> Reals:
    """(pictures, height, width) if all are grey, and otherwise with 3 channels after. They take their median size."""
    found = np.array(list(each_of(pictures, size_and_bits)))
    height, width, bits = np.quantile(found, 0.5, axis=0, method="lower").tolist()
    if height * width > _LARGEST_KEPT:
        factor = math.sqrt(_SHRUNK / (height * width))
        height, width = (max(2, round(side * factor)) for side in (height, width))
    if resized := int((found[:, :2] != (height, width)).any(axis=1).sum()):
        note(f"{resized:,} of the {len(found):,} pictures are brought to {width} by {height} pixels, to suit an MLP.")
    require_memory("Reading the pictures", len(found) * height * width * bits / 2)
    if (found[:, 2] == ARRAY_BITS).all():  # Their scale is learned from them all, as an array's is.
        return np.stack(
            [each[:, :, 0] for each in each_of(pictures, lambda one: pixels_of(one, height, width, as_it_is=True))]
        )
    bits = min(bits, 16)
    stack = np.empty((len(found), height, width, 3), f"uint{bits}")
    white = 2**bits - 1
    has_colour = False
    for row, pixels in enumerate(each_of(pictures, lambda picture: pixels_of(picture, height, width))):
        stack[row] = np.round(pixels * white)
        has_colour = has_colour or np.ptp(pixels, axis=2).max() > 0.03  # JPEG leaves a little colour in grey.
    return stack if has_colour else np.stack([np.round(in_grey(each)).astype(stack.dtype) for each in stack])

"""The IDX format, in which MNIST and its relatives are published."""

import gzip
import math
import re
import zlib
from concurrent.futures import ThreadPoolExecutor
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from lamella.datasets.dataset import Dataset
from lamella.readers.limits import LARGEST_UNPACKED

FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_PATTERNS = ("train.images.idx3", "train.labels.idx1", "(t10k|test).images.idx3", "(t10k|test).labels.idx1")
_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_CHUNK = 2**22


def read_idx(path: Path) -> np.ndarray:
    """One IDX file, plain or gzipped, whatever its name says."""
    with path.open("rb") as file:
        zipped = file.peek(2)[:2] == b"\x1f\x8b"
        try:
            return _parse(gzip.GzipFile(fileobj=file) if zipped else file, path.name)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path.name} is cut short or damaged: {error}") from error


def _parse(stream: BufferedIOBase, name: str) -> np.ndarray:
    magic = stream.read(4)
    if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 8:
        raise ValueError(f"{name} is not an IDX file: it starts with {magic!r}.")
    sizes = stream.read(4 * magic[3])
    if len(sizes) < 4 * magic[3]:
        raise ValueError(f"{name} is cut short, within its header.")
    shape = tuple(np.frombuffer(sizes, ">u4").tolist())
    dtype = np.dtype(_TYPES[magic[2]])
    promised = math.prod(shape) * dtype.itemsize
    if not 0 < promised <= LARGEST_UNPACKED:
        raise ValueError(f"{name} claims the shape {shape}. An array must hold from 1 to {LARGEST_UNPACKED:,} bytes.")
    content = bytearray()  # grows with what is really there, not with what the header claims
    while len(content) < promised and (chunk := stream.read(min(_CHUNK, promised - len(content)))):
        content += chunk
    if len(content) < promised:
        raise ValueError(f"{name} is cut short: shape {shape} needs {promised:,} bytes, and it has {len(content):,}.")
    if stream.read(1):
        raise ValueError(f"{name} holds more than the shape {shape} in its header.")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)


def read_idx_folder(folder: Path) -> Dataset:
    """The four files of training and test images and labels."""
    files = sorted(path for path in folder.iterdir() if path.is_file() and not path.name.startswith("."))
    paths: list[Path] = []
    for usual, pattern in zip(FILES, _PATTERNS, strict=True):
        matches = [(re.fullmatch(rf"(.*){pattern}.ubyte(\.gz)?", path.name.lower()), path) for path in files]
        found = {match[1]: path for match, path in reversed(matches) if match}  # the plain copy, given both
        if not found:
            raise ValueError(f"{folder} has no {usual}, plain or gzipped. It needs all of {', '.join(FILES)}.")
        if len(found) > 1:
            raise ValueError(f"{folder} holds several data sets: {', '.join(p.name for p in found.values())}.")
        paths += found.values()
    with ThreadPoolExecutor(2) as pool:  # zlib lets go of the GIL
        return Dataset(*pool.map(read_idx, paths))

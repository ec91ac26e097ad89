"""Small image sets, written as their publishers write them."""

import gzip
import struct

import numpy as np

from lamella.datasets.idx import FILES


def idx_bytes(array):
    return (
        struct.pack(f">3xB{array.ndim}I", array.ndim, *array.shape).replace(b"\0\0\0", b"\0\0\x08", 1) + array.tobytes()
    )


def image_set():
    """Training images and labels, then test images and labels. The class is the bright row."""
    rng, arrays = np.random.default_rng(0), []
    for count in (120, 30):
        labels = rng.integers(3, size=count).astype(np.uint8)
        images = rng.integers(60, size=(count, 6, 5)).astype(np.uint8)
        images[np.arange(count), 2 * labels] += 190
        arrays += [images, labels]
    return arrays


def write_idx_folder(folder, arrays=None, zipped=False):
    folder.mkdir(exist_ok=True)
    for name, array in zip(FILES, arrays or image_set(), strict=True):
        content = idx_bytes(array)
        (folder / (name + ".gz" * zipped)).write_bytes(gzip.compress(content) if zipped else content)
    return folder

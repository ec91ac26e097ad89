"""Readers, and the data sets known by name."""

from pathlib import Path

from lamella.data import named
from lamella.data.dataset import Dataset
from lamella.data.idx import read_idx, read_idx_folder
from lamella.data.npz import read_npz

__all__ = ["Dataset", "load", "read_idx"]


def load(source: str | Path) -> Dataset:
    """A folder of IDX files, an .npz file, or a name. A file or folder that exists wins over a name."""
    path, name = Path(source).expanduser(), str(source).lower().replace("_", "-")
    if name in named.NAMES and not (path.is_dir() and any(path.glob("*ubyte*"))):
        return named.digits() if name == "digits" else named.download(name)
    if path.is_dir():
        return read_idx_folder(path)
    if not path.exists():
        raise FileNotFoundError(f"{source} is not a file or folder, nor one of {', '.join(named.NAMES)}.")
    return read_npz(path)

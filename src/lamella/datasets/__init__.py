"""Data sets that bring their own targets: those known by name, folders of IDX files, and .npz files."""

from pathlib import Path

from lamella.datasets import named
from lamella.datasets.dataset import Dataset
from lamella.datasets.idx import read_idx, read_idx_folder
from lamella.datasets.npz import read_npz
from lamella.datasets.picture_folders import holds_pictures

__all__ = ["Dataset", "holds_arrays", "load", "read_idx"]


def _name(source: str | Path) -> str | None:
    """A file, or a folder of IDX files or of pictures, wins over a name."""
    path = Path(source)
    name = str(source).lower().replace("_", "-")
    return (
        name
        if name in named.NAMES and not (path.is_file() or any(path.glob("*ubyte*")) or holds_pictures(path))
        else None
    )


def holds_arrays(source: str | Path) -> bool:
    """Whether it is for `load`, and not for `read_table`."""
    if _name(source) is None and not Path(source).exists():
        raise FileNotFoundError(f"{source} is not a file or folder, nor one of {', '.join(named.NAMES)}.")
    if Path(source).is_dir() and _name(source) is None:
        return not any(Path(source).rglob("*.parquet"))
    return _name(source) is not None or Path(source).suffix.lower() == ".npz" or holds_pictures(source)


def load(source: str | Path, need_targets: bool = True) -> Dataset:
    """A folder of IDX files, an .npz file, or a name."""
    if not holds_arrays(source):
        raise ValueError(f"{source} is not a folder of IDX files, or an .npz file.")
    if holds_pictures(source):
        raise ValueError(
            f"{source} holds picture files, and not IDX or .npz arrays. Training and predicting take its path as it is."
        )
    if name := _name(source):
        return named.digits() if name == "digits" else named.download(name)
    return read_idx_folder(Path(source)) if Path(source).is_dir() else read_npz(Path(source), need_targets)

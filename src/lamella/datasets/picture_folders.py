"""Folders of pictures: one for each class, perhaps within train/, val/ and test/."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lamella.datasets.pictures import Picture, is_picture

Note = Callable[[str], None]

_PARTS = {"train": r"train(ing)?", "validation": r"val(id(ation)?)?", "test": r"test(ing)?"}


@dataclass(frozen=True)
class Labelled:
    paths: list[Path]
    labels: list[str]


def _in_natural_order(name: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _entries(folder: Path) -> list[Path]:
    """Without what an operating system or a notebook has left there."""
    names = [name for name in os.listdir(folder) if not name.startswith((".", "__MACOSX"))]
    return [folder / name for name in sorted(names, key=_in_natural_order)]


def _files(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    if folder.resolve() not in above:  # A link may lead back up.
        for entry in _entries(folder):
            yield from _files(entry, (*above, folder.resolve())) if entry.is_dir() else [entry]


def _some(paths: list[Path]) -> str:
    return ", ".join(map(str, paths[:3])) + (f" and {len(paths) - 3:,} more" if len(paths) > 3 else "")


def holds_pictures(source: str | Path) -> bool:
    """A picture, or a folder of them. A stray picture among IDX or Parquet files does not count."""
    path = Path(source)
    if not path.is_dir():
        return is_picture(path)
    return not any(path.glob("*ubyte*")) and not any(path.rglob("*.parquet")) and any(map(is_picture, _files(path)))


def pictures_in(source: str | Path, note: Note) -> list[Path]:
    """All of them, at any depth."""
    if not Path(source).is_dir():
        return [Path(source)]
    found = {file: is_picture(file) for file in _files(Path(source))}
    if strays := [file for file, is_one in found.items() if not is_one]:
        note(f"These files are not pictures, and are left out: {_some(strays)}.")
    return [file for file, is_one in found.items() if is_one]


def as_pictures(X: Any, note: Note) -> list[Picture] | None:
    """From a Pillow image, a path of a picture or of a folder, or a sequence of pictures. Any other X gives None."""
    if isinstance(X, Iterator):
        raise TypeError("X cannot be a generator. Give a list, such as sorted(folder.glob('*.png')).")
    if isinstance(X, str | Path):
        return sorted(pictures_in(X, note), key=str) if holds_pictures(X) else None
    if hasattr(type(X), "getbands"):
        return [X]
    is_sequence = isinstance(X, list | tuple) or (getattr(X, "ndim", 0) == 1 and np.asarray(X).dtype.kind in "OU")
    return list(X) if is_sequence and len(X) and is_picture(next(iter(X))) else None


def _by_class(folder: Path, note: Note) -> Labelled:
    paths = pictures_in(folder, note)
    if loose := [path for path in paths if path.parent == folder]:
        note(f"These pictures are in no class's folder, and are left out: {_some(loose)}.")
    paths = [path for path in paths if path.parent != folder]
    return Labelled(paths, [path.relative_to(folder).parts[0] for path in paths])


def labelled_parts(source: str | Path, note: Note) -> dict[str, Labelled]:
    """Those of "train", "validation" and "test" that it has. A folder of classes is all "train"."""
    folder = Path(source)
    inner = [entry for entry in _entries(folder) if entry.is_dir()] if folder.is_dir() else []
    named = {
        part: entry
        for part, name in _PARTS.items()
        for entry in inner
        if re.fullmatch(rf"(?i)(\w+_)?{name}([ _-]?(set|data|images))?", entry.name)
    }
    # A class may be called "train". A part, unlike a class, holds folders.
    if any(entry.is_dir() for part in named.values() for entry in _entries(part)):
        if others := [entry for entry in inner if entry not in named.values()]:
            note(f"These folders are not train, val or test, and are left out: {_some(others)}.")
        parts = {part: _by_class(entry, note) for part, entry in named.items()}
    elif len(inner) == 1 and not any(map(is_picture, _entries(inner[0]))):  # Unpacking often adds a level.
        return labelled_parts(inner[0], note)
    else:
        parts = {"train": _by_class(folder, note)} if inner else {}
    parts = {part: found for part, found in parts.items() if found.paths}
    if not parts:
        raise ValueError(f"To tell their classes, put the pictures of {source} into a folder for each class.")
    return parts

"""Outputs that appear whole or not at all, and never in the place of something else."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from lamella.formats.kinds import FileKind, kind_of
from lamella.temporary_files import scratch_path


def _beside(path: Path) -> AbstractContextManager[Path]:
    return scratch_path(path.parent, f".{path.name[:50]}.", ".part")


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def _require_replaceable(path: Path, kind: FileKind) -> None:
    if path.is_file() and path.stat().st_size and (found := kind_of(path)) != kind:
        holds = f"holds {found.name}, not" if found else "exists, and is not"
        raise FileExistsError(f"{path} {holds} {kind.name}. Choose another name, or remove that file first.")


def require_writable(path: Path, kind: FileKind, others: Iterable[Path] = ()) -> None:
    """Fail now, and not after the work. `others` are the inputs, and the other outputs."""
    for other in others:
        if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise OSError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'read-only'}.")
    _require_replaceable(path, kind)
    if not _is_device(path):
        try:
            with _beside(path.resolve()) as trial:
                trial.touch(exist_ok=False)
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def writing(path: str | Path, kind: FileKind) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    if _is_device(Path(path)):  # such as a pipe, which must not be replaced
        with open(path, "wb") as device:
            yield device
        return
    _require_replaceable(Path(path), kind)
    final = Path(path).resolve()
    try:
        with _beside(final) as partial:
            with partial.open("xb") as file:
                if final.exists():
                    shutil.copymode(final, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(final)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error

"""Outputs that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def _beside(path: Path) -> Path:
    return path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")


def _is_device(path: Path) -> bool:
    return path.exists() and not path.is_file() and not path.is_dir()


def require_writable(path: Path, others: Iterable[Path] = ()) -> None:
    """Fail now, and not after the work. `others` are the inputs, and the other outputs."""
    for other in others:
        if path.resolve() == other.resolve() or (path.exists() and other.exists() and path.samefile(other)):
            raise ValueError(f"Writing {path} would overwrite {other}. Choose another name.")
    if path.is_dir() or (path.exists() and not os.access(path, os.W_OK)):
        raise OSError(f"Cannot write {path}: it is {'a folder' if path.is_dir() else 'read-only'}.")
    if not _is_device(path):
        try:
            (trial := _beside(path.resolve())).touch(exist_ok=False)
            trial.unlink()
        except OSError as error:
            raise OSError(f"Cannot write {path}: {error.strerror}.") from error


@contextmanager
def writing(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    if _is_device(Path(path)):  # such as a pipe, which must not be replaced
        with open(path, "wb") as device:
            yield device
        return
    final = Path(path).resolve()
    partial = _beside(final)
    try:
        with partial.open("xb") as file:
            if final.exists():
                shutil.copymode(final, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(final)
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)

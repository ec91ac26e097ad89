"""Compiled programs and their kernels on disk, so that they need not be compiled again.

An entry is written whole, under a name that follows from all that decides its content. So processes can share the
folder without locks. An entry that cannot be read or written costs a compile, and nothing else.
"""

import functools
import hashlib
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lamella.temporary_files import scratch_path

MOST_BYTES = 2**28
MOST_ENTRIES = 4096
_SUFFIX = ".lamella-code"
_DIGEST = hashlib.sha256().digest_size
_SLACK = 1 / 16  # Listing the folder is slow, so a process may store this share of a limit before it trims again.
_unlisted: dict[Path, float] = {}  # For each folder, that share so far.


def _folder() -> Path | None:
    """LAMELLA_CACHE names it, or turns it off."""
    import platformdirs

    given = os.environ.get("LAMELLA_CACHE")
    if given is not None and given.lower() in ("", "0", "off"):
        return None
    return Path(given).expanduser() if given else platformdirs.user_cache_path("lamella") / "compiled"


def _is_ours(path: Path, status: os.stat_result) -> bool:
    """An entry is machine code that will run, so nobody else may have been able to write it."""
    if sys.platform == "win32":  # Python sees no owner there, but Windows keeps a user's own folder private.
        return path.resolve().is_relative_to(Path.home().resolve())
    return status.st_uid == os.getuid() and not status.st_mode & 0o022


@functools.cache
def _compiler_digest() -> bytes:
    """Any change to the compiler's source makes all earlier entries foreign."""
    package = Path(__file__).parents[2]
    sources = [path for folder in ("engines", "ir", "ops") for path in sorted((package / folder).rglob("*.py"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources) or os.urandom(16)).digest()


def key_of(*description: object) -> str:
    return hashlib.sha256(_compiler_digest() + repr(description).encode()).hexdigest()


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


def load(key: str) -> bytes | None:
    with suppress(OSError, RuntimeError):  # There may be no home folder.
        folder = _folder()
        if folder is None or not (path := folder / (key + _SUFFIX)).is_file():
            return None
        with path.open("rb") as file:
            checksum = file.read(_DIGEST)
            status = os.fstat(file.fileno())
            content = file.read(min(status.st_size, MOST_BYTES))  # A read reserves all that it asks for.
            if not _is_ours(path, status) or checksum != _checksum(key, content):
                return None
        with suppress(OSError):  # The folder may be read-only.
            os.utime(path)  # The entries that were used longest ago are removed first.
        return content
    return None


def store(entries: Mapping[str, bytes]) -> None:
    with suppress(OSError, RuntimeError):
        if (folder := _folder()) is None:
            return
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with scratch_path(folder, ".", ".part") as partial:
            for key, content in entries.items():
                partial.touch(mode=0o600, exist_ok=False)
                partial.write_bytes(_checksum(key, content) + content)
                partial.replace(folder / (key + _SUFFIX))
        share = sum(max(len(content) / MOST_BYTES, 1 / MOST_ENTRIES) for content in entries.values())
        _unlisted[folder] = _unlisted.get(folder, _SLACK) + share
        if _unlisted[folder] >= _SLACK:
            _unlisted[folder] = 0
            _trim(folder)


def _trim(folder: Path) -> None:
    entries = []
    with os.scandir(folder) as listing:
        for entry in listing:
            if entry.name.endswith(_SUFFIX):
                with suppress(FileNotFoundError):  # Another process may be trimming too.
                    entries.append((entry.stat(), entry.path))
    total = 0
    for count, (status, path) in enumerate(sorted(entries, key=lambda entry: -entry[0].st_mtime), 1):
        total += status.st_size
        if total > MOST_BYTES or count > MOST_ENTRIES:
            Path(path).unlink(missing_ok=True)

"""Compiled programs on disk, so that a later process need not compile them again.

An entry is written whole, under a name that follows from all that decides its content. So processes can share the
folder without locks. An entry that cannot be read or written costs a compile, and nothing else.
"""

import functools
import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import safetensors.numpy

from lamella.engines.native.executable import Executable
from lamella.leftovers import scratch_path

MOST_BYTES = 2**28
_SUFFIX = ".lamella-code"
_DIGEST = hashlib.sha256().digest_size


def _folder() -> Path | None:
    """LAMELLA_CACHE names it, or turns it off."""
    import platformdirs

    given = os.environ.get("LAMELLA_CACHE")
    if given is not None and given.lower() in ("", "0", "off"):
        return None
    return Path(given).expanduser() if given else platformdirs.user_cache_path("lamella") / "compiled"


def _is_ours(status: os.stat_result) -> bool:
    """An entry is machine code that will run, so nobody else may have been able to write it."""
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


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


def load(key: str) -> Executable | None:
    with suppress(OSError, RuntimeError):  # There may be no home folder.
        folder = _folder()
        if folder is None or not (path := folder / (key + _SUFFIX)).is_file():
            return None
        with path.open("rb") as file:
            checksum = file.read(_DIGEST)
            content = file.read(
                min(os.fstat(file.fileno()).st_size, MOST_BYTES)
            )  # A read reserves all that it asks for.
            if not _is_ours(os.fstat(file.fileno())) or checksum != _checksum(key, content):
                return None
        with suppress(OSError):  # The folder may be read-only.
            os.utime(path)  # The entries that were used longest ago are removed first.
        arrays = safetensors.numpy.load(content)
        return Executable.restored(json.loads(arrays["facts"].tobytes()), arrays)
    return None


def store(key: str, executable: Executable) -> None:
    with suppress(OSError, RuntimeError):
        if (folder := _folder()) is None:
            return
        facts, arrays = executable.stored()
        content = safetensors.numpy.save(arrays | {"facts": np.frombuffer(json.dumps(facts).encode(), np.uint8)})
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with scratch_path(folder, ".", ".part") as partial:
            partial.touch(mode=0o600, exist_ok=False)
            partial.write_bytes(_checksum(key, content) + content)
            partial.replace(folder / (key + _SUFFIX))
        _trim(folder)


def _trim(folder: Path) -> None:
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder) if entry.name.endswith(_SUFFIX)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > MOST_BYTES:
            Path(path).unlink(missing_ok=True)

"""Scratch files that must not outlive their process: they may hold a copy of a user's data.

Each is removed when its work ends, or when the process is told to terminate. Its name says which process made it,
so that after `kill -9` a later one can remove it.
"""

import os
import re
import secrets
import shutil
import signal
import socket
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"  # A shared folder may hold another machine's files.
_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_IN_USE: dict[Path, int] = {}  # It gives the process of each, since a forked child inherits the table.


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _remove_abandoned(folder: Path, prefix: str, suffix: str) -> None:
    pattern = re.compile(rf"{re.escape(prefix)}{_HOST}-(\d{{1,9}})-\w+{re.escape(suffix)}")
    with suppress(OSError):  # A folder may be writable and yet not be listed.
        for match in filter(None, map(pattern.fullmatch, os.listdir(folder))):
            import psutil  # There is seldom a match, and a command starts sooner without it.

            if not psutil.pid_exists(int(match[1])):
                _remove(folder / match[0])


def _terminate(number: int, frame: object) -> None:
    for path, process in list(_IN_USE.items()):
        if process == os.getpid():
            _remove(path)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)


@contextmanager
def tidy_on_termination() -> Iterator[None]:
    """A program's own signal handlers are left alone."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _SIGNALS if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _terminate)
    try:
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is _terminate:
                signal.signal(number, signal.SIG_DFL)


@contextmanager
def scratch_path(folder: Path, prefix: str, suffix: str = "") -> Iterator[Path]:
    """A new name in `folder`, for the caller to make a file or a folder under."""
    _remove_abandoned(folder, prefix, suffix)
    path = folder / f"{prefix}{_HOST}-{os.getpid()}-{secrets.token_hex(4)}{suffix}"
    _IN_USE[path] = os.getpid()
    with tidy_on_termination():
        try:
            yield path
        finally:
            _remove(path)
            del _IN_USE[path]

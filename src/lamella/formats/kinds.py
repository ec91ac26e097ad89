"""The kinds of file that Lamella writes. An output replaces only a file of its own kind."""

import re
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class FileKind:
    name: str
    start: bytes  # a pattern for the first bytes of such a file
    suffixes: tuple[str, ...] = ()  # These name the kind of a file whose content is not recognised.


def _container(kinds: bytes) -> bytes:
    return rb'.{8}\{"__metadata__":(?=.*?"format":"lamella").*?"kind":"(' + kinds + rb')"'


MODEL = FileKind("a Lamella model", _container(b"model|network"), (".lamella",))
CHECKPOINT = FileKind("a checkpoint", _container(b"checkpoint"))
ONNX = FileKind("an ONNX model", rb"\x08.\x12\x07lamella", (".onnx",))
C_SOURCE = FileKind("C that Lamella wrote", rb"/\* Written by Lamella")
PAGE = FileKind("an HTML page", rb"\s*(?i:<!doctype html)", (".html", ".htm"))
PICTURE = FileKind("a picture", rb"\x89PNG", (".png",))
PREDICTIONS = FileKind(
    "a table of predictions",
    rb"([^\n]*,)?prediction(_1)?(,\"?probability_[^\n]*|(,(prediction|lower|upper|reason|effect)(_\d+)?)*)\r?\n",
)
_KINDS = (MODEL, CHECKPOINT, ONNX, C_SOURCE, PAGE, PICTURE, PREDICTIONS)
_LONGEST_HEADER = 10**8  # bytes, safetensors' own limit


def kind_of(path: Path) -> FileKind | None:
    with path.open("rb") as file:
        start = file.read(2**16)
        if start[8:].startswith(b'{"__metadata__"'):  # Its keys come in any order, and one holds all the content.
            start += file.read(min(int.from_bytes(start[:8], "little"), _LONGEST_HEADER))
    by_content = (kind for kind in _KINDS if re.match(kind.start, start, re.DOTALL))
    by_name = (kind for kind in _KINDS if path.suffix.lower() in kind.suffixes)
    return next(by_content, None) or next(by_name, None)

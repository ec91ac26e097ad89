"""Any text file, brought to one plain form: unpacked, in UTF-8, and with one kind of line end."""

import codecs
import gzip
import io
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lamella.readers.signatures import require_no_other_start

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_ALPHABETS = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "mac-roman")
_EAST_ASIAN = ("gb18030", "big5hkscs", "cp932", "cp949")
_FAINT = 0.02  # chardet is less sure than this when it sees only a stray accent or sign, as in Western text.
_GZIP = b"\x1f\x8b"
_CHUNK = 2**23  # bytes; the encoding is told from the first
LARGEST_TEXT = 2**38  # bytes, and at most a third of the free disk
_SAMPLE = 2**17  # characters, unless they make too few lines
_FEWEST_LINES = 40


@dataclass(frozen=True)
class PlainText:
    name: str  # of the user's file
    path: Path  # of the plain copy, or of the file itself if that is plain
    encoding: str
    sample: str  # its start


def _chunks(path: Path, room: float) -> Iterator[bytes]:
    """The file's bytes, unpacked if it is gzipped."""
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
        size = 0
        try:
            while chunk := stream.read(_CHUNK):
                if (size := size + len(chunk)) > min(room, LARGEST_TEXT):
                    raise ValueError(
                        f"{path.name} unpacks to more than {min(room, LARGEST_TEXT):,.0f} bytes, the limit here."
                    )
                if len(chunk) == _CHUNK and b"\n" not in chunk and b"\r" not in chunk:
                    raise ValueError(f"{path.name} has a line of over {_CHUNK:,} bytes, so it is not a table.")
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{path.name} is cut short or damaged: {error}") from error


def _encoding(name: str, head: bytes) -> str:
    """In a table, ASCII digits drown out the few words that tell the encoding. So chardet gets only those."""
    with suppress(UnicodeDecodeError):
        if b"\0" not in head and (
            head.isascii() or codecs.getincrementaldecoder("utf-8")().decode(head, final=len(head) < _CHUNK)
        ):
            return "utf-8"
    import chardet

    lines = head.splitlines()[: None if len(head) < _CHUNK else -1]  # The last may end in mid-character.
    cells = (cell for line in lines if not line.isascii() for cell in re.split(rb"[\t,;]", line) if not cell.isascii())
    words = head if b"\0" in head else b" ".join(dict.fromkeys(cells))
    encodings = [*_UNICODE, *_ALPHABETS, *_EAST_ASIAN]
    guess = chardet.detect(words, include_encodings=encodings, no_match_encoding="cp1252", compat_names=False)
    if guess["encoding"] and (guess["confidence"] > _FAINT or guess["encoding"] == "mac-roman"):
        return guess["encoding"]
    if sum(map(len, re.findall(rb"[\x80-\xff]{3,}", words))) > len(words) / 2:  # Western words are mostly ASCII.
        raise ValueError(f"The encoding of {name} cannot be told from its words. Give it with read_table(encoding=).")
    return "cp1252"


def _transcode(path: Path, encoding: str | None, scratch: Path) -> tuple[Path, str]:
    """Where the text lies in UTF-8, and the encoding that it had. Most files need no copy."""
    chunks = _chunks(path, shutil.disk_usage(scratch.parent).free / 3)
    head = next(chunks, b"")
    require_no_other_start(path.name, head)  # It may have come out of gzip, or through a pipe.
    encoding = encoding or _encoding(path.name, head)
    if (
        encoding == "utf-8"
        and path.is_file()
        and b"\n" in head
        and not re.match(rb"\xef\xbb\xbf|sep=|[^\n]*\r[^\n]", head)
    ):
        with path.open("rb") as raw:
            if raw.read(2) != _GZIP:
                return path, encoding
    try:
        # Windows reads five bytes that Python's table for it leaves undefined.
        errors = "backslashreplace" if encoding == "cp1252" else "strict"
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(errors), translate=True)
        with scratch.open("w", encoding="utf-8", newline="") as file:
            file.write(re.sub(r"\A\ufeff?(sep=.\n)?", "", decoder.decode(head)).removesuffix("\x1a"))  # Excel's, DOS's
            file.writelines(map(decoder.decode, chunks))
            file.write(decoder.decode(b"", final=True))
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"Cannot read {path.name} as {encoding} ({error}). Give its encoding with read_table(encoding=)."
        ) from error
    return scratch, encoding


def as_plain_text(path: Path, encoding: str | None, scratch: Path) -> PlainText:
    plain, encoding = _transcode(path, encoding, scratch)
    with plain.open(encoding="utf-8", errors="replace") as file:
        sample = file.read(_SAMPLE)
        sample += "".join(file.readline(_CHUNK // 4) for _ in range(max(_FEWEST_LINES - sample.count("\n"), 1)))
    if "\0" in sample:
        raise ValueError(
            f"{path.name} seems to be binary data, and no table. If it is text, try read_table(encoding=)."
        )
    if not sample.strip('\t;|, "\n'):
        raise ValueError(f"{path.name} is empty.")
    return PlainText(path.name, plain, encoding, sample)

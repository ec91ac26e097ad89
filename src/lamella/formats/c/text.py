"""Names, numbers, strings and comments as C spells them. Whatever a user's text holds, it stays text."""

import math
import re
import textwrap
from collections.abc import Iterable, Sequence

import numpy as np

C_TYPES = {"float32": "float", "float64": "double", "uint32": "uint32_t", "int32": "int32_t", "int64": "int64_t"}
_LONGEST_STRING = 4095  # bytes; C99 promises no longer literal


def identifier(text: str) -> str:
    name = re.sub(r"[^A-Za-z0-9]+", "_", text).strip("_")
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")


def number(value: float | np.floating, c_type: str) -> str:
    """The shortest literal that gives these very bits."""
    if c_type not in ("float", "double"):
        return f"{value}u" if c_type == "uint32_t" else str(value)
    with np.errstate(over="ignore"):
        value = np.float32(value) if c_type == "float" else float(value)
    if math.isfinite(value):
        return f"{value!s}f" if c_type == "float" else repr(value)
    return "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"


def string(text: str) -> str:
    """Its UTF-8 bytes. A question mark is escaped too, since two of them could start a trigraph."""
    content = text.encode(errors="replace")
    if len(content) > _LONGEST_STRING:
        return f"(const char *)(const unsigned char[]){{{', '.join(map(str, content))}, 0}}"
    return '"' + "".join(chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in content) + '"'


def in_comment(text: str) -> str:
    """With nothing that could end a comment, join two lines, or hide from a reader."""
    return "".join(c if c.isalnum() or c in " _-+.,:;()[]%#&=<>'" else f"<U+{ord(c):04X}>" for c in text[:200])


def table(c_type: str, name: str, items: Sequence[str]) -> str:
    lines = [""]
    for item in items:
        if lines[-1] and len(lines[-1]) + len(item) > 112:
            lines.append("")
        lines[-1] += f" {item},"
    return f"static const {c_type} {name}[{len(items)}] = {{\n" + "".join(f"   {line}\n" for line in lines) + "};"


def array(name: str, values: np.ndarray) -> str:
    c_type = C_TYPES[values.dtype.name]
    return table(c_type, name, [number(value, c_type) for value in values.ravel().tolist()])


def indented(lines: Iterable[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def function(comment: str, signature: str, body: Iterable[str]) -> str:
    return "\n".join([f"/* {comment} */", signature, "{", *indented(body), "}"])

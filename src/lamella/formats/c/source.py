"""A C file and its header, put together from constants, functions, and the helpers that those call."""

import re
from collections.abc import Hashable, Iterable, Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np

from lamella.formats.atomic import require_writable, writing
from lamella.formats.c import text as c_text
from lamella.formats.kinds import C_SOURCE

_MARK = "/* Written by Lamella. To change it, export the model again. */"
_HEADERS = ("math.h", "stddef.h", "stdint.h", "string.h")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_DEFINED = re.compile(r"^(?:static [^(\n]*?(\w+)\(|(?:typedef .*|\}) (\w+);$)", re.MULTILINE)


def _helpers() -> dict[str, str]:
    """The functions and types in `helpers`, by name. Two blank lines part them, and each follows those it uses."""
    folder = files("lamella.formats.c") / "helpers"
    texts = [(folder / name).read_text("utf-8") for name in ("numbers.c", "categories.c", "tokens.c")]
    blocks = [block.strip() for text in texts for block in text.split("\n\n\n")]
    return {found[1] or found[2]: block for block in blocks if (found := _DEFINED.search(block))}


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", _COMMENT.sub("", code)))


class Source:
    def __init__(self, path: str | Path) -> None:
        self._path = Path(path)
        self._header_path = self._path.with_suffix(".h")
        if not re.fullmatch(r"[\w .,+()-]+", self._path.stem):
            raise ValueError(f"C could not include a header called {self._header_path.name!r}. Choose a plainer name.")
        for each in (self._path, self._header_path):
            require_writable(each, C_SOURCE)
        self.name = c_text.identifier(self._path.stem)
        self.stack_bytes = 0
        self._constants: dict[str, str] = {}
        self._names: dict[Hashable, str] = {}
        self._functions: list[str] = []
        self.macros: dict[str, str] = {}

    def _unused_name(self, wanted: str) -> str:
        name = f"the_{c_text.identifier(wanted)}"
        return name if name not in self._constants else self._unused_name(f"{wanted}_{len(self._constants)}")

    def constant(self, wanted: str, values: np.ndarray) -> str:
        """The name of a constant array with these values. Equal arrays are written once."""
        key = values.dtype, values.tobytes()
        if key not in self._names:
            name = self._names[key] = self._unused_name(wanted)
            self._constants[name] = f"/* {' by '.join(map(str, values.shape)) or 1} */\n{c_text.array(name, values)}"
        return self._names[key]

    def records(self, wanted: str, c_type: str, rows: Iterable[Sequence[str]]) -> str:
        """The name of a constant array of structures. A last one of zeros marks its end."""
        name = self._unused_name(wanted)
        self._constants[name] = c_text.table(c_type, name, [*(f"{{{', '.join(row)}}}" for row in rows), "{0, 0}"])
        return name

    def function(self, comment: str, signature: str, body: Iterable[str]) -> None:
        self._functions.append(c_text.function(comment, signature, body))

    def save(self, parameters: str, body: Iterable[str], about: Iterable[str], sizes: dict[str, int]) -> None:
        """`about` is the header's comment on NAME_predict, which takes these parameters and has this body."""
        signature = f"void {self.name}_predict({parameters})"
        self.function("The header describes it.", signature, body)
        wanted = _words("\n".join(self._functions))
        used = [text for name, text in self._constants.items() if name in wanted]
        wanted |= {text.split()[2] for text in used if text.startswith("static")}  # the types of records
        helpers: list[str] = []
        for name, block in reversed(_helpers().items()):
            if name in wanted:
                helpers.insert(0, block)
                wanted |= _words(block)
        includes = [f'#include "{self._header_path.name}"', "", *(f"#include <{name}>" for name in _HEADERS)]
        macros = "\n".join(f"#define {name} {value}" for name, value in self.macros.items())
        code = "\n\n".join(filter(None, [_MARK, "\n".join(includes), macros, *helpers, *used, *self._functions]))
        with writing(self._path, C_SOURCE) as file, writing(self._header_path, C_SOURCE) as header:
            file.write(f"{code}\n".encode())
            header.write(self._header(signature, about, sizes).encode())

    def _header(self, signature: str, about: Iterable[str], sizes: dict[str, int]) -> str:
        prefix = self.name.upper()
        needs = f"It needs about {self.stack_bytes:,} bytes of stack, and any number of threads may call it."
        lines = [
            _MARK,
            f"#ifndef LAMELLA_{prefix}_H\n#define LAMELLA_{prefix}_H",
            "\n".join(f"#define {prefix}_{name} {size}" for name, size in sizes.items()),
            '#ifdef __cplusplus\nextern "C" {\n#endif',
            "\n".join(["/*", *(f" * {line}".rstrip() for line in (*about, "", needs)), " */", f"{signature};"]),
            "#ifdef __cplusplus\n}\n#endif",
            "#endif\n",
        ]
        return "\n\n".join(lines)

"""Lamella's files: a tree of plain data as JSON, with its arrays beside it, in safetensors."""

import datetime
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lamella.formats.atomic import writing
from lamella.formats.kinds import CHECKPOINT, MODEL
from lamella.nn import init
from lamella.schema import Tree

FORMAT_VERSION = 7
CLASS = "(class)"  # Version 1 tagged a dictionary with the name of a class. That name is read into this key.
_INITIALIZERS = {
    kind.__name__: kind for kind in (init.Normal, init.Uniform, init.Constant, init.LeCun, init.Xavier, init.He)
}
_ARRAYS = {"objects": "O", "strings": "U", "dates": "M", "bytes": "S"}
_BUILDERS: dict[str, Callable[[Tree], Tree]] = {
    "dict": dict,
    "tuple": tuple,
    "float": float,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    **{tag: functools.partial(np.array, dtype=kind) for tag, kind in _ARRAYS.items()},
}
_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError, AssertionError)


class Content(NamedTuple):
    kind: str  # "model", "network" or "checkpoint"
    version: int
    tree: Tree


class DamagedFileError(ValueError):
    """A file is cut short or changed, or is none of Lamella's."""


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.name} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _to_json(value: Tree, arrays: dict[str, np.ndarray]) -> Tree:
    """Each JSON object has one key, which says what it holds. So no text of a user's can pose as a tag."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, np.ndarray):
        if value.dtype.kind in "MS":
            return {"dates" if value.dtype.kind == "M" else "bytes": value.astype(str).tolist()}
        if value.dtype.kind not in "biuf":
            return {"objects" if value.dtype.kind == "O" else "strings": _to_json(value.tolist(), arrays)}
        arrays[name := str(len(arrays))] = np.array(value, value.dtype.newbyteorder("<"), order="C")
        return {"array": name}
    if type(value) in _INITIALIZERS.values():
        return {type(value).__name__: {name: _to_json(setting, arrays) for name, setting in vars(value).items()}}
    if isinstance(value, dict):
        return {"dict": [[_to_json(key, arrays), _to_json(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple | range):
        items = [_to_json(item, arrays) for item in value]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, datetime.date):
        return {"datetime" if isinstance(value, datetime.datetime) else "date": value.isoformat()}
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": repr(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"A model file holds numbers and text, so it cannot hold {value!r}.")


def _from_json(value: Tree, arrays: dict[str, np.ndarray], version: int) -> Tree:
    if isinstance(value, list):
        return [_from_json(item, arrays, version) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "array":
        return arrays.pop(content)  # each is used once, so a small file cannot describe a large model
    if tag in _INITIALIZERS or (version == 1 and tag not in _BUILDERS):
        fields = {name: _from_json(item, arrays, version) for name, item in content.items()}
        return _INITIALIZERS[tag](**fields) if tag in _INITIALIZERS else fields | {CLASS: tag}
    return _BUILDERS[tag](_from_json(content, arrays, version))


def write(path: str | Path, kind: str, tree: Tree) -> None:
    import safetensors.numpy

    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_to_json(tree, arrays), separators=(",", ":"))
    metadata = {"format": "lamella", "version": str(FORMAT_VERSION), "kind": kind, "content": text}
    content = safetensors.numpy.save(arrays, metadata | {"sha256": _checksum(kind + text, arrays)})
    with writing(path, CHECKPOINT if kind == "checkpoint" else MODEL) as file:
        file.write(content)


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is the file's fault."""
    try:
        yield
    except _DAMAGE as error:
        raise DamagedFileError(f"{path} is damaged, or is not a Lamella file: {error}") from error


def read(path: str | Path) -> Content:
    import safetensors

    with open(path, "rb"):  # for the system's own message
        pass
    try:
        with safetensors.safe_open(path, "np") as file, blaming(path):
            metadata = file.metadata() or {}
            version = int(metadata["version"]) if metadata.get("format") == "lamella" else 0
            arrays = {name: file.get_tensor(name) for name in file.keys() if 1 <= version <= FORMAT_VERSION}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise DamagedFileError(f"{path} is not a Lamella file, or is cut short or damaged.") from error
    if version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, from a newer Lamella. Upgrade Lamella to open it.")
    with blaming(path):
        if version < 1 or metadata["sha256"] != _checksum(metadata["kind"] + metadata["content"], arrays):
            raise ValueError("its checksum is missing or wrong")
        return Content(metadata["kind"], version, _from_json(json.loads(metadata["content"]), arrays, version))

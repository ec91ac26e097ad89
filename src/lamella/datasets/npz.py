"""Arrays saved by `numpy.savez`."""

import re
import tokenize
import zipfile
import zlib
from pathlib import Path

import numpy as np

from lamella.datasets.dataset import Dataset
from lamella.readers.limits import LARGEST_UNPACKED

_INPUTS = "x|images?|data|features|inputs?|arr0"
_TARGETS = "y|labels?|targets?|arr1"
_ROLES = {
    "X": f"(train)?({_INPUTS})(train)?",
    "y": f"(train)?({_TARGETS})(train)?",
    "X_test": f"test({_INPUTS})|({_INPUTS})test",
    "y_test": f"test({_TARGETS})|({_TARGETS})test",
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, tokenize.TokenError)


def read_npz(path: Path, need_targets: bool = True) -> Dataset:
    """Arrays named X and y, or x_train, y_train, x_test and y_test, or the like. Nothing is unpickled."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file) as archive:
                names = _roles(archive.files, need_targets)
                if any(entry.file_size > LARGEST_UNPACKED for entry in zipfile.ZipFile(file).infolist()):
                    raise ValueError(f"an array unpacks to more than {LARGEST_UNPACKED:,} bytes")
                arrays = {role: np.asarray(archive[name]) for role, name in names.items()}
        except (ValueError, OSError, *_DAMAGE) as error:
            raise ValueError(f"Cannot read {path.name} as an .npz file: {error}") from error
    return Dataset(**arrays)


def _roles(names: list[str], need_targets: bool) -> dict[str, str]:
    found: dict[str, str] = {}
    for role, pattern in _ROLES.items():
        matches = [name for name in names if re.fullmatch(pattern, re.sub("[-_ ]", "", name.lower()))]
        if len(matches) > 1:
            raise ValueError(f"both {matches[0]} and {matches[1]} could be {role}")
        if matches:
            found[role] = matches[0]
    if set(found) not in ({"X", "y"}, set(_ROLES)) and (need_targets or "X" not in found):
        raise ValueError(f"it needs arrays X and y, perhaps with X_test and y_test, and has {', '.join(names)}")
    return found

"""The folder beside --out in which a run keeps its checkpoints until it is done."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from lamella.cli.printing import note
from lamella.data.table import Table, Text
from lamella.estimators.from_file import Training
from lamella.estimators.options import Options


def _run_name(options: Options, rows: Training) -> str:
    """A digest of the data, then one of the options that affect the weights."""
    X, digest = rows.examples.X, hashlib.sha256()
    parts = [X] if not isinstance(X, Table) else list(X.columns) if X.matrix is None else [X.matrix]
    for part in (*parts, rows.examples.y, np.asarray(rows.examples.groups)):
        if isinstance(part, Text):
            digest.update(repr(part.values).encode())
            part = part.codes
        digest.update(
            repr(part.tolist()).encode() if part.dtype.kind == "O" else np.ascontiguousarray(part).view("B").data
        )
    settings = options._values() | {"n_jobs": None, "verbose": None, "task": rows.classifies}
    return f"{digest.hexdigest()[:12]}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:12]}"


def _remove(run: Path) -> None:
    for file in (*run.glob("member-*"), *run.glob(".member-*.part")):
        file.unlink()
    with contextlib.suppress(OSError):  # it is not there, or holds something of the user's
        run.rmdir()


@contextlib.contextmanager
def checkpoint_folder(out: Path | None, resume: bool, options: Options, rows: Training) -> Iterator[Path | None]:
    if out is None and resume:
        raise ValueError("--resume needs the --out of the run to go on with: its checkpoints lie beside it.")
    if out is None or (out.exists() and not out.is_file()):
        yield None
        return
    root = out.with_name(out.name + ".checkpoint")
    run = root / _run_name(options, rows)
    others = sorted(other.name for other in root.glob("*-*") if other != run)
    if resume and others and not run.exists():
        what = "options" if any(name[:12] == run.name[:12] for name in others) else "data"
        raise ValueError(
            f"The checkpoint in {root} is of a run with other {what}. To start afresh, leave out --resume."
        )
    if resume:
        note("Resuming from the checkpoint." if any(run.glob("member-*")) else "No checkpoint yet; starting afresh.")
    else:
        _remove(run)
    run.mkdir(parents=True, exist_ok=True)
    try:
        yield run
        _remove(run)
    except KeyboardInterrupt:
        note("Stopped. Run the same command with --resume to go on.")
        raise
    except (ValueError, FloatingPointError):  # the same command would fail again
        _remove(run)
        raise
    finally:
        with contextlib.suppress(OSError):
            root.rmdir()

"""The folder beside --out in which a run keeps its checkpoints until it is done."""

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np

from lamella.cli.printing import note
from lamella.ensemble.inputs.from_file import TrainingRows
from lamella.recipes.options import Options, option_values
from lamella.table.table import Table


def _run_name(options: Options, rows: TrainingRows) -> str:
    """A digest of the data, then one of the options that affect the weights."""
    X = rows.examples.X
    digest = hashlib.sha256()
    parts = (
        [X] if not isinstance(X, Table) else list(map(X.column, range(X.shape[1]))) if X.matrix is None else [X.matrix]
    )
    if isinstance(X, Table) and X.is_sparse:
        parts = [X.matrix.data, X.matrix.indices, X.matrix.indptr]
    for part in (*parts, rows.examples.y, np.asarray(rows.examples.groups)):
        for piece in [getattr(part, field.name) for field in fields(part)] if is_dataclass(part) else [part]:
            is_plain = isinstance(piece, np.ndarray) and piece.dtype.kind != "O"
            digest.update(piece.tobytes() if is_plain else repr(np.asarray(piece, object).tolist()).encode())
    settings = option_values(options) | {"n_jobs": None, "verbose": None, "task": rows.classifies}
    if options.time_feature is None:  # Checkpoints from before that option keep their names.
        del settings["time_feature"]
    return f"{digest.hexdigest()[:12]}-{hashlib.sha256(repr(settings).encode()).hexdigest()[:12]}"


def _remove(run: Path) -> None:
    for file in (*run.glob("member-*"), *run.glob(".member-*.part")):
        file.unlink()
    with contextlib.suppress(OSError):  # it is not there, or holds something of the user's
        run.rmdir()


def _progress(run: Path) -> tuple[int, float]:
    saved = list(run.glob("member-*"))
    return len(saved), max((file.stat().st_mtime for file in saved), default=0.0)


def _require_same_job(root: Path, name: str) -> None:
    others = [run.name for run in root.glob("*-*") if any(run.glob("member-*"))]
    if others and not any(other.startswith(name) for other in others):
        what = "options" if any(other[:12] == name[:12] for other in others) else "data"
        raise ValueError(
            f"The checkpoint in {root} is of a run with other {what}, or of another version of Lamella. "
            "It is left as it is. To start afresh, leave out --resume."
        )


@contextlib.contextmanager
def checkpoint_folder(out: Path | None, resume: bool, options: Options, rows: TrainingRows) -> Iterator[Path | None]:
    """Each attempt at a job has a folder of its own. Only --resume touches an earlier attempt's."""
    if out is None and resume:
        raise ValueError("--resume needs the --out of the run to go on with: its checkpoints lie beside it.")
    if out is None or (out.exists() and not out.is_file()):
        yield None
        return
    root = out.with_name(out.name + ".checkpoint")
    name = _run_name(options, rows)
    earlier = [run for run in root.glob(f"{name}*") if any(run.glob("member-*"))]
    unused = (root / f"{name}-{number}" for number in itertools.count(1))
    run = next(folder for folder in unused if folder not in earlier)
    if resume:
        _require_same_job(root, name)
        note("Resuming from the checkpoint." if earlier else "No checkpoint yet; starting afresh.")
        run = max(earlier, key=_progress, default=run)
    elif earlier:
        note(f"Starting afresh. An unfinished run of this job stays in {root}; --resume would go on with it.")
    run.mkdir(parents=True, exist_ok=True)
    try:
        yield run
        for finished in {run, *earlier} if resume else {run}:
            _remove(finished)
    except KeyboardInterrupt:
        note("Stopped. Run the same command with --resume to go on.")
        raise
    except FloatingPointError:  # The same command would diverge again.
        if run not in earlier:
            _remove(run)
        raise
    finally:
        for folder in (run, root):
            with contextlib.suppress(OSError):  # It is not empty.
                folder.rmdir()

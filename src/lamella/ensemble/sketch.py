"""Knowing the training rows again, so that a score on them is never passed off as a test."""

import warnings
import zlib

import mmh3
import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.inputs.fingerprints import mixed, of_cells
from lamella.ensemble.rows import Rows
from lamella.features.columns.measured import Measured
from lamella.features.encoders.encoder import Encoder
from lamella.model.findings import Origin
from lamella.model.provenance import Provenance, Sketch
from lamella.table.cells import as_text
from lamella.table.frames import Input
from lamella.table.table import Table

_KEPT = 256  # checksums
_MOST_COLUMNS = 16
_LONGEST_TEXT = 200  # characters
_FEWEST_SEEN = 5  # With fewer checksums to go by, finding none of them proves little.
_SOME = 0.1  # With this share more of them than chance would give, some of the rows are training rows,
_ALL = 0.9  # and with this share, as good as all.


def checksums_of(encoder: Encoder, X: Input) -> NDArray[np.uint32]:
    """One for each row's inputs. They do not depend on the other rows."""
    if not (encoder.columns and isinstance(X, Table)):
        is_dense = isinstance(X, Table) and X.matrix is not None and not X.is_sparse
        return of_cells(X.matrix if isinstance(X, Table) and is_dense else X).astype(np.uint32)
    table = encoder.in_own_order(X)
    assert isinstance(table, Table)
    total = np.zeros(X.shape[0], np.uint64)
    for position in [at for at, column in enumerate(encoder.columns) if column.kind != "ignored"][:_MOST_COLUMNS]:
        column = encoder.columns[position]
        cells = table.column(position)
        if isinstance(column, Measured):
            values = np.nan_to_num(column.parse(cells, table.style, quiet=True), nan=np.pi) + 0.0
            total = mixed(total, (values.view(np.uint64) + 2**19) >> 20)  # A file may have lost the last digits.
        else:
            text = as_text(cells)
            starts = (value[:_LONGEST_TEXT].casefold().encode(errors="replace") for value in text.values)
            total = mixed(total, text.spread([mmh3.hash(start, signed=False) for start in starts], 0))
    return total.astype(np.uint32)


def sketch_of(encoder: Encoder, rows: Rows, earlier: Sketch | None = None) -> Sketch:
    checksums = checksums_of(encoder, rows.X)
    distinct, counts = np.unique(checksums, return_counts=True)
    least = np.union1d(distinct, earlier.least) if earlier else distinct
    bound = min(int(least[_KEPT - 1]) if len(least) > _KEPT else 2**32, earlier.bound if earlier else 2**32)
    recurring = max(counts[counts > 1].sum() / len(rows), earlier.recurring if earlier else 0)
    whole = 0 if rows.stream else zlib.crc32(checksums[rows.places].tobytes())
    return Sketch(least[least <= bound], bound, float(recurring), whole)


def origin_of(encoder: Encoder, sketch: Sketch | None, X: Input) -> tuple[Origin, bool]:
    """Whether these rows were trained on, and whether they are all the training rows in their given order."""
    if sketch is None:
        return "given", False
    checksums = checksums_of(encoder, X)
    if zlib.crc32(checksums.tobytes()) == sketch.whole:
        return "training", True
    share = _share_seen(sketch, checksums)
    return "given" if share is None else "training" if share > _ALL else "given" if share > _SOME else "test", False


def _share_seen(sketch: Sketch, checksums: NDArray[np.uint32]) -> float | None:
    """The share of the rows that are training rows, beyond chance. None if that cannot be told."""
    is_known = np.isin(checksums[checksums <= sketch.bound], sketch.least)
    if sketch.recurring > _ALL or (len(is_known) < min(_FEWEST_SEEN, len(checksums)) and not is_known.any()):
        return None
    return float((is_known.mean() - sketch.recurring) / (1 - sketch.recurring))


def can_be_scored(encoder: Encoder, provenance: Provenance, validation: Rows) -> bool:
    """Whether a user's validation rows are unseen. It warns if not. Among many copies, nobody can tell."""
    if provenance.sketch is None or provenance.copies > _SOME * provenance.rows:
        return True
    share = _share_seen(provenance.sketch, checksums_of(encoder, validation.X)) or 0
    if share > _SOME:
        message = f"The model has trained on about {share:.0%} of X_val, so it gives no score and no intervals from it."
        warnings.warn(message, stacklevel=5)
    return share <= _SOME


def holds_all_of(encoder: Encoder, sketch: Sketch | None, X: Input) -> bool:
    """Whether as good as all of the training rows are among these."""
    return sketch is not None and np.isin(sketch.least, checksums_of(encoder, X)).mean() > _ALL

"""Keeping a whole fit to a time limit. A deadline is a reading of `time.monotonic`, or None for no limit."""

import contextlib
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from lamella.checks import check_float
from lamella.ensemble.inputs.examples import Examples, Stream
from lamella.ensemble.rows import Rows
from lamella.readers.reading import LeftOutWarning

_FINISHING = 0.03  # of a time limit, for what follows training
_ENCODING = 0.4  # of the time left, for all that comes before training
_STREAM_ENCODING = 0.25  # A stream encodes its sample twice more.
_FIRST_PILOT = 256  # rows
_PILOT = 0.35  # A pilot may take this share of the time left for encoding.
_MOMENT = 0.3  # seconds. No row is left out to save less.


def deadline_for(time_limit: float | None) -> float | None:
    if time_limit is None:
        return None
    return time.monotonic() + (1 - _FINISHING) * check_float("time_limit", time_limit, "(0, inf)")


def share_of(deadline: float | None, share: float) -> float | None:
    """The deadline for a step that may take this share of the time left."""
    now = time.monotonic()
    return None if deadline is None else now + share * (deadline - now)


def _thinned(stream: Stream, share: float) -> Stream:
    rng = np.random.default_rng(0)

    def chunks() -> Iterator[Examples]:
        return (chunk.take(np.flatnonzero(rng.random(len(chunk.y)) < share)) for chunk in stream.chunks())

    return replace(stream, rows=max(int(share * stream.rows), 1), chunks=chunks)


def affordable(rows: Rows, deadline: float | None, encode: Callable[[Rows], float]) -> Rows:
    """As many of the rows as can be encoded in time. Encoding cannot stop halfway, so it is timed on a few first.

    `encode` may do only a share of the work, and returns that share.
    """
    if deadline is None:
        return rows
    order = np.random.default_rng(0).permutation(len(rows))
    allowed = max((_STREAM_ENCODING if rows.stream else _ENCODING) * (deadline - time.monotonic()), _MOMENT)
    ends = time.monotonic() + allowed
    most = len(rows) if rows.stream is None else rows.stream.rows
    count = _FIRST_PILOT
    took = 0.0
    expected = 0.0  # seconds for the next pilot
    while count < len(rows) and expected < _PILOT * (ends - time.monotonic()):
        began = time.monotonic()
        share = 1.0
        with contextlib.suppress(ValueError):  # In a few rows, every column may look like an identifier.
            share = encode(replace(rows.take(order[:count]), stream=None))
        before = took
        took = (time.monotonic() - began) / share
        # Some of the time goes whatever the rows. The last two pilots show how much each further row costs.
        each = max((took - before) / 0.75 if before else took / 2, took / 3, 1e-9) / count
        most = count + int(max(ends - time.monotonic() - took, 0) / each)
        expected = share * (took + 3 * count * each)
        count *= 4
    given = rows.stream.rows if rows.stream else len(rows)
    if most >= given:
        return rows
    message = f"time_limit leaves time for {most:,} of the {given:,} rows. The others, chosen at random, are left out."
    warnings.warn(message, LeftOutWarning, stacklevel=5)
    return replace(rows.take(np.sort(order[:most])), stream=rows.stream and _thinned(rows.stream, most / given))

"""A time limit covers the encoding too. The clock here is a made-up one."""

import time

import numpy as np
import pandas as pd
import pytest

from lamella.ensemble.clock import affordable, deadline_for, share_of
from lamella.ensemble.inputs import from_file
from lamella.ensemble.inputs.fingerprints import of_content
from lamella.readers.files import opened
from lamella.readers.reading import LeftOutWarning, Reading
from lamella.training.sources import InMemory, Until
from tests.ensemble.test_rows import settled


@pytest.fixture
def now(monkeypatch):
    reading = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: reading[0])
    return reading


def encoder(now, seconds_a_row):
    def encode(rows):
        now[0] += 0.02 + seconds_a_row * len(rows)
        return 1.0

    return encode


def test_rows_that_there_is_no_time_to_encode_are_left_out_at_random(now):
    rows = settled(np.arange(100_000.0)[:, None] / 3, np.arange(100_000.0), classifies=False)
    encode = encoder(now, 1e-3)
    with pytest.warns(LeftOutWarning, match="of the 100,000 rows"):
        kept = affordable(rows, deadline_for(10), encode)
    encode(kept)
    assert 3 < now[0] < 6
    assert kept.y.mean() == pytest.approx(50_000, rel=0.05)
    assert (kept.places >= 0).sum() == len(kept)


def test_with_time_enough_every_row_stays(now):
    rows = settled(np.arange(10_000.0)[:, None] / 3, np.arange(10_000.0), classifies=False)
    assert affordable(rows, deadline_for(10), encoder(now, 1e-5)) is rows
    assert affordable(rows, None, encoder(now, 1)) is rows
    assert now[0] < 0.2


def test_a_step_gets_its_share_of_what_is_left(now):
    now[0] = 4
    assert (share_of(10, 0.5), share_of(None, 0.5)) == (7, None)


def test_a_long_epoch_ends_at_the_deadline_with_no_row_twice(now):
    source = Until(InMemory({"y": np.arange(1000)}, 2), deadline=2.5)
    seen = []
    for block in source.blocks(np.random.default_rng(0)):
        seen += block.order.tolist()
        now[0] += 1
    assert len(set(seen)) == len(seen) == 3 * 64


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_stream_with_too_little_time_reads_pieces_from_all_over_its_file(suffix, now, monkeypatch, tmp_path):
    monkeypatch.setattr("lamella.readers.blocks._BYTES", 2000)
    monkeypatch.setattr("lamella.readers.table_file.PIECE_CELLS", 400)
    frame = pd.DataFrame({"x": np.arange(20_000) / 4, "y": np.arange(20_000) / 2})
    getattr(frame, f"to_{suffix}")(tmp_path / "a", index=False)
    monkeypatch.setattr(from_file, "of_content", lambda *given: now.insert(0, now[0] + 0.1) or of_content(*given))
    notes = []
    with opened(tmp_path / "a", Reading(purpose="learn"), stream=True) as file:
        rows = from_file.training_rows(file, "y", False, 0, notes.append, deadline=24.1)
        chunks = list(rows.examples.stream.chunks())
    y = np.concatenate([chunk.y for chunk in chunks])
    assert "time to read 20.0% of the file's 20,000 rows" in notes[0]
    assert (len(y), y.mean()) == pytest.approx((0.9 * 4000, 5000), rel=0.2)
    np.testing.assert_array_equal(y, 2 * np.concatenate([chunk.X.column(0) for chunk in chunks]))

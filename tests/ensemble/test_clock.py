"""A time limit covers the encoding too. The clock here is a made-up one."""

import time

import numpy as np
import pytest

from lamella.ensemble.clock import affordable, deadline_for, share_of
from lamella.readers.reading import LeftOutWarning
from tests.ensemble.test_rows import settled


@pytest.fixture
def now(monkeypatch):
    reading = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: reading[0])
    return reading


def encoder(now, seconds_a_row):
    def encode(rows):
        now[0] += 0.02 + seconds_a_row * len(rows)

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

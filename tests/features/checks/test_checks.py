"""Leaks and drift, with no model."""

import numpy as np
import pytest

from lamella.features.checks.leaks import leaking_columns
from lamella.features.checks.profile import Profile
from lamella.features.columns.kinds import infer_columns
from lamella.table.frames import as_input

RNG = np.random.default_rng(0)


def test_only_a_column_that_gives_the_target_away_leaks():
    y = RNG.normal(size=500)
    table = as_input({"helpful": y + RNG.normal(size=500), "in_disguise": np.exp(-y)})
    assert leaking_columns(infer_columns(table), table, y, classifies=False) == ["in_disguise"]


def test_a_profile_tells_new_gaps_from_fresh_rows():
    profile = Profile.of(0, RNG.normal(size=2000), False, np.ones(2000), np.zeros(2000, np.intp))
    fresh = RNG.normal(size=2000)
    assert profile.move_in(fresh) is None
    move = profile.move_in(np.where(np.arange(2000) < 600, np.nan, fresh))
    assert abs(move.now - move.before) == pytest.approx(0.3)

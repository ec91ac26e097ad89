"""A model that the command has trained means the same in Python."""

import pickle

import numpy as np
import pandas as pd
import pytest

import lamella

QUICK = "--epochs 4 --members 2 --engine numpy --out m.lamella"


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.normal(size=300).round(3), "k": rng.choice(["p", "q"], 300)})
    y = np.array(["EU", "NA", "US"])[np.digitize(frame.a + (frame.k == "p") + rng.normal(size=300), [0, 1])]
    return frame.assign(w=np.where(y == "EU", 9.5, 1), y=y)


def test_a_files_weights_and_its_class_called_na_count_in_every_route(cli):
    frame = table()
    frame.to_csv("t.csv", index=False)
    cli(f"train t.csv --target y --weights w --test t.csv {QUICK}")
    model = lamella.load("m.lamella")
    expected = np.average(model.predict(frame) == frame.y, weights=frame.w)
    assert model.score("t.csv", "y") == pytest.approx(expected)
    assert f"{expected:.4f}" in cli("evaluate m.lamella t.csv").out
    model.set_params(warm_start=True, max_iter=30).fit("t.csv", "y")
    assert model.predict_proba(frame)[:, 0].mean() > 0.55  # A third of the rows, and four fifths of their weight.


def test_a_server_may_pickle_it_and_be_sent_keys_in_any_spelling(cli):
    frame = table()
    frame.to_csv("t.csv", index=False)
    cli(f"train t.csv --target y --ignore w {QUICK}")
    predictor = lamella.load_predictor("m.lamella")
    rows = [{"a": 0.5, "k": "q"}, {"A": 0.5, "K": "p"}]
    alone = np.vstack([predictor.predict_proba(row) for row in rows])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(predictor)).predict_proba(rows), alone)

    times = pd.date_range("2023-01-11 21:25", periods=300, freq="D", tz="America/New_York")
    frame.assign(when=times).to_parquet("t.parquet")
    cli("predict m.lamella t.parquet --keep when --out p.csv")
    assert (pd.to_datetime(pd.read_csv("p.csv").when, utc=True) == times).all()
    assert "-05" in pd.read_csv("p.csv").when[0]

"""Streaming from disk, and members on a cluster."""

import threading

import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV

from lamella.ensemble import parallel
from lamella.ensemble.inputs import from_file, shards
from lamella.readers import table_file
from tests.estimators.common import CLASS, FRAME, LABEL, X, classifier, regressor, weights


def table(rows, seed):
    """Sorted by class."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"a": rng.standard_normal(rows), "b": rng.standard_normal(rows), "c": rng.choice(["p", "q"], rows)}
    )
    score = frame.a * frame.b + (frame.c == "p") + rng.logistic(size=rows)
    return frame.assign(y=np.where(score > 0.5, "yes", "no")).sort_values("y")


TRAIN, TEST = table(20_000, 0), table(10_000, 1)


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(from_file, "SAMPLE_CELLS", 8000)
    monkeypatch.setattr(table_file, "PIECE_CELLS", 12_000)
    monkeypatch.setattr(shards, "SHARD_BYTES", 50_000)


@pytest.mark.parametrize("form", ["t.parquet", "folder", "t.csv.gz"])
def test_streaming_comes_within_two_percent(form, tmp_path, small_pieces):
    path = tmp_path / form
    if form == "folder":
        TRAIN.to_parquet(path, partition_cols=["c"], index=False)
    else:
        (TRAIN.to_parquet if form == "t.parquet" else TRAIN.to_csv)(path, index=False)
    streamed, held = classifier(max_iter=4).fit(path, "y", stream=True), classifier(max_iter=4).fit(path, "y")
    losses = [log_loss(TEST.y, model.predict_proba(TEST)) for model in (streamed, held)]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert losses[0] < 0.62
    assert streamed.t_ / 4 + streamed.model_.evaluation.worst.rows == 20_000


def test_a_stream_keeps_rare_classes_and_repeats(tmp_path, small_pieces):
    TRAIN.assign(y=[*TRAIN.y[:-2], "rare", None]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="1 of 20,000 rows have no 'y'"):
        a, b = (classifier(max_iter=1).fit(tmp_path / "t.csv", "y", stream=True) for _ in range(2))
    assert a.classes_.tolist() == ["no", "rare", "yes"]
    np.testing.assert_array_equal(weights(a), weights(b))


def test_a_table_streams_by_itself_when_memory_is_short(tmp_path, small_pieces, monkeypatch):
    TRAIN.to_parquet(tmp_path / "t.parquet")
    monkeypatch.setattr("lamella.readers.parquet._MEMORY_PER_CELL", 2**40)
    assert regressor(max_iter=1).fit(tmp_path / "t.parquet", "a").model_.evaluation.worst.rows < 2500
    with pytest.raises(MemoryError, match="GB is free"):
        regressor().fit(tmp_path / "t.parquet", "a", stream=False)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::ResourceWarning")
@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_model():
    model = classifier(n_members=3, engine="native")
    search = GridSearchCV(classifier(max_iter=3), {"dropout": [0, 0.5]}, cv=2, n_jobs=-1)
    local = (
        weights(model.fit(FRAME, LABEL)),
        GridSearchCV(search.estimator, search.param_grid, cv=2).fit(X, CLASS).cv_results_,
    )
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster) as client, joblib.parallel_config("dask"):
        np.testing.assert_array_equal(weights(model.fit(FRAME, LABEL)), local[0])
        assert any(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        np.testing.assert_array_equal(search.fit(X, CLASS).cv_results_["mean_test_score"], local[1]["mean_test_score"])


@pytest.mark.parametrize(("n_jobs", "together"), [(None, 3), (1, 1)])
def test_no_member_waits_for_a_round_of_its_own(monkeypatch, n_jobs, together):
    """Three members share two cores from the start, unless the user has set a limit."""
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    everyone = threading.Barrier(together, timeout=30)
    threads = set()
    train_member = parallel.train_member

    def train_once_all_have_started(task):
        threads.add(threading.get_ident())
        everyone.wait()
        return train_member(task)

    monkeypatch.setattr(parallel, "train_member", train_once_all_have_started)
    classifier(n_members=3, max_iter=1, n_jobs=n_jobs).fit(X, CLASS)
    assert len(threads) == together

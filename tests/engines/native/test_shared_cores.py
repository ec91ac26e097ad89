"""Jobs borrow the cores that other jobs have left."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest

import lamella
from lamella.engines.native import session
from lamella.engines.native.workers import _Workers
from lamella.resources import SharedCores

COUNTS = (1, 2, 3, 4, 6, 8)


@pytest.mark.parametrize(
    ("cores", "each", "left", "expected"),
    [(2, 1, 3, [1, 1, 1]), (2, 1, 1, [2]), (3, 1, 2, [2, 1]), (6, 1, 2, [3, 3]), (16, 2, 3, [6, 6, 4]), (5, 1, 1, [4])],
)
def test_idle_cores_are_shared_out_and_come_back(cores, each, left, expected):
    shared = SharedCores(cores, 8, each)
    for _ in range(8 - left):
        shared.finish_job()
    for _ in range(2):
        assert [shared.borrow(COUNTS) for _ in range(left)] == expected
        for threads in expected:
            shared.give_back(threads)


def test_another_process_borrows_nothing():
    assert pickle.loads(pickle.dumps(SharedCores(8, 3, 2))) is None


def test_members_that_travel_in_one_batch_all_train(monkeypatch):
    """joblib's process back ends pickle several quick tasks together."""
    X = np.random.default_rng(0).standard_normal((100, 4))
    model = lamella.MLPRegressor(n_members=3, max_iter=2, hidden_layer_sizes=(8,), engine="native", random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)

    def in_one_batch(calls):
        return [function(*args) for function, args, _ in pickle.loads(pickle.dumps(list(calls)))]

    monkeypatch.setattr(joblib, "Parallel", lambda *args, **options: in_one_batch)
    np.testing.assert_array_equal(model.fit(X, X[:, 0]).predict(X), expected)


def test_jobs_at_the_same_time_each_get_their_helpers():
    workers = _Workers()
    everyone = threading.Barrier(9, timeout=30)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: workers.run(everyone.wait, [everyone.wait] * 2), range(3)))
    assert not everyone.broken


def test_the_last_member_takes_the_idle_core_and_no_bit_changes(eager_threads, monkeypatch):
    X = np.random.default_rng(0).standard_normal((400, 4))
    counts, call = [], session._Job.call
    monkeypatch.setattr(session._Job, "call", lambda job, *args: counts.append(args[-1]) or call(job, *args))

    def predicted(n_jobs):
        counts.clear()
        model = lamella.MLPRegressor(n_members=3, max_iter=4, engine="native", random_state=0, n_jobs=n_jobs)
        with joblib.parallel_config("sequential"):  # The members then end in a known order.
            model.fit(X, X[:, 0])
        return list(counts), model.predict(X)

    (alone, expected), (shared, found) = predicted(1), predicted(2)
    assert (max(alone), shared[0], max(shared)) == (1, 1, 2)
    np.testing.assert_array_equal(found, expected)

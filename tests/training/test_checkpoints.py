"""Only an unfinished run of the same job is resumed."""

import numpy as np
import pytest
import scipy.sparse

import lamella
from lamella import losses, nn, optim
from lamella.training.checkpoint import Checkpoint

X = np.random.default_rng(0).standard_normal((200, 4)).astype("f")
Y = X[:, :1] ** 2


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", True)
    return tmp_path / "run"


def network(seed=0):
    return nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).initialize(seed=seed)


def train(net, path=None, stop_in=None, rows=(X, Y), optimizer=None):
    """The epochs that this call trained."""
    epochs = []

    def note(run):
        epochs.append(run.history[-1]["epoch"])
        if epochs[-1] == stop_in:
            raise KeyboardInterrupt

    options = {"epochs": 4, "batch_size": 2, "callbacks": [note], "checkpoint": path, "engine": "numpy", "seed": 0}
    try:
        lamella.fit(net, *rows, loss=losses.MSE(), optimizer=optimizer or optim.SGD(0.01), **options)
    except KeyboardInterrupt:
        assert stop_in
    return epochs


@pytest.mark.parametrize("same_objects", [False, True])
def test_an_unfinished_run_ends_as_an_unbroken_one(path, same_objects):
    whole, net, optimizer = network(), network(), optim.SGD(0.01)
    train(whole)
    train(net, path, stop_in=3, optimizer=optimizer)
    net, optimizer = (net, optimizer) if same_objects else (network(), None)
    assert train(net, path, optimizer=optimizer) == [3, 4]
    np.testing.assert_array_equal(net(X), whole(X))


def frozen():
    net = network()
    net[0].freeze()
    return net


@pytest.mark.parametrize("second", [network, lambda: network(seed=1), frozen])
def test_after_a_finished_run_the_next_one_trains_as_if_there_were_no_file(path, second):
    train(network(), path)
    net, expected = second(), second()
    assert train(net, path) == train(expected) == [1, 2, 3, 4]
    np.testing.assert_array_equal(net(X), expected(X))


@pytest.mark.parametrize(("second", "part"), [(lambda: network(seed=1), "starting weights"), (frozen, "frozen layers")])
def test_another_jobs_unfinished_run_is_refused_and_kept(path, second, part):
    train(network(), path, stop_in=3)
    net, content = second(), path.read_bytes()
    with pytest.raises(ValueError, match=f"other {part}"):
        train(net, path)
    np.testing.assert_array_equal(net(X), second()(X))
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    "rows", [lambda y: (scipy.sparse.csr_array(X), y), lambda y: ([(X[:100], y[:100]), (X[100:], y[100:])],)]
)
def test_a_change_in_the_last_label_is_noticed(path, rows):
    train(network(), path, stop_in=3, rows=rows(Y))
    with pytest.raises(ValueError, match="other data"):
        train(network(), path, rows=rows(np.vstack([Y[:-1], [[9]]]).astype("f")))


def test_a_source_of_batches_sees_the_current_weights():
    net, seen = network(), []

    class Source:
        def __iter__(self):
            seen.append(net(X[:1]).item())
            yield X, Y

    expected = network()
    lamella.fit(net, Source(), loss=losses.MSE(), optimizer=optim.SGD(0.1), epochs=3)
    lamella.fit(expected, X, Y, loss=losses.MSE(), optimizer=optim.SGD(0.1), epochs=2, batch_size=None)
    assert seen[-1] == pytest.approx(expected(X[:1]).item(), abs=1e-6)


def test_masked_targets_are_refused_beside_a_sparse_matrix():
    with pytest.raises(ValueError, match="masked"):
        train(network(), rows=(scipy.sparse.csr_array(X), np.ma.masked_greater(Y, 1)))

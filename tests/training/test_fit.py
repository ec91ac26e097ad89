import pickle

import numpy as np
import pytest
import scipy.sparse
import torch

import lamella
from lamella import losses, nn, optim
from lamella.training import checkpoint
from tests.training.common import X, Y, network, same, train


def test_history_and_validation(engine):
    net, history = train(epochs=20, validation=(X[:50], Y[:50]), engine=engine)
    logits = torch.tensor(net(X[:50]))
    assert history["epoch"] == list(range(1, 21))
    assert history[-1]["loss"] < history[0]["loss"] / 2
    assert history[-1]["validation_accuracy"] == (logits.argmax(1).numpy() == Y[:50]).mean()
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor(Y[:50])).item()
    assert history[-1]["validation_loss"] == pytest.approx(expected, rel=1e-5)


def test_a_seed_decides_everything(engine):
    first, again, other = (train(seed=seed, engine=engine)[0] for seed in (1, 1, 2))
    assert same(first, again)
    assert not same(first, other)


def test_the_last_short_batch_is_trained_on(engine):
    net = nn.Linear(5, 1, bias=False, init="constant:0")
    train(
        net, np.eye(5), np.ones(5), loss=losses.MSE(), optimizer=optim.SGD(0.1), epochs=1, batch_size=4, engine=engine
    )
    np.testing.assert_allclose(np.sort(net.weight[0]), [0.05] * 4 + [0.2])


@pytest.mark.parametrize("rows", [1, 5, 33])
def test_batch_norm_with_few_rows_or_one_left_over(rows, engine):
    net, _ = train(x=X[:rows], y=Y[:rows], engine=engine)
    assert np.isfinite(net(X)).all()


@pytest.mark.parametrize("average", [None, 0.9])
def test_continuing_equals_one_long_run(average, engine):
    net, optimizer = network(), optim.Adam(0.02)
    for _ in range(3):
        _, history = train(net, optimizer=optimizer, epochs=1, average=average, engine=engine)
        net, optimizer = pickle.loads(pickle.dumps((net, optimizer)))
    assert history["epoch"] == [3]
    assert same(net, train(average=average, engine=engine)[0])


def test_an_optimizer_starts_afresh_on_another_network():
    optimizer = optim.Adam(0.02)
    assert same(train(optimizer=optimizer)[0], train(optimizer=optimizer)[0])


def test_auto_decides_by_size_and_a_continued_run_keeps_its_engine():
    net, optimizer = network(), optim.Adam()
    assert train(epochs=1)[1].engine == "numpy"
    assert train(net, optimizer=optimizer, epochs=300)[1].engine == "native"
    assert train(net, optimizer=optimizer, epochs=1)[1].engine == "native"


def test_running_average(engine):
    net = nn.Linear(1, 1, init="constant:0")  # its bias goes 1, 2, 3, 4
    train(net, [[0]], [99], loss=losses.MAE(), optimizer=optim.SGD(1), epochs=4, average=0.5, engine=engine)
    assert net.bias.item() == pytest.approx(((1.5 + 3) / 2 + 4) / 2)


def test_early_stopping_restores_the_best_epoch(engine):
    wrong = (X, (Y + (np.arange(150) % 3 == 0)) % 3)
    net, history = train(epochs=200, validation=wrong, early_stopping=lamella.EarlyStopping(patience=4), engine=engine)
    assert len(history) == history.best_epoch + 4 < 200
    assert losses.CrossEntropy()(net(X), wrong[1]) == pytest.approx(min(history["validation_loss"]), rel=1e-5)


def test_stopping_on_a_metric_of_ones_own():
    scores = iter([1, 5, 3, 4, 9])
    stopping = lamella.EarlyStopping("validation_score", patience=2, mode="max")
    _, history = train(
        epochs=5, validation=(X, Y), metrics={"score": lambda y, out: next(scores)}, early_stopping=stopping
    )
    assert (history["validation_score"], history.best_epoch) == ([1, 5, 3, 4], 2)
    with pytest.raises(ValueError, match="'accuracy'"):
        train(early_stopping=lamella.EarlyStopping("validation_accuracy"))


def test_a_callback_can_edit_and_stop(engine):
    def meddle(run):
        if len(run.history) == 2:
            return run.stop()
        run.net[-1].bias, run.optimizer.lr = [7, 8, 9], 0

    net, history = train(epochs=9, callbacks=[meddle], engine=engine)
    assert (len(history), net[-1].bias.tolist()) == (2, [7, 8, 9])


def test_frozen_parameters_stay(engine):
    net = network()
    before = net[0].freeze().weight.copy(), net[-1].weight.copy()
    train(net, optimizer=optim.AdamW(0.02), engine=engine)
    assert (net[0].weight == before[0]).all()
    assert (net[-1].weight != before[1]).all()


@pytest.mark.parametrize("batch_size", [50, None])
def test_divergence_leaves_good_weights(batch_size, engine):
    net = nn.Linear(6, 1)
    with pytest.raises(lamella.DivergenceError, match=r"epoch \d+.*Lower the learning rate") as raised:
        train(
            net, y=X[:, 0], loss=losses.MSE(), optimizer=optim.SGD(30), epochs=99, batch_size=batch_size, engine=engine
        )
    assert raised.value.epoch == len(raised.value.history) + 1 > 2
    assert 1e6 < np.abs(net.weight).max() < 1e20
    assert pickle.loads(pickle.dumps(raised.value)).epoch == raised.value.epoch


def test_a_batch_of_zero_weights_trains_normally(engine):
    weight = np.r_[np.zeros(64), np.ones(86)]
    assert train(sample_weight=weight, shuffle=False, epochs=30, engine=engine)[1][-1]["accuracy"] > 0.8


def test_every_kind_of_source_gives_the_same_weights(engine):
    expected = train(engine=engine)[0]
    assert same(train(x=scipy.sparse.csc_array(X), engine=engine)[0], expected)
    assert same(train(x=np.asfortranarray(X.astype(">f8")), y=Y[:, None], engine=engine)[0], expected)
    dataset = torch.utils.data.TensorDataset(torch.tensor(X), torch.tensor(Y))
    for rows in (dataset, list(zip(X, Y, strict=True))):
        assert same(train(x=rows, y=None, engine=engine)[0], expected)
    in_order = train(shuffle=False, engine=engine)[0]
    loader = torch.utils.data.DataLoader(dataset, batch_size=32)
    for batches in (loader, list(loader)):
        assert same(train(x=batches, y=None, validation=batches, engine=engine)[0], in_order)


def test_batches_may_grow():
    batches = [(X[:size], Y[:size]) for size in (3, 40, 7, 150)]
    a, b = (train(x=batches, y=None, engine=engine)[0] for engine in ("numpy", "native"))
    np.testing.assert_allclose(a(X), b(X), atol=1e-4)


def test_float64_runs_on_numpy_alone():
    net, history = train(network().astype(np.float64), epochs=300, batch_size=None)
    assert (net(X).dtype, history.engine) == (np.float64, "numpy")
    with pytest.raises(ValueError, match="float32"):
        train(net, engine="native")


def spoiled(array, value):
    array = array.astype(float)
    array[7] = value
    return array


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": spoiled(X, np.nan)}, r"X\[7, 0\] is NaN"),
        ({"x": spoiled(X, 1e39)}, "past float32"),
        ({"y": spoiled(Y, np.nan)}, r"y\[7\] is NaN"),
        ({"y": spoiled(Y, 3)}, "y is 3 in row 7.*from 0 to 2"),
        ({"y": spoiled(Y, -1)}, "y is -1"),
        ({"y": spoiled(Y, 0.5)}, "whole number"),
        ({"y": Y[:-1]}, "150 rows but y has 149"),
        ({"y": Y.astype(str)}, "real numbers"),
        ({"y": None}, "Give the targets"),
        ({"x": X[:, :5]}, r"\(rows, 6\); got \(rows, 5\)"),
        ({"x": X.reshape(150, 2, 3)}, "Flatten"),
        ({"x": X[:0], "y": Y[:0]}, "no rows"),
        ({"x": [[1, 2], [3]]}, "rows of one length"),
        ({"x": iter([(X, Y)]), "y": None}, "runs dry"),
        ({"loss": losses.MSE()}, "shaped like the network's output"),
        ({"loss": losses.MSE}, "such as losses.MSE"),
        ({"validation": (X, spoiled(Y, 9))}, "validation rows: y is 9"),
        ({"sample_weight": np.zeros(150)}, "Every sample weight is zero"),
        ({"sample_weight": spoiled(Y, -1)}, "negative"),
        ({"batch_size": 0}, "batch_size"),
        ({"epochs": 2.5}, "epochs"),
        ({"engine": "natve"}, "'auto', 'numpy', 'native'"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        train(**{"engine": "native"} | options)


@pytest.mark.parametrize(("decay", "norm", "error"), [(0, (12, 15), (100, 280)), (3, (0.33, 0.45), (0.05, 0.7))])
def test_weight_decay_experiment(decay, norm, error):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((120, 200))
    y = 0.05 + 0.01 * x.sum(1) + 0.01 * rng.standard_normal(120)
    net, loss = nn.Linear(200, 1, init="normal:1"), losses.MSE()
    train(net, x[:20], y[:20], loss=loss, optimizer=optim.SGD(0.003, weight_decay=decay), epochs=100, batch_size=5)
    assert norm[0] < np.linalg.norm(net.weight) < norm[1]
    assert error[0] < loss(net(x[20:]), y[20:]) < error[1]


def test_a_checkpoint_carries_a_run_past_a_crash(tmp_path, monkeypatch, engine):
    def crash(run):
        if len(run.history) == 9:
            raise KeyboardInterrupt

    def options():
        schedule = optim.schedules.ReduceOnPlateau(patience=0, min_delta=0.05, gamma=0.8)
        stopping = lamella.EarlyStopping(patience=12)
        return {"epochs": 20, "average": 0.9, "schedule": schedule, "early_stopping": stopping, "engine": engine}

    monkeypatch.setattr(checkpoint.Checkpoint, "due", True)
    with pytest.raises(KeyboardInterrupt):
        train(checkpoint=tmp_path / "run", callbacks=[crash], **options())
    with pytest.raises(ValueError, match="other data"):
        train(x=X + 1, checkpoint=tmp_path / "run", **options())
    with pytest.raises(ValueError, match="other options"):
        train(checkpoint=tmp_path / "run", **options() | {"early_stopping": lamella.EarlyStopping(patience=3)})
    epochs = []
    resumed, history = train(
        checkpoint=tmp_path / "run", callbacks=[lambda run: epochs.append(len(run.history))], **options()
    )
    whole, expected = train(**options())
    assert epochs[0] == 9
    assert history["lr"] == expected["lr"]
    assert same(resumed, whole)


def test_an_optimizer_given_parameters_says_what_to_write():
    with pytest.raises(TypeError, match=r"optim.SGD\(lr="):
        optim.SGD(network().parameters(), lr=0.1)


def test_unscaled_inputs_are_the_first_advice():
    net = nn.Sequential(nn.Linear(6, 16), nn.ReLU(), nn.Linear(16, 3))
    assert train(net, 300 * X, optimizer=optim.SGD(0.1))[1].diagnose()[0].advice.startswith("First scale the inputs")

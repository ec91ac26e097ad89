"""Several epochs in one call to the engine give what one epoch at a time gives."""

import numpy as np
import pytest

import lamella
from lamella import losses, nn, ops, optim
from lamella.engines import EpochStates, Placement
from lamella.ir import trace
from lamella.training.pacing import Pacing
from lamella.training.runner import Runner

X = np.random.default_rng(0).standard_normal((50, 3), "f")
Y = X[:, :1] ** 2
HELD_OUT = (X[:21] + 0.3, Y[:21])


def outcome(lr=0.01, **options):
    net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))
    try:
        history = lamella.fit(net, X, Y, loss=losses.MSE(), optimizer=optim.SGD(lr, 0.9), epochs=40, seed=0, **options)
    except lamella.DivergenceError as error:
        history = error.history
    records = [{name: value for name, value in record.items() if name != "seconds"} for record in history]
    return records, history.diverged_in, history.best_epoch, net(X).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 16, "schedule": optim.schedules.WarmupCosine(), "average": 0.9},
        {"batch_size": None, "schedule": optim.schedules.Step(3)},
        {"batch_size": 16, "early_stopping": lamella.EarlyStopping(patience=4, min_delta=0.05, restore=False)},
        {"batch_size": 16, "lr": 0.25},
        {"batch_size": 16, "validation": HELD_OUT, "average": 0.9},
        {"batch_size": 16, "validation": HELD_OUT, "early_stopping": lamella.EarlyStopping(patience=6, min_delta=0.05)},
        {"batch_size": 16, "early_stopping": lamella.EarlyStopping(patience=9), "lr": 0.05},
        {"batch_size": 16, "validation": HELD_OUT, "early_stopping": lamella.EarlyStopping(patience=30), "lr": 0.25},
    ],
    ids=[
        "short last batches",
        "one batch",
        "early stopping",
        "divergence",
        "validation",
        "the best by validation",
        "the best by training",
        "the best before divergence",
    ],
)
def test_a_callback_changes_nothing_but_the_number_of_calls(engine, options, monkeypatch):
    lengths, run = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda self, block, *more: lengths.append(block.epochs) or run(self, block, *more)
    )
    stretched = outcome(engine=engine, **options)
    assert max(lengths) > 1
    assert stretched == outcome(engine=engine, callbacks=[lambda run: None], **options)
    assert bool(stretched[1]) == (options.get("lr") == 0.25)


@pytest.mark.parametrize("labels", [(X[:, 0] > 0).astype(int) + (X[:, 1] > 0), X[:, :2] > 0, X[:, 0]])
def test_the_same_holds_for_an_estimator(engine, labels, monkeypatch):
    kind = lamella.MLPRegressor if labels.dtype.kind == "f" else lamella.MLPClassifier
    weight = np.arange(1, 51)

    def fitted():
        model = kind(n_members=2, hidden_layer_sizes=(8,), max_iter=25, engine=engine, random_state=0)
        model.fit(X, labels, sample_weight=weight)
        return model.history_["validation_loss"], dict(model.validation_), model.predict(X).tolist()

    stretched = fitted()
    monkeypatch.setattr(Pacing, "longest_stretch", lambda self, engine: 1)
    assert stretched == fitted()


@pytest.mark.parametrize("shape", [(), (5,), (70, 3), (3, 150), (2, 3, 70)])
def test_a_session_copies_states_in_and_out_between_epochs(engine, shape):
    total = trace.state("total", shape)
    program = trace.Program.of({}, {"total": total + trace.state("step", shape) * ops.sum(trace.batch("x", ()))})
    steps = np.random.default_rng(0).integers(9, size=(4, *shape)).astype("f")
    states = EpochStates(before={"step": steps}, after={"total": np.empty_like(steps)})
    session = Placement(engine).open(program, 2)
    session.run({"x": np.ones(3, "f")}, np.tile(np.arange(3), 4), epochs=4, states=states)
    np.testing.assert_array_equal(states.after["total"], 3 * steps.cumsum(axis=0))

"""Several epochs in one call to the engine give what one epoch at a time gives."""

import numpy as np
import pytest

import lamella
from lamella import losses, nn, optim
from lamella.training.runner import Runner

X = np.random.default_rng(0).standard_normal((50, 3), "f")
Y = X[:, :1] ** 2


def outcome(lr=0.01, **options):
    net = nn.Sequential(nn.Linear(3, 8), nn.ReLU(), nn.Dropout(0.1), nn.Linear(8, 1))
    try:
        history = lamella.fit(net, X, Y, loss=losses.MSE(), optimizer=optim.SGD(lr, 0.9), epochs=40, **options)
    except lamella.DivergenceError as error:
        history = error.history
    records = [{name: value for name, value in record.items() if name != "seconds"} for record in history]
    return records, history.diverged_in, net(X).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 16, "schedule": optim.schedules.WarmupCosine(), "average": 0.9},
        {"batch_size": None, "schedule": optim.schedules.Step(3)},
        {"batch_size": 16, "early_stopping": lamella.EarlyStopping(patience=4, min_delta=0.05, restore=False)},
        {"batch_size": 16, "lr": 0.25},
    ],
    ids=["short last batches", "one batch", "early stopping", "divergence"],
)
def test_a_callback_changes_nothing_but_the_number_of_calls(engine, options, monkeypatch):
    lengths, run = [], Runner.run
    monkeypatch.setattr(
        Runner, "run", lambda self, block, *more: lengths.append(block.epochs) or run(self, block, *more)
    )
    stretched = outcome(engine=engine, **options)
    assert max(lengths) > 1
    assert stretched == outcome(engine=engine, callbacks=[lambda run: None], **options)
    assert bool(stretched[1]) == ("lr" in options)

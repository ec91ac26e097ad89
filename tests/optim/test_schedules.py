import numpy as np
import pytest

import lamella
from lamella import losses, nn, optim
from lamella.optim import schedules


def rates(schedule, epochs, engine="numpy", rows=1):
    """The rate of each epoch, read from how far a bias falls under a gradient of 1."""
    net, biases = nn.Linear(1, 1, init="constant:0"), [0.0]
    lamella.fit(
        net, np.zeros((rows, 1)), np.full(rows, -1e3), loss=losses.MAE(), optimizer=optim.SGD(1), epochs=epochs,
        batch_size=1, schedule=schedule, engine=engine, callbacks=[lambda run: biases.append(net.bias.item())],
    )  # fmt: skip
    return -np.diff(biases) / rows


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (schedules.Constant(), [1, 1, 1]),
        (schedules.Step(2, 0.5), [1, 1, 0.5, 0.5, 0.25]),
        (schedules.Exponential(0.9), [1, 0.9, 0.81]),
        (schedules.WarmupCosine(warmup=0.4), [0.5, 1, 1, 0.75, 0.25]),
        (schedules.WarmupCosine(warmup=0, final=0.5, epochs=2), [1, 0.75, 0.5, 0.5]),
        (schedules.ReduceOnPlateau(gamma=0.5, patience=1, min_delta=10), [1, 1, 1, 0.5, 0.5, 0.25]),
    ],
)
def test_rates(schedule, expected, engine):
    np.testing.assert_allclose(rates(schedule, len(expected), engine), expected, atol=1e-6)


def test_the_cosine_moves_within_an_epoch():
    np.testing.assert_allclose(rates(schedules.WarmupCosine(warmup=0), 1, rows=3), [(1 + 0.75 + 0.25) / 3], atol=1e-6)


def test_a_group_must_name_parameters_and_settings():
    net = nn.Sequential(nn.Linear(1, 1))
    with pytest.raises(ValueError, match=r"0\.weight, 0\.bias"):
        optim.SGD(groups=[optim.Group("1.*", lr=1)]).rules(net)
    with pytest.raises(ValueError, match="got 'rate'"):
        optim.SGD(groups=[optim.Group(net[0], rate=1)]).rules(net)
    assert optim.SGD(groups=[optim.Group(net[0].bias, weight_decay=2)]).rules(net)["0.bias"].weight_decay == 2

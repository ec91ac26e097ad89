"""Programs that a researcher might write have PyTorch's values and gradients."""

import numpy as np
import pytest
import torch

import lamella
from benchmarks.blocks import peers
from benchmarks.blocks.programs import PROGRAMS
from lamella import ops, optim
from lamella.ops.noise import Draws


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_gradients(name, engine):
    program, _ = PROGRAMS[name]
    batch = {key: array[:50] for key, array in program.data().items()}
    net = program.network()
    step = lamella.TrainStep(net, objective=program.objective, optimizer=optim.SGD(0.0), seed=3, engine=engine)
    weights = {key: torch.tensor(array, requires_grad=True) for key, array in net.state_dict().items()}

    def normal(shape):
        return torch.tensor(Draws(ops.random_key(3, 0)).normal(shape))

    tensors = {key: torch.tensor(array) for key, array in batch.items()}
    expected = getattr(peers, name)(torch, torch.nn.functional, weights, tensors, normal)
    expected.backward()
    gradients = step.gradients(batch)
    assert gradients.keys() == weights.keys()
    for key, gradient in gradients.items():
        np.testing.assert_allclose(gradient, weights[key].grad, atol=1e-4 * np.abs(gradient).max(), err_msg=key)
    if engine == "numpy":
        assert step(batch) == pytest.approx(expected.item(), rel=1e-5)

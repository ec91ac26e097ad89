"""What the compiler fuses, and its printer and verifier."""

import numpy as np
import pytest

from lamella import losses, nn, optim
from lamella.engines.native.plan import lower
from lamella.engines.native.plan.layout import Geometry
from lamella.engines.native.plan.plan import Plan
from lamella.engines.native.target import TARGETS
from lamella.engines.precision import with_bfloat16
from lamella.engines.scalars import StepScalars
from lamella.ir import debug, trace
from lamella.ir.graph import Node
from lamella.ops.names import Op
from lamella.training.steps import TrainingStep
from tests.engines.test_compositions import random_inputs, random_step


def planned(program, batch_size=64):
    return Plan(StepScalars(program).program, Geometry(TARGETS["avx512"], batch_size), 1)


def step_of(activation, optimizer):
    net = nn.Sequential(nn.Linear(40, 96), *activation, nn.Linear(96, 96), *activation, nn.Linear(96, 3))
    data = {"x": np.zeros((1, 40), "f"), "y": np.zeros(1, "f")}
    return TrainingStep(net, losses.CrossEntropy(), optimizer, None).program(data)


def commits(kernel):
    return {node.attrs["name"] for node in kernel.group.having(Op.COMMIT)}


@pytest.mark.parametrize(("optimizer", "states"), [(optim.SGD(), 1), (optim.SGD(momentum=0.9), 2), (optim.Adam(), 3)])
def test_the_whole_update_of_a_matrix_is_the_epilogue_of_its_gradient(optimizer, states):
    kernels = planned(step_of([nn.ReLU()], optimizer)).kernels
    for weight in ("0.weight", "2.weight", "4.weight"):
        (kernel,) = (kernel for kernel in kernels if any(name.startswith(weight) for name in commits(kernel)))
        assert kernel.group.having(Op.PRODUCT)
        assert len(commits(kernel)) == len(kernel.group.stored) == states  # The gradient is never stored.


@pytest.mark.parametrize("activation", [[nn.ReLU()], [nn.GELU()], [nn.SiLU(), nn.Dropout(0.1)]], ids=repr)
def test_bias_activation_and_their_derivatives_need_no_kernel_of_their_own(activation):
    hidden = [k for k in planned(step_of(activation, optim.SGD())).kernels if k.shape == (trace.ROWS, 96)]
    computing = [kernel for kernel in hidden if not kernel.group.having(Op.PACK)]
    assert [len(kernel.group.having(Op.PRODUCT)) for kernel in computing] == [1] * 4  # two forward, and two back


@pytest.mark.parametrize("seed", range(20))
def test_every_pass_leaves_a_valid_program(seed, monkeypatch, capsys):
    monkeypatch.setenv("LAMELLA_DEBUG", "1")
    rows, state, batch_size, _ = random_inputs(seed)
    symbols = [{name: trace.batch(name, array.shape[1:]) for name, array in rows.items()}]
    symbols.append({name: trace.state(name, array.shape) for name, array in state.items()})
    program = trace.Program.of(*random_step(seed)(*symbols))
    planned(with_bfloat16(program) if seed % 2 else program, batch_size)
    titles = [line for line in capsys.readouterr().err.splitlines() if line.startswith("---")]
    assert titles == ["--- the traced program", *(f"--- after {rule.__name__}" for rule in lower.PASSES)]


def test_the_verifier_names_the_pass_that_went_wrong(monkeypatch):
    def transpose_by_mistake(node, setting):
        return Node(node.op, node.args, node.shape[::-1], **node.attrs) if node.op == Op.MATMUL else node

    monkeypatch.setenv("LAMELLA_DEBUG", "1")
    monkeypatch.setattr(lower, "PASSES", (transpose_by_mistake,))
    with pytest.raises(debug.InvalidProgramError, match=r"after transpose_by_mistake.*matmul"):
        planned(step_of([], optim.SGD()))


def test_a_listing():
    y = trace.batch("x", (4,)) + trace.state("b", (4,))
    lines = ["%0 = batch[rows, 4] name=x dtype=float32", "%1 = state[4] name=b", "%2 = add[rows, 4] %0 %1"]
    assert debug.listing([y.node]).splitlines() == lines

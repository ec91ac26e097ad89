"""Tracing, shapes and the verifier, with no engine."""

import numpy as np
import pytest

from lamella import ops
from lamella.ir import debug, trace
from lamella.ir.graph import Node
from lamella.ops.names import Op


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x @ np.ones((4, 2)),
        lambda x: ops.sum(x, axis=-1, keepdims=True),
        lambda x: ops.concatenate([x, x[:, :1]], axis=1),
        lambda x: x[:, :, :, None] * np.ones(5),
    ],
)
def test_a_traced_row_has_numpys_shape(function):
    assert function(trace.batch("x", (3, 4))).shape[1:] == function(np.ones((7, 3, 4))).shape[1:]


def test_a_repeated_expression_is_one_node():
    x = trace.batch("x", (3,))
    program = trace.Program.of({"y": ops.exp(x) + ops.exp(x)})
    assert [node.op for node in program.nodes()] == [Op.BATCH, Op.EXP, Op.ADD]


def test_the_verifier_names_a_wrong_shape():
    x = trace.as_node(trace.state("x", (3,)))
    debug.verify([Node(Op.EXP, (x,), (3,))])
    with pytest.raises(debug.InvalidProgramError, match=r"%1 .* the shape \(3,\)"):
        debug.verify([Node(Op.EXP, (x,), (4,))])

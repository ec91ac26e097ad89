"""A layer's maths becomes ONNX's own operator. The tests of whole exports are in tests/model/export."""

import onnx

import lamella
from lamella import nn


def test_a_plain_network_is_written_in_standard_operators(tmp_path):
    net = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2), nn.Sigmoid())
    lamella.export(net, tmp_path / "net.onnx", (3,))
    operators = [node.op_type for node in onnx.load(tmp_path / "net.onnx").graph.node]
    assert [name for name in operators if name not in ("Cast", "Identity")] == ["Gemm", "Relu", "Gemm", "Sigmoid"]

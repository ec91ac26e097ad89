"""Prediction beside ONNX Runtime and PyTorch."""

import functools
from statistics import median

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

import lamella
from benchmarks.speed import with_lamella
from benchmarks.speed.timing import header, in_turns, row
from benchmarks.speed.workloads import WORKLOADS
from lamella import nn


def onnx_runtime(net):
    """Gemm and Relu nodes, as PyTorch's exporter writes them."""
    nodes = [
        helper.make_node("Gemm", [f"v{i}", f"{i}.weight", f"{i}.bias"], [f"v{i + 1}"], transB=1)
        if isinstance(layer, nn.Linear)
        else helper.make_node("Relu", [f"v{i}"], [f"v{i + 1}"])
        for i, layer in enumerate(net)
    ]
    x = helper.make_tensor_value_info("v0", TensorProto.FLOAT, ["rows", net[0].in_features])
    y = helper.make_tensor_value_info(f"v{len(net)}", TensorProto.FLOAT, ["rows", net[-1].out_features])
    weights = [numpy_helper.from_array(array, name) for name, array in net.named_parameters()]
    graph = helper.make_graph(nodes, "mlp", [x], [y], weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda X: session.run(None, {"v0": X})[0]


def pytorch(net):
    module = lamella.to_torch(net)
    return lambda X: module(torch.from_numpy(X)).numpy()


@torch.inference_mode()
def compare(options):
    header("Network", "Rows", "Lamella, µs", "ONNX Runtime", "PyTorch", "Times faster")
    for workload in WORKLOADS[:5]:
        net, X = with_lamella.network(workload), workload.arrays(options.fashion)[0]
        entrants = {"Lamella": net.compile(), "ONNX Runtime": onnx_runtime(net), "PyTorch": pytorch(net)}
        for rows, repeats in ((X, 3), (X[:1], 2000)):
            for predict in entrants.values():
                np.testing.assert_allclose(predict(rows), net(rows), atol=1e-4)
            times = in_turns({k: functools.partial(f, rows) for k, f in entrants.items()}, options.rounds, repeats)
            ours, *peers = (median(values) for values in times.values())
            row(
                workload.name,
                f"{len(rows):,}",
                *(f"{1e6 * t:,.1f}" for t in (ours, *peers)),
                f"{min(peers) / ours:.2f}",
            )

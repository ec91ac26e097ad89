"""PyTorch, with the data in tensors and a fused optimiser."""

import contextlib
import copy

import torch
from torch import nn

from benchmarks.speed.workloads import CLIP_NORM, DROPOUT, RECIPE


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


class TableInput(nn.Module):
    def __init__(self, columns):
        super().__init__()
        self.slope = nn.Parameter(2 * torch.randn(columns, RECIPE["embedding"]))
        self.ramps = nn.Parameter(torch.zeros(columns, RECIPE["bins"], RECIPE["embedding"]))
        self.gate = nn.Parameter(torch.ones(columns, 1))

    def forward(self, x):
        z, u = x[:, :, None].chunk(2, dim=1)
        ramps = (RECIPE["bins"] * u - torch.arange(RECIPE["bins"])).clamp(0, 1) - 0.5
        embedded = (u - 0.5) * self.slope + torch.einsum("rck,cke->rce", ramps, self.ramps)
        kept = nn.functional.dropout(torch.ones_like(z), RECIPE["column_dropout"], self.training)
        return (torch.cat([z, embedded], dim=2) * (self.gate * kept)).flatten(1)


def network(workload):
    *hidden, last = workload.matrices
    layers = [TableInput(workload.widths[0])] if workload.kind == "recipe" else []
    for number, (inputs, outputs) in enumerate(hidden):
        linear = nn.Linear(inputs, outputs)
        if workload.kind == "plain":
            layers += [linear, nn.ReLU()]
        elif workload.kind == "recipe":
            layers += [linear, nn.SiLU(), nn.Dropout(RECIPE["dropout"])]
        else:
            block = [linear, nn.LayerNorm(outputs), nn.GELU(), nn.Dropout(DROPOUT)]
            layers += [Residual(*block)] if number else block
    return nn.Sequential(*layers, nn.Linear(*last))


def optimizers(workload, net):
    if workload.optimizer != "muon":
        kind = torch.optim.SGD if workload.optimizer == "sgd" else torch.optim.Adam
        return [kind(net.parameters(), workload.lr, fused=True)]
    *hidden, last = [layer.weight for layer in net if isinstance(layer, nn.Linear)]
    rest = [p for p in net.parameters() if all(p is not w for w in (*hidden, last))]
    groups = [{"params": [last]}, {"params": rest, "weight_decay": 0}]
    return [
        torch.optim.Muon(hidden, workload.lr, RECIPE["decay"], momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(groups, workload.lr, (0.9, 0.95), weight_decay=RECIPE["decay"], fused=True),
    ]


def runner(workload, X, y, compiled=None, device="cpu", precision="float32"):
    torch.manual_seed(0)
    net, X, y = (part.to(device) for part in (network(workload), torch.from_numpy(X), torch.from_numpy(y)))
    start = copy.deepcopy(net.state_dict())

    def loss_of(x, target):
        with torch.autocast("cpu", torch.bfloat16) if precision == "bfloat16" else contextlib.nullcontext():
            return nn.functional.cross_entropy(net(x), target)

    if compiled:
        torch._dynamo.config.recompile_limit = 256  # Every workload compiles this one function.
        loss_of = torch.compile(loss_of, dynamic=False, mode=compiled)

    def train(epochs):
        net.load_state_dict(start)
        steppers = optimizers(workload, net)
        for _ in range(epochs):
            total = 0.0
            for rows in torch.randperm(len(X), device=device).split(workload.batch):
                loss = loss_of(X.index_select(0, rows), y[rows])
                loss.backward()
                if workload.kind == "deep":
                    nn.utils.clip_grad_norm_(net.parameters(), CLIP_NORM, foreach=True)
                for optimizer in steppers:
                    optimizer.step()
                    optimizer.zero_grad()
                total += loss.item() * len(rows) if device == "cpu" else loss.detach() * len(rows)
        return float(total) / len(X)

    return train

"""Each runner is made from (workload, X, y), and gives a function that trains from the start for some
epochs and returns the last epoch's training loss."""

import lamella
from benchmarks.speed.workloads import CLIP_NORM, DROPOUT, RECIPE
from lamella import losses, nn, optim


def network(workload):
    *hidden, last = workload.matrices
    layers = []
    if workload.kind == "recipe":
        columns = workload.widths[0]
        layers.append(
            nn.TableInput(columns, range(columns), (), RECIPE["embedding"], RECIPE["bins"], RECIPE["column_dropout"])
        )
    for number, (inputs, outputs) in enumerate(hidden):
        linear = nn.Linear(inputs, outputs)
        if workload.kind == "plain":
            layers += [linear, nn.ReLU()]
        elif workload.kind == "recipe":
            layers += [linear, nn.SiLU(), nn.Dropout(RECIPE["dropout"])]
        else:
            block = [linear, nn.LayerNorm(outputs), nn.GELU(), nn.Dropout(DROPOUT)]
            layers += [nn.Residual(*block)] if number else block
    return nn.Sequential(*layers, nn.Linear(*last))


def runner(workload, X, y, engine="native", **options):
    def train(epochs):
        if workload.optimizer == "muon":
            optimizer = optim.Muon(workload.lr, weight_decay=RECIPE["decay"])
        else:
            kind = optim.SGD if workload.optimizer == "sgd" else optim.Adam
            optimizer = kind(workload.lr, clip_norm=CLIP_NORM if workload.kind == "deep" else None)
        history = lamella.fit(
            network(workload), X, y, loss=losses.CrossEntropy(), optimizer=optimizer, epochs=epochs,
            batch_size=workload.batch, engine=engine, progress=False, seed=0, **options,
        )  # fmt: skip
        return history[-1]["loss"]

    return train

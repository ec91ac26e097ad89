"""Run by torchrun, or alone: python distributed_job.py FOLDER [crash | own-data]"""

import os
import signal
import sys
from pathlib import Path

import numpy as np

import lamella
from lamella import losses, nn, optim
from lamella.training.checkpoint import Checkpoint


def train(folder, mode=None):
    rank, rng = int(os.environ.get("RANK", 0)), np.random.default_rng(0)
    X = rng.standard_normal((129, 4))  # batches of 32 leave one row, which only one process gets
    y = (X[:, 0] + rng.standard_normal(129) > 0).astype(int)
    net = nn.Sequential(nn.Linear(4, 16, bias=False), nn.BatchNorm1d(16), nn.Tanh(), nn.Dropout(0.2), nn.Linear(16, 2))

    def crash(run):
        if mode == "crash" and rank == 1 and len(run.history) == 3:
            os.kill(os.getpid(), signal.SIGKILL)

    history = lamella.fit(
        net.initialize(seed=rank),  # the first process's weights must win
        X + rank * (mode == "own-data"),
        y,
        loss=losses.CrossEntropy([1, 2]),
        optimizer=optim.SGD(0.2, momentum=0.5, clip_norm=1),
        epochs=100,
        seed=rank,  # and so must its seed
        batch_size=32,
        validation=(X[:51], y[::-1][:51]),
        metrics={"spread": lambda y, output: output.std()},
        early_stopping=lamella.EarlyStopping(patience=5),
        checkpoint=folder / "checkpoint",
        callbacks=[crash, lambda run: run.is_first and print("epoch", len(run.history), flush=True)],
        engine="torch",
    )
    np.savez(folder / f"rank-{rank}", **net.state_dict(), loss=history["loss"], spread=history["validation_spread"])


if __name__ == "__main__":
    Checkpoint.due = True
    train(Path(sys.argv[1]), *sys.argv[2:])

"""Whole processes, from start to exit."""

import compileall
import functools
import subprocess
import sys
from pathlib import Path
from statistics import median

import lamella
from benchmarks.speed.timing import header, in_turns, row

PLAIN = "--recipe plain --hidden 64 --activation relu --optimizer sgd --lr 0.1 --epochs 10 --batch-size 256"


def compare(options):
    compileall.compile_dir(Path(lamella.__file__).parent, quiet=1)  # as pip does, unless the install is editable
    commands = {
        "`import numpy`": ["-c", "import numpy"],
        "`import lamella`": ["-c", "import lamella"],
        "`from lamella import fit, losses, nn, optim`": ["-c", "from lamella import fit, losses, nn, optim"],
        "Fashion-MNIST, `lamella train`": [
            "-m",
            "lamella",
            "train",
            options.fashion,
            *PLAIN.split(),
            "--init=normal:0.01",
        ],
        "Fashion-MNIST, PyTorch script": ["-m", "benchmarks.speed.fashion_in_torch", options.fashion],
    }
    run = functools.partial(subprocess.run, check=True, capture_output=True)
    times = in_turns(
        {name: functools.partial(run, [sys.executable, *words]) for name, words in commands.items()}, options.rounds
    )
    header("Process", "Seconds")
    for name, values in times.items():
        row(name, f"{median(values):.2f}")

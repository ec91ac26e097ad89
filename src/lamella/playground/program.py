"""The Python program that repeats a run. A user's text enters it only through `repr`, so it stays text."""

import inspect
import re

from lamella.playground.experiment import Experiment, optimizer_for
from lamella.playground.problems import PROBLEMS

_PROGRAM = '''"""A run from Lamella's playground."""

import numpy as np

import lamella
from lamella import losses, nn, optim
{data}
net = nn.Sequential(
{layers}
).initialize({init}seed={seed})
history = lamella.fit(
    net,
    X[{held_out}:],
    y[{held_out}:],
    loss=losses.{loss}(),
    optimizer=optim.{optimizer},
    epochs={epochs},
    batch_size={batch},
    validation=(X[:{held_out}], y[:{held_out}]),
    seed={seed},
    engine="native",
)
print(history, *history.diagnose(), sep="\\n")
lamella.save({model}, "playground.lamella")
'''
_BUILT_IN = """

{function}

X, y = {name}(rows={rows}, noise={noise}, rng=np.random.default_rng({seed}))
"""
_TABLE = """from lamella.playground.tables import Columns, Standardizer, in_own_units

columns = Columns.read({file!r})  # Put the table beside this program.
X, y = columns.rows({first!r}, {second!r}, {target!r}, np.random.default_rng({seed}))
X, y = X[:{rows}], y[:{rows}]
inputs = Standardizer(X[{held_out}:])
X = inputs(X)
"""
_TARGET = """target = Standardizer(y[{held_out}:])
y = target(y)
"""
_CLASSES = "classes = {classes!r}  # in the order of the outputs. With two, a positive output means the second.\n"


def program_for(experiment: Experiment) -> str:
    """It trains for the epochs that have been run, or before the first, for all."""
    settings = experiment.settings
    data = experiment.data
    held_out = len(data.validation[1])
    words = vars(settings) | {"held_out": held_out, "rows": held_out + len(data.training[1])}
    if data.inputs:
        words |= {"file": settings.table.partition("/")[2], "classes": data.classes}
        words["data"] = (_TABLE + (_TARGET if data.target else _CLASSES)).format(**words)
        words["model"] = "in_own_units(net, inputs, target)" if data.target else "in_own_units(net, inputs)"
    else:
        _, *body = inspect.getsourcelines(PROBLEMS[settings.data])[0]
        function = "".join([f"def {settings.data}(rows, noise, rng):\n", *body])
        words |= {"data": _BUILT_IN.format(**words, function=function, name=settings.data), "model": "net"}
    kind, arguments = optimizer_for(settings)
    lines = [f"    {', '.join(map(repr, block))}," for block in experiment.blocks]
    words |= {
        "layers": re.sub(r"\b(?=[A-Z]\w*\()", "nn.", "\n".join(lines)),
        "init": f"{experiment.init!r}, " if experiment.init else "",
        "loss": type(experiment.loss).__name__,
        "optimizer": f"{kind.__name__}({', '.join(f'{name}={value}' for name, value in arguments.items())})",
        "epochs": experiment.history.diverged_in or experiment.epoch or settings.epochs,
    }
    return _PROGRAM.format(**words)

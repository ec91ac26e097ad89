"""One run: its rows, its network, and its history so far."""

from dataclasses import dataclass, field, replace

import numpy as np

import lamella
from lamella import losses, nn, optim
from lamella.hints import Keywords
from lamella.playground.problems import CLASSES, PROBLEMS, Rows
from lamella.playground.settings import Settings
from lamella.playground.tables import Columns, Standardizer, in_own_units

VALIDATION_ROWS = 300
_MOST_SECONDS = 0.15  # of training, between two pictures
_GROWTH = 25  # A picture comes after so small a share of the epochs so far, so that the start can be followed.


@dataclass(frozen=True)
class Data:
    training: Rows
    validation: Rows
    classes: list[str]  # none, for a target that is a number
    names: list[str] = field(default_factory=lambda: ["x₁", "x₂", "y"])  # of the two inputs and the target
    inputs: Standardizer | None = None
    target: Standardizer | None = None

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1


def _parts(X: np.ndarray, y: np.ndarray, held_out: int) -> tuple[Rows, Rows]:
    return (X[held_out:], y[held_out:]), (X[:held_out], y[:held_out])


def data_for(settings: Settings, columns: Columns | None) -> Data:
    rng = np.random.default_rng(settings.seed)
    if columns is None:
        X, y = PROBLEMS[settings.data](VALIDATION_ROWS + settings.rows, settings.noise, rng)
        return Data(*_parts(X, y, VALIDATION_ROWS), CLASSES[settings.data])
    names = [settings.first, settings.second, settings.target]
    X, y = columns.rows(settings.first, settings.second, settings.target, rng)
    held_out = min(len(y) // 4, VALIDATION_ROWS)
    X, y = X[: held_out + settings.rows], y[: held_out + settings.rows]
    classes = columns.classes.get(settings.target, [])
    inputs = Standardizer(X[held_out:])
    target = None if classes else Standardizer(y[held_out:])
    return Data(*_parts(inputs(X), target(y) if target else y, held_out), classes, names, inputs, target)


def blocks_for(settings: Settings, inputs: int, outputs: int) -> list[list[nn.Layer]]:
    """The layers that make each hidden layer, and then the output."""
    blocks: list[list[nn.Layer]] = []
    for width in settings.widths:
        block: list[nn.Layer] = [nn.Linear(inputs, width)]
        if settings.normalization != "none":
            block.append(nn.LayerNorm(width) if settings.normalization == "layer" else nn.BatchNorm1d(width))
        block.append(nn.activation(settings.activation))
        if settings.dropout:
            block.append(nn.Dropout(settings.dropout))
        is_linked = settings.residual == "yes" and width == inputs
        blocks.append([nn.Residual(*block)] if is_linked else block)
        inputs = width
    return [*blocks, [nn.Linear(inputs, outputs)]]


def optimizer_for(settings: Settings) -> tuple[type[optim.Optimizer], Keywords]:
    """The class and its arguments, which the program to take away repeats."""
    kind = {"adam": optim.Adam, "muon": optim.Muon}.get(settings.optimizer, optim.SGD)
    arguments = {"lr": settings.rate, "weight_decay": settings.decay}
    arguments |= {"momentum": 0.9} if settings.optimizer == "momentum" else {}
    return kind, arguments | ({"clip_norm": settings.clip} if settings.clip else {})


class Experiment:
    """Each `advance` is a call of `lamella.fit`. Together they do what one call for all the epochs would."""

    def __init__(self, settings: Settings, columns: Columns | None = None) -> None:
        self.settings = settings
        self.data = data = data_for(settings, columns)
        self.blocks = blocks_for(settings, data.training[0].shape[1], data.outputs)
        self.net = nn.Sequential(*(layer for block in self.blocks for layer in block))
        self.init = None if settings.init == "default" else settings.init
        self.net.initialize(self.init, settings.seed)
        kinds = {0: losses.MSE, 2: losses.BinaryCrossEntropy}
        self.loss: losses.Loss = kinds.get(len(data.classes), losses.CrossEntropy)()
        kind, arguments = optimizer_for(settings)
        self.optimizer = kind(**arguments)
        self.history = lamella.History()

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def is_over(self) -> bool:
        return self.history.diverged_in is not None or self.epoch >= self.settings.epochs

    def paced_epochs(self) -> int:
        seconds = min((record["seconds"] for record in self.history[-3:]), default=np.inf)
        return max(1, min(self.epoch // _GROWTH, int(_MOST_SECONDS / seconds)))

    def advance(self, epochs: int) -> None:
        if self.is_over:
            return
        try:
            latest = lamella.fit(
                self.net,
                *self.data.training,
                loss=self.loss,
                optimizer=self.optimizer,
                epochs=min(epochs, self.settings.epochs - self.epoch),
                batch_size=self.settings.batch,
                validation=self.data.validation,
                seed=self.settings.seed,
                engine="native",
                threads=1,
                progress=False,
            )
        except lamella.DivergenceError as error:
            latest = error.history
        earlier = self.history
        setup = earlier.setup | latest.setup | {"epochs": self.settings.epochs}
        records = earlier.records + latest.records
        self.history = replace(latest, records=records, start=earlier.start or latest.start, setup=setup)

    def model(self) -> nn.Layer:
        """What is saved. It takes the rows as the user has them."""
        return in_own_units(self.net, self.data.inputs, self.data.target) if self.data.inputs else self.net


def warm_up() -> None:
    """Compile the first run, and import what the digits need, before the user asks for either."""
    Experiment(Settings()).advance(1)
    Experiment(Settings(data="digits"))

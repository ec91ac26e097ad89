"""What a user can set. The page builds its form from `CONTROLS`, and keeps the values in its address."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace

from lamella.checks import check_choice, check_float
from lamella.hints import Keywords
from lamella.playground.problems import PROBLEMS

MOST_LAYERS = 10
MOST_UNITS = 64
MOST_EPOCHS = 5000


@dataclass(frozen=True)
class Settings:
    data: str = "circles"
    rows: int = 200  # to train on
    noise: float = 0.1
    layers: str = "6,4"
    activation: str = "tanh"
    init: str = "default"
    dropout: float = 0.0
    normalization: str = "none"
    residual: str = "no"
    optimizer: str = "sgd"
    rate: float = 0.1
    batch: int = 16
    decay: float = 0.0
    clip: float = 0.0
    epochs: int = 500
    seed: int = 0
    # With `data` as "table": the opened table's key, which ends in its file's name, and three of its columns.
    table: str = ""
    first: str = ""
    second: str = ""
    target: str = ""

    @property
    def widths(self) -> list[int]:
        return [int(width) for width in re.findall(r"\d+", self.layers)]

    def changed(self, texts: Mapping[str, object]) -> "Settings":
        """With these values, which may be texts from an address. Other names are passed over."""
        given = {field.name: str(texts[field.name]) for field in fields(self) if field.name in texts}
        values: Keywords = {
            name: CONTROLS[name].parsed(text) if name in CONTROLS else text for name, text in given.items()
        }
        return replace(self, **values)


@dataclass(frozen=True)
class Choice:
    group: str
    label: str
    offered: dict[str, str]  # each value, with its words

    def parsed(self, text: str) -> object:
        return check_choice(self.label, text, {value: value for value in self.offered})


@dataclass(frozen=True)
class Number:
    """An address, or the advice, may give any number between the first and the last that are offered."""

    group: str
    label: str
    offered: tuple[float, ...]

    def parsed(self, text: str) -> object:
        low, high = self.offered[0], self.offered[-1]
        try:
            value = type(high)(text)
            check_float(self.label, value, f"[{low}, {high}]")
            return value
        except ValueError:
            kind = "a whole number" if isinstance(high, int) else "a number"
            raise ValueError(f"{self.label} must be {kind} from {low:g} to {high:g}; got {text[:30]!r}.") from None


@dataclass(frozen=True)
class Widths:
    group: str
    label: str
    most_layers: int = MOST_LAYERS
    most_units: int = MOST_UNITS

    def parsed(self, text: str) -> object:
        widths = text.replace(",", " ").split()
        if len(widths) > MOST_LAYERS or not set(widths) <= set(map(str, range(1, MOST_UNITS + 1))):
            raise ValueError(f"A network here has up to {MOST_LAYERS} hidden layers, of 1 to {MOST_UNITS} units each.")
        return ",".join(widths)


_DATA = {name: name.capitalize() for name in PROBLEMS} | {"xor": "XOR", "table": "Your table"}
_ACTIVATIONS = {name.lower(): name for name in ("Tanh", "Sigmoid", "ReLU", "LeakyReLU", "GELU", "Sine", "Identity")}
_STARTS = {"default": "PyTorch's", "xavier": "Xavier", "he": "He", "lecun": "LeCun"}
_STARTS |= {"normal:0.01": "Tiny", "normal:1": "Large", "constant:0.3": "All the same"}
_OPTIMIZERS = {"sgd": "SGD", "momentum": "Momentum", "adam": "Adam", "muon": "Muon"}

CONTROLS: dict[str, Choice | Number | Widths] = {
    "data": Choice("Data", "Problem", _DATA),
    "rows": Number("Data", "Training rows", (10, 20, 40, 100, 200, 500, 1000, 2000)),
    "noise": Number("Data", "Noise", (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)),
    "layers": Widths("Network", "Hidden layers"),
    "activation": Choice("Network", "Activation", _ACTIVATIONS),
    "init": Choice("Network", "Starting weights", _STARTS),
    "dropout": Number("Network", "Dropout", (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)),
    "normalization": Choice("Network", "Normalisation", {"none": "None", "layer": "LayerNorm", "batch": "BatchNorm"}),
    "residual": Choice("Network", "Residual links", {"no": "No", "yes": "Equal widths"}),
    "optimizer": Choice("Training", "Optimiser", _OPTIMIZERS),
    "rate": Number("Training", "Rate", (1e-5, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)),
    "batch": Number("Training", "Batch size", (1, 4, 8, 16, 32, 64, 256, 2000)),
    "decay": Number("Training", "Weight decay", (0.0, 1e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)),
    "clip": Number("Training", "Clip (0 is off)", (0.0, 0.1, 0.3, 1.0, 3.0, 10.0)),
    "epochs": Number("Training", "Epochs", (1, 10, 30, 100, 300, 500, 1000, 2000, MOST_EPOCHS)),
    "seed": Number("Training", "Seed", (0, 1, 2, 3, 4, 5, 9999)),
}

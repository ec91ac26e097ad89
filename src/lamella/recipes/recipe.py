"""A recipe says how one member is built and trained, with nothing left open."""

from dataclasses import dataclass

from lamella import schema
from lamella.features.encoders.encoder import InputStage
from lamella.nn.init import Initializer
from lamella.optim.muon import Coefficients


@dataclass(frozen=True)
class Architecture:
    inputs: InputStage
    hidden: tuple[int, ...]  # the widths of the hidden layers
    dropout: tuple[float, ...]  # a rate for each of them
    activation: str
    normalization: str  # "none", "batch" or "layer"
    residual: bool
    init: Initializer | str


@dataclass(frozen=True)
class Solver:
    name: str  # "muon", "adamw", "adam", "sgd" or "lbfgs"
    epochs: int
    batch_size: int
    shuffle: bool
    rate: float
    schedule: str  # "cosine", "constant", "invscaling" or "adaptive"
    power_t: float
    momentum: float
    nesterov: bool
    betas: tuple[float, float]
    epsilon: float
    ns_steps: tuple[Coefficients, ...]  # Muon's steps of orthogonalisation
    alpha: float
    weight_decay: float
    clip_norm: float | None
    average_epochs: float  # the span of the running average of the weights, or 0 for none
    max_fun: int
    precision: str  # of the matrix products: "float32", "bfloat16", or "auto" for the faster


@dataclass(frozen=True)
class Stopping:
    held_out: float  # the share of the rows that the member does not train on
    early: bool  # Whether those rows choose its best epoch, and are not only scored.
    metric: str  # "loss", "calibrated_loss" or "accuracy". A regression always goes by its loss.
    patience: float  # It is a number of epochs, or infinite.
    tolerance: float


@dataclass(frozen=True)
class Recipe:
    name: str  # "table", "image" or "plain"
    members: int  # how many are trained alike
    loss: str | None
    quantile: float
    architecture: Architecture
    solver: Solver
    stopping: Stopping


_INPUT_STAGE = {"dropout": schema.NUMBER, "embedding_dim": schema.WHOLE, "bins": schema.WHOLE, "shift": schema.NUMBER}
_ARCHITECTURE = {
    "inputs": schema.record(InputStage, _INPUT_STAGE),
    "hidden": schema.sequence(schema.WHOLE, tuple),
    "dropout": schema.sequence(schema.NUMBER, tuple),
    "activation": schema.TEXT,
    "normalization": schema.TEXT,
    "residual": schema.FLAG,
    "init": schema.PLAIN,
}
_SOLVER = {
    **dict.fromkeys(("name", "schedule", "precision"), schema.TEXT),
    **dict.fromkeys(("epochs", "batch_size", "max_fun"), schema.WHOLE),
    **dict.fromkeys(("shuffle", "nesterov"), schema.FLAG),
    **dict.fromkeys(("rate", "power_t", "momentum", "epsilon"), schema.NUMBER),
    **dict.fromkeys(("alpha", "weight_decay", "average_epochs"), schema.NUMBER),
    "ns_steps": schema.sequence(schema.sequence(schema.NUMBER, tuple), tuple),
    "betas": schema.sequence(schema.NUMBER, tuple),
    "clip_norm": schema.optional(schema.NUMBER),
}
_STOPPING = {
    "held_out": schema.NUMBER,
    "early": schema.FLAG,
    "metric": schema.TEXT,
    "patience": schema.NUMBER,
    "tolerance": schema.NUMBER,
}
RECIPE = schema.record(
    Recipe,
    {
        "name": schema.TEXT,
        "members": schema.WHOLE,
        "loss": schema.optional(schema.TEXT),
        "quantile": schema.NUMBER,
        "architecture": schema.record(Architecture, _ARCHITECTURE),
        "solver": schema.record(Solver, _SOLVER),
        "stopping": schema.record(Stopping, _STOPPING),
    },
)

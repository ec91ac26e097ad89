"""A finding, and its advice in the words of the interface in use."""

from collections.abc import Callable
from dataclasses import dataclass

from lamella.hints import Keywords

_BUILDING_BLOCKS = {
    "hidden_layer_sizes": "hidden widths of {}",
    "learning_rate_init": "lr={}",
    "max_iter": "epochs={}",
    "solver": "optim.Adam",
    "activation": "nn.activation({!r})",
    "init": "net.initialize({!r})",
    "dropout": "nn.Dropout({})",
    "normalization": "nn.LayerNorm before each activation",
    "early_stopping": "early_stopping=lamella.EarlyStopping()",
    "alpha": "l2={}",
}


@dataclass(frozen=True)
class Finding:
    """`options` are the estimator options that the advice comes to: `model.set_params(**finding.options)`."""

    kind: str
    evidence: str
    advice: str
    options: Keywords

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ').capitalize()}. {self.evidence} {self.advice}"


def _as_estimator_options(options: Keywords) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in options.items())


def _as_building_blocks(options: Keywords) -> str:
    return ", ".join(_BUILDING_BLOCKS.get(name, name + "={!r}").format(value) for name, value in options.items())


Spelling = Callable[[Keywords], str]
SPELLINGS: dict[str, Spelling] = {"estimator": _as_estimator_options, "fit": _as_building_blocks}

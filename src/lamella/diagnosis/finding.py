"""A finding, and its advice in the words of the interface in use."""

from dataclasses import dataclass
from typing import Any

_FLAGS = {"hidden_layer_sizes": "hidden", "learning_rate_init": "lr", "max_iter": "epochs", "solver": "optimizer"}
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
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.kind.replace('_', ' ').capitalize()}. {self.evidence} {self.advice}"


def spelled(options: dict[str, Any], interface: str) -> str:
    """`interface` is "estimator", "command" or "fit"."""
    if interface == "command":
        values = {
            k: ",".join(map(str, v)) if isinstance(v, tuple) else "" if v is True else v for k, v in options.items()
        }
        return " ".join(f"--{_FLAGS.get(k, k).replace('_', '-')} {v}".strip() for k, v in values.items())
    forms = _BUILDING_BLOCKS if interface == "fit" else {}
    return ", ".join(forms.get(name, name + "={!r}").format(value) for name, value in options.items())

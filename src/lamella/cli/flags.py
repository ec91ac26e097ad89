"""The library's options under the command line's names, for advice and for messages."""

import re

from lamella.hints import Keywords

_FLAGS = {
    "hidden_layer_sizes": "--hidden",
    "learning_rate_init": "--lr",
    "max_iter": "--epochs",
    "solver": "--optimizer",
    "n_members": "--members",
    "ignored_features": "--ignore",
    "categorical_features": "--categorical",
    "text_features": "--text",
    "monotonic_cst": "--increasing or --decreasing",
    "class_weight": "--balanced",
    "n_jobs": "--threads",
}
_PLAINLY_OPTIONS = [*(name for name in _FLAGS if "_" in name), "batch_size", "weight_decay", "clip_norm", "date_order"]


def _flag(name: str) -> str:
    return _FLAGS.get(name, f"--{name.replace('_', '-')}")


def as_flags(options: Keywords) -> str:
    words = []
    for name, value in options.items():
        words.append(_flag(name))
        if value is not True:
            words.append(",".join(map(str, value)) if isinstance(value, tuple) else str(value))
    return " ".join(words)


def with_flags(message: str) -> str:
    """A library message such as "Give read_table(decimal=',')" becomes "Give --decimal ','"."""
    message = re.sub(r"read_table\((\w+)=([^)]*)\)", lambda match: f"{_flag(match[1])} {match[2]}".strip(), message)
    # A name in quotes is a column's.
    return re.sub(rf"(?<!['\w-])({'|'.join(_PLAINLY_OPTIONS)})\b(?!')", lambda match: _flag(match[1]), message)

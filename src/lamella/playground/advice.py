"""The run's diagnosis, with its advice as changes to the page's settings."""

from collections.abc import Mapping, Sequence

from lamella.hints import Keywords
from lamella.playground.experiment import Experiment
from lamella.playground.settings import CONTROLS, MOST_UNITS, Choice, Number, Settings

_SETTLING = 30  # epochs. Before then, every run would be told that it has not learned much.
_EARLY = ("exploding_gradients", "vanishing_gradients", "symmetric_units")  # These show from the start.
_OF_THE_END = ("underfitting", "no_better_than_baseline")  # A run that is still learning may outgrow these.
_SETTINGS = {"learning_rate_init": "rate", "max_iter": "epochs", "solver": "optimizer", "weight_decay": "decay"}
_SETTINGS |= {"clip_norm": "clip", "hidden_layer_sizes": "layers"}


def _changes(options: Keywords, experiment: Experiment) -> Keywords:
    """From a finding's estimator options. Those that the page lacks, or has already, are left out."""
    changes = {_SETTINGS.get(name, name): value for name, value in options.items()}
    if "layers" in changes:
        changes["layers"] = ",".join(str(min(width, MOST_UNITS)) for width in changes["layers"])
    for name, value in changes.items():
        if isinstance(control := CONTROLS.get(name), Number):
            changes[name] = min(max(value, control.offered[0]), control.offered[-1])
    settings: Settings = experiment.settings
    return {name: value for name, value in changes.items() if name in CONTROLS and value != getattr(settings, name)}


def _in_words(changes: Keywords) -> str:
    controls = [(CONTROLS[name], value) for name, value in changes.items()]
    pairs = [
        (c.label.partition(" (")[0], c.offered[value] if isinstance(c, Choice) else value) for c, value in controls
    ]
    return "; ".join(f"{label.lower()} {value}" for label, value in pairs) or "these settings go no further"


def _has_stalled(experiment: Experiment) -> bool:
    """Whether the run is over, or its loss has hardly fallen in the second half of its epochs so far."""
    losses = experiment.history["loss"]
    return experiment.is_over or losses[-1] > 0.98 * losses[len(losses) // 2]


def findings(experiment: Experiment) -> Sequence[Mapping[str, object]] | None:
    """None while it is too early to say that all is well."""
    found = experiment.history.diagnose(lambda options: _in_words(_changes(options, experiment)))
    is_settled = experiment.is_over or experiment.epoch >= _SETTLING
    shown = [
        {
            "title": finding.kind.replace("_", " ").capitalize(),
            "text": f"{finding.evidence} {finding.advice}",
            "changes": _changes(finding.options, experiment),
        }
        for finding in found
        if finding.kind in _EARLY or (is_settled and (finding.kind not in _OF_THE_END or _has_stalled(experiment)))
    ]
    return shown if shown or (is_settled and not found) else None

"""One rule for each kind of finding. docs/diagnosis.md says how well they do."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from lamella.diagnosis.finding import Finding, Spelling
from lamella.hints import Keywords, Record

Layers = dict[str, dict[str, float]]
Verdict = tuple[str, str, Keywords] | None  # evidence, advice, options

_LARGE_INPUT = 10
_LARGE_LOSS = 100
_LITTLE_LEFT = 0.02  # of a constant guess's loss
_LASTING = 2  # epochs
_NEARLY_ALL = 0.96  # of the rows
_BOUNDED = ("sigmoid", "tanh")


@dataclass(frozen=True)
class Facts:
    records: list[Record]
    start: Layers
    setup: Keywords
    best_epoch: int | None
    diverged_in: int | None

    @property
    def kept(self) -> Record:
        """The epoch whose weights the network has."""
        return next((r for r in self.records if r["epoch"] == self.best_epoch), self.records[-1])

    @property
    def baseline(self) -> float:
        return self.setup.get("baseline") or math.nan  # every comparison with NaN is false

    @property
    def unlearned(self) -> float:
        """The lowest training loss, as a share of the baseline's."""
        return min(record["loss"] for record in self.records) / self.baseline

    @property
    def has_learned(self) -> bool:
        """Whether so little loss is left that idle units can have done no harm."""
        return self.kept["validation_loss" if "validation_loss" in self.kept else "loss"] < _LITTLE_LEFT * self.baseline

    def hidden(self, name: str) -> dict[str, float]:
        return {layer: values[name] for layer, values in list(self.kept.get("layers", {}).items())[:-1]}

    def calmer(self) -> Keywords:
        """A sound start and a modest rate."""
        usual = {"sgd": 0.01, "muon": 0.01}.get(self.setup["solver"], 0.003)
        init = "xavier" if self.setup["activation"] in _BOUNDED else "lecun"
        return {"init": init, "learning_rate_init": usual} if self.setup["lr"] > usual else {"init": init}


def _flow(layers: Layers) -> float:
    """The error that reaches the first layer, relative to that at the last."""
    errors = [values["error"] for values in layers.values()]
    return errors[0] / errors[-1] if len(errors) > 1 and errors[-1] else math.nan


def exploding_gradients(run: Facts) -> Verdict:
    losses = [record["loss"] for record in run.records]
    # A first loss near that of an output of zero is only where training starts, however far above the baseline.
    if losses and losses[0] < 3 * (at_zero := run.setup.get("zero_output_loss", 0)):
        losses = [loss for before, loss in itertools.pairwise(losses) if loss > max(1.5 * before, at_zero)]
    worst = max(losses, default=0.0) / run.baseline
    if run.diverged_in:
        evidence = f"The loss stopped being finite in epoch {run.diverged_in}."
    elif worst > 8:
        evidence = f"The training loss reached {worst:.3g} times that of a constant guess."
    elif _flow(run.start) > 100:
        evidence = "The gradient grew on its way back."
    else:
        return None
    if _flow(run.start) > 3:
        evidence += f" At the start, the first layer's error was {_flow(run.start):.3g} times the last one's."
    options = run.calmer() | {"clip_norm": 1.0}
    if run.diverged_in and "learning_rate_init" not in options:
        options["learning_rate_init"] = float(f"{run.setup['lr'] / 3:.2g}")
    return evidence, "Start from smaller weights, take smaller steps, and clip", options


def vanishing_gradients(run: Facts) -> Verdict:
    first = _flow(run.start)
    last = _flow(run.records[-1].get("layers", {}))
    if not (first < 1e-3 and (last < 1e-3 or run.unlearned > 0.3)) or symmetric_units(run):
        return None
    evidence = (
        f"The error that reached the first of {len(run.start)} layers was {first:.2g} times that at the "
        f"last at the start, and {last:.2g} times at the end."
    )
    options: Keywords = {"activation": "relu", "init": "he"} | (
        {"solver": "adam"} if run.setup["solver"] == "sgd" else {}
    )
    options |= {"learning_rate_init": 0.001} if "solver" in options else {}
    return evidence, "Use an activation and a start that keep the signal's size", options


def symmetric_units(run: Facts) -> Verdict:
    twins = run.setup.get("twins") or {"": 0.0}
    layer = max(twins, key=twins.__getitem__)
    if twins[layer] < 0.5:
        return None
    evidence = f"{twins[layer]:.0%} of the units of layer {layer} have the same weights as another unit."
    return evidence, "Units that start alike stay alike, so start at random", {"init": "he"}


def dead_units(run: Facts) -> Verdict:
    dead = run.hidden("dead") or {"": 0.0}
    layer = max(dead, key=dead.__getitem__)
    if dead[layer] < 0.6 or run.has_learned or symmetric_units(run):
        return None
    evidence = f"{dead[layer]:.0%} of the units of layer {layer} were off for every sampled row."
    return (
        evidence,
        "Let a gradient through below zero, and start more gently",
        {"activation": "leakyrelu"} | run.calmer(),
    )


def saturated_units(run: Facts) -> Verdict:
    saturated = run.hidden("saturated") or {"": 0.0}
    layer = max(saturated, key=saturated.__getitem__)
    if saturated[layer] < 0.6 or run.has_learned:
        return None
    evidence = (
        f"{saturated[layer]:.0%} of the activations of layer {layer} lie at a bound, where the slope is nearly 0."
    )
    return evidence, "Keep the units' inputs small: scale the data, and start and step gently", run.calmer()


def overfitting(run: Facts) -> Verdict:
    kept = run.kept
    if "validation_loss" not in kept:
        return None
    lowest = min(run.records, key=lambda record: record.get("validation_loss", math.inf))
    scale = run.setup.get("validation_baseline") or run.records[0]["validation_loss"]
    # At a high rate, one epoch's loss may jump. A rise counts only if it has lasted.
    recent = [r for r in run.records if kept["epoch"] - _LASTING < r["epoch"] <= kept["epoch"]]
    rise = min(r.get("validation_loss", math.inf) for r in recent) - lowest["validation_loss"]
    gap = kept["validation_loss"] - kept["loss"]
    turned = rise > 0.1 * lowest["validation_loss"] + 0.01 * scale and kept["loss"] < lowest["loss"]
    # In a bag that stopped early, a low training loss does no harm: averaging cancels the noise that each member fits.
    is_stopped_bag = run.setup.get("members", 1) > 1 and bool(run.best_epoch)
    far_apart = gap > 0.35 * scale and not is_stopped_bag
    if not ((turned and gap > 0.03 * scale) or far_apart) or kept["loss"] > 0.7 * kept["validation_loss"]:
        return None
    evidence = f"The training loss is {kept['loss']:.3g}, but the validation loss is {kept['validation_loss']:.3g}."
    if turned:
        evidence += f" It was lowest, at {lowest['validation_loss']:.3g}, in epoch {lowest['epoch']}."
    options: Keywords = {} if run.best_epoch else {"early_stopping": True}
    if run.setup["widths"]:
        options["dropout"] = round(min(run.setup["dropout"] + 0.2, 0.7), 2)
    decay = max(2 * run.setup["weight_decay"], 0.001 if run.setup["solver"] == "sgd" else 0.1)
    options["weight_decay"] = float(f"{decay:.2g}")
    return evidence, "More rows would help most. Failing that, hold the network back", options


def _still_falling(run: Facts) -> float:
    """The share by which the loss fell over the last quarter of the run."""
    if run.kept is not run.records[-1]:
        return 0.0
    name = "validation_loss" if "validation_loss" in run.records[-1] else "loss"
    earlier = run.records[-1 - max(1, len(run.records) // 4)] if len(run.records) > 1 else {name: math.inf}
    return 1 - run.records[-1][name] / (earlier.get(name) or math.nan)


def underfitting(run: Facts) -> Verdict:
    setup = run.setup
    last = run.records[-1]
    floor = 0.15 if "accuracy" in last else 0.05  # a classifier that is always right still has some loss
    if not run.unlearned > floor or last.get("validation_loss", 0) > 1.5 * last["loss"]:
        return None
    if last.get("accuracy", 0) >= _NEARLY_ALL and run.unlearned < 0.7:  # It is right, and only not sure of itself.
        return None
    pattern = setup.get("pattern") or 0.0
    widths = setup["widths"]
    moved = sum(max((v["update"] for v in r.get("layers", {}).values()), default=math.inf) for r in run.records)
    signs = {
        f"Neighbouring rows share their errors (correlation {pattern:.2f}), so there is more to learn.": pattern > 0.25,
        "The loss was still falling when training ended.": _still_falling(run) > 0.04
        and run.unlearned > 0.15
        and setup.get("steps", 0) < 2000,
        f"No layer's weights moved by more than {moved:.1%}.": moved < 0.1,
        f"One hidden layer has only {min(widths, default=0)} units.": min(widths, default=9) <= 2
        and run.unlearned > 0.2,
    }
    if not any(signs.values()):
        return None
    share = f"{run.unlearned:.0%} of" if run.unlearned < 2 else f"{run.unlearned:.3g} times"
    evidence = f"The training loss is still {share} a constant guess's."
    options: Keywords = {"max_iter": max(3 * setup["epochs"], 50)}
    if min(widths, default=0) < 32:
        options["hidden_layer_sizes"] = tuple(max(width, 64) for width in widths or [64])
    if setup["activation"] == "identity":
        options["activation"] = "relu"
    if setup["lr"] < (usual := 0.01 if setup["solver"] == "sgd" else 0.001):
        options["learning_rate_init"] = usual
    limits = {"dropout": ("dropout", 0.3), "weight_decay": ("weight_decay", 0.01 if setup["solver"] == "sgd" else 1)}
    options |= {
        option: 0.0 for option, (key, limit) in (limits | {"alpha": ("l2", 0.002)}).items() if setup[key] > limit
    }
    return (
        " ".join([evidence, *(sign for sign in signs if signs[sign])]),
        "Give the network more time or room",
        options,
    )


def no_better_than_baseline(run: Facts) -> Verdict:
    held_out = "validation_loss" in run.kept
    part, loss = ("validation", run.kept["validation_loss"]) if held_out else ("training", run.kept["loss"])
    baseline = run.setup.get("validation_baseline" if held_out else "baseline") or math.nan
    if not loss > 0.98 * baseline:
        return None
    evidence = f"The {part} loss is {loss:.3g}, and a constant guess gives {baseline:.3g}."
    advice = "Mend any other finding first. If there is none, check that the targets belong to their rows"
    return evidence, advice + ", and that the columns say something about them", {}


_CAUSES = (exploding_gradients, vanishing_gradients, symmetric_units, dead_units, saturated_units)
_RULES: tuple[Callable[[Facts], Verdict], ...] = (*_CAUSES, overfitting, underfitting, no_better_than_baseline)


def _above_the_floor(run: Facts, prefix: str) -> Facts:
    """The rules compare losses by their ratios, so the loss of perfect outputs is taken off first."""
    floor = run.setup.get(f"{prefix}floor")
    if not floor:
        return run

    def lowered(figures: Keywords, *names: str) -> Keywords:
        return figures | {name: figures[name] - floor for name in names if figures.get(name) is not None}

    records = [lowered(record, f"{prefix}loss") for record in run.records]
    return replace(run, records=records, setup=lowered(run.setup, f"{prefix}baseline", f"{prefix}zero_output_loss"))


def _likelier_cause(run: Facts) -> str:
    """What to do about the data or the layers, where no option would mend the run."""
    if (size := next(iter(run.start.values()), {}).get("input", 0)) > _LARGE_INPUT:
        return f"scale the inputs to about 1: they are about {size:.0f}"
    if (at_zero := run.setup.get("zero_output_loss", 0)) > _LARGE_LOSS:
        return f"scale the targets to about 1: an output of zero has a loss of {at_zero:.3g}"
    return run.setup.get("suspect", "")


def diagnose(run: Facts, spelling: Spelling) -> list[Finding]:
    """Causes first, then their effects."""
    # Where the outputs are scaled afterwards, the loss that counts is the one after scaling.
    scaled = "validation_calibrated_loss"
    run = replace(run, records=[r | {"validation_loss": r[scaled]} if scaled in r else r for r in run.records])
    run = _above_the_floor(_above_the_floor(run, ""), "validation_")
    findings: list[Finding] = []
    for rule in _RULES if run.records and not run.diverged_in else (exploding_gradients,):
        if run.setup and (verdict := rule(run)):
            evidence, advice, options = verdict
            advice += f": {spelling(options)}." if options else "."
            if not findings and rule is not overfitting and (first := _likelier_cause(run)):
                advice = f"First {first}. If that fails: {advice}"
            findings.append(Finding(rule.__name__, evidence, advice, options))
    return findings

"""Plots of a run and of a model's predictions. Each draws on the matplotlib axis that it is given."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from lamella.hints import Keywords, Record
from lamella.model.reliability import reliability
from lamella.report.diagrams import decision_boundary, network
from lamella.report.style import BLUE, GREEN, GREY, ORANGE, log_scale, plot, shortened

Records = Iterable[Record]

__all__ = [
    "calibration",
    "confusion_matrix",
    "decision_boundary",
    "effects",
    "gradient_flow",
    "images",
    "importance",
    "learning_curves",
    "log_scale",
    "network",
    "residuals",
]

_MOST_CLASSES = 26
_LARGEST_DOT = 300  # square points


@plot
def learning_curves(ax: Axes, history: Records, metric: str = "loss") -> None:
    """The training and the validation loss of a history, by epoch."""
    records = list(history)
    values = []
    curves = {"": ("training", BLUE), "validation_": ("validation", ORANGE)}
    for prefix, (name, colour) in (curves | {"validation_calibrated_": ("validation, calibrated", GREEN)}).items():
        key = prefix + metric
        if points := [(record["epoch"], record[key]) for record in records if key in record]:
            ax.plot(*zip(*points, strict=True), label=name, color=colour, marker="." if len(points) < 20 else "")
            values += [value for _, value in points]
    if best := getattr(history, "best_epoch", None):
        ax.axvline(best, color=GREY, linestyle=":", label="weights kept")
    if values and min(values) > 0 and max(values) > 30 * min(values):
        log_scale(ax)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Epoch", ylabel=metric.capitalize())
    ax.legend()


@plot
def gradient_flow(ax: Axes, history: Records, statistic: str = "gradient") -> None:
    """A statistic by layer, at a few epochs. It may also be "error", "update" or "spread"."""
    # A record repeats the statistics of the last epoch that was measured.
    runs = itertools.groupby(history, lambda record: record.get("layers"))
    records = [next(same) for layers, same in runs if layers]
    picked = [records[i] for i in np.unique(np.linspace(0, len(records) - 1, 3).astype(int))] if records else []
    moments = {"start": getattr(history, "start", {})} | {f"epoch {r['epoch']}": r["layers"] for r in picked}
    for (name, layers), colour in zip(moments.items(), colormaps["viridis_r"](np.linspace(0.15, 1, 4)), strict=False):
        sizes = np.array([values.get(statistic, np.nan) for values in layers.values()])
        if np.isfinite(sizes).any():
            ax.plot(range(1, len(sizes) + 1), np.clip(sizes, 1e-30, 1e30), marker="o", label=name, color=colour)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Layer, from the input", ylabel=f"Size of the {statistic}")
    if ax.lines:
        log_scale(ax)
        ax.legend()


@plot
def confusion_matrix(ax: Axes, actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike = 1) -> None:
    """With many classes, it shows those in the most mistakes."""
    if np.ndim(predicted) != 1:
        raise ValueError("A confusion matrix takes a class for each row. From outputs, give outputs.argmax(axis=1).")
    labels, codes = np.unique(np.concatenate([np.asarray(actual), np.asarray(predicted)]), return_inverse=True)
    pairs = codes.reshape(2, -1)
    mistakes = np.bincount(pairs[:, pairs[0] != pairs[1]].ravel(), minlength=len(labels))
    shown = np.sort(np.argsort(-mistakes, kind="stable")[:_MOST_CLASSES])
    counts = np.zeros((len(shown), len(shown)))
    is_shown = np.isin(pairs, shown).all(axis=0)
    np.add.at(
        counts, tuple(np.searchsorted(shown, pairs[:, is_shown])), np.broadcast_to(weight, pairs.shape[1])[is_shown]
    )
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
    ax.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    size = float(np.clip(80 / len(shown), 5, 10))
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.55 else "black"
        ax.text(column, row, f"{counts[row, column]:.0f}", ha="center", va="center", color=colour, fontsize=size)
    names = [shortened(label, 14) for label in labels[shown]]
    slanted: Keywords = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 36 else {}
    ax.set_xticks(range(len(shown)), names, fontsize=size + 1, parse_math=False, **slanted)
    ax.set_yticks(range(len(shown)), names, fontsize=size + 1, parse_math=False)
    ax.set(
        xlabel="Predicted" + (f" ({len(shown)} of {len(labels)} classes)" * (len(shown) < len(labels))), ylabel="Actual"
    )


@plot
def calibration(ax: Axes, probability: ArrayLike, happened: ArrayLike, weight: ArrayLike = 1) -> None:
    """Rows in groups of like probability, against how often the thing then happened."""
    p = np.ravel(probability)
    claimed, observed, _ = reliability(p, np.ravel(happened), np.broadcast_to(np.ravel(weight), len(p)))
    top = min(1.1 * max(claimed.max(), observed.max()), 1)  # A rare class's points all lie near 0.
    ax.plot([0, top], [0, top], color=GREY, linestyle=":", label="perfect")
    ax.plot(claimed, observed, marker="o", color=BLUE, label="model")
    ax.set(xlabel="Predicted probability", ylabel="Observed share")
    ax.legend()


def _dots(ax: Axes, x: ArrayLike, y: ArrayLike, weight: ArrayLike) -> None:
    """A dot's area is in proportion to its row's weight."""
    areas = np.array(weight, np.float64)
    areas *= 9 / areas.mean()
    ax.scatter(x, y, s=np.minimum(areas, _LARGEST_DOT), alpha=0.5, color=BLUE, linewidths=0)
    ax.axhline(0, color=GREY, linestyle=":")


@plot
def residuals(ax: Axes, actual: ArrayLike, predicted: ArrayLike, weight: ArrayLike = 1) -> None:
    """Each row's error against its prediction."""
    x = np.ravel(predicted)
    errors = np.ravel(actual) - np.ravel(predicted)
    step = max(1, len(x) // 1500)
    _dots(ax, x[::step], errors[::step], np.broadcast_to(weight, len(x))[::step])
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel="Predicted", ylabel="Actual − predicted")


@plot
def importance(ax: Axes, by_column: Mapping[str, float], most: int = 15, label: str = "Importance") -> None:
    """A bar for each of the names whose values lie farthest from 0."""
    farthest = sorted(by_column.items(), key=lambda item: -abs(item[1]))[:most]
    top = sorted(farthest, key=lambda item: item[1])
    ax.barh(range(len(top)), [value for _, value in top], color=[BLUE if value >= 0 else ORANGE for _, value in top])
    ax.set_yticks(range(len(top)), [shortened(name, 24) for name, _ in top], parse_math=False)
    ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set(xlabel=label)


@plot
def effects(ax: Axes, values: ArrayLike, effect: ArrayLike, name: str = "Value", weight: ArrayLike = 1) -> None:
    """One column's Shapley values against its own values, with a point for each row."""
    _dots(ax, values, effect, weight)
    if np.asarray(values).dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    else:
        ax.xaxis.set_major_locator(MaxNLocator(5))
    ax.set_xlabel(shortened(name, 40), parse_math=False)
    ax.set(ylabel="Effect")


@plot
def images(ax: Axes, pictures: ArrayLike, captions: Sequence[object], across: int = 6) -> None:
    """A grid of images shaped (height, width), with channels first or last, or flat and square."""
    stack = np.asarray(pictures, np.float64)
    if stack.ndim == 2:
        side = round(stack.shape[1] ** 0.5)
        stack = stack.reshape(len(stack), side if side**2 == stack.shape[1] else 1, -1)
    if stack.ndim > 3:
        stack = np.moveaxis(stack, 1, -1) if stack.shape[1] < stack.shape[-1] else stack
        stack = stack if stack.shape[3:] == (3,) else stack.reshape(*stack.shape[:3], -1).mean(axis=3)
    stack = (stack - stack.min()) / (np.ptp(stack) or 1)
    lines = [[shortened(line, 14) for line in str(caption).split("\n")] for caption in captions]
    pitch = 1.12 + 0.18 * max(map(len, lines), default=1)
    for number, (picture, caption) in enumerate(zip(stack, lines, strict=True)):
        top = pitch * (number // across)
        left = 1.1 * (number % across)
        ax.imshow(picture, cmap="gray_r", vmin=0, vmax=1, extent=(left, left + 1, top + 1, top), interpolation="none")
        ax.text(left + 0.5, top + 1.04, "\n".join(caption), ha="center", va="top", fontsize=8)
    ax.set(xlim=(0, 1.1 * across), ylim=(pitch * -(-len(stack) // across), 0))
    ax.axis("off")

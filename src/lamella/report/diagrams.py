"""Pictures of a small network itself: where it puts each class, and its weights."""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from lamella import nn
from lamella.report.style import BLUE, GREY, ORANGE, plot, shortened

_GRID = 200  # points along each side
_MARKERS = "os^DvPX*<>"  # Shapes tell the classes apart where colours cannot.
_MOST_UNITS = 12  # that are drawn of a layer


def _predicted(model: Any, grid: np.ndarray, X: Any) -> np.ndarray:
    if isinstance(model, nn.Layer):
        output = model(grid)
        ends_in_a_probability = isinstance(list(model.named_layers())[-1][1], nn.Sigmoid)
        return output.argmax(axis=1) if output.shape[1] > 1 else output[:, 0] > 0.5 * ends_in_a_probability
    rows = type(X)(dict(zip(X.columns, grid.T, strict=True))) if hasattr(X, "columns") else grid
    return np.asarray(model.predict(rows))


@plot
def decision_boundary(ax: Axes, model: Any, X: ArrayLike, y: ArrayLike) -> None:
    """Rows of two numbers, over the class that a network or a classifier gives each point of the plane."""
    points = np.asarray(X, np.float64)
    if points.shape[1:] != (2,):
        raise ValueError(f"A decision boundary needs rows of two numbers; got the shape {points.shape}.")
    low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
    margin = 0.08 * np.where(high > low, high - low, 1)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T)
    predicted = _predicted(model, np.column_stack([across.ravel(), up.ravel()]), X).reshape(across.shape)
    labels = np.ravel(y)
    classes = np.union1d(labels, predicted)
    if len(classes) > len(_MARKERS):
        raise ValueError(f"A decision boundary shows up to {len(_MARKERS)} classes; got {len(classes):,} values.")
    for number, label in enumerate(classes):
        region = predicted == label
        if region.any():
            ax.contourf(across, up, region, [0.5, 1.5], colors=[f"C{number}"], alpha=0.15)
        if 0 < region.mean() < 1:
            ax.contour(across, up, region, [0.5], colors="black", linewidths=0.8)
        own = points[labels == label]
        ax.scatter(own[:, 0], own[:, 1], s=16, c=f"C{number}", marker=_MARKERS[number], label=shortened(label))
    ax.legend(frameon=True, fontsize=8)
    names = getattr(X, "columns", ["x₁", "x₂"])
    ax.set(xlabel=shortened(names[0]), ylabel=shortened(names[1]))


@plot
def network(ax: Axes, net: nn.Layer) -> None:
    """A chain of `Linear` layers, with a line for each weight. Its width is its size, and a negative one is dashed."""
    weights = [layer.weight for _, layer in net.named_layers() if isinstance(layer, nn.Linear)]
    if not weights or any(a.shape[0] != b.shape[1] for a, b in itertools.pairwise(weights)):
        raise ValueError("A diagram needs a chain of Linear layers, each with the last one's outputs as its inputs.")
    sizes = [weights[0].shape[1], *(len(matrix) for matrix in weights)]
    heights = [(shown - 1) / 2 - np.arange(shown) for shown in np.minimum(sizes, _MOST_UNITS)]
    largest = max(np.abs(matrix[:_MOST_UNITS, :_MOST_UNITS]).max() for matrix in weights) or 1
    for depth, matrix in enumerate(weights):
        shown = matrix[:_MOST_UNITS, :_MOST_UNITS].ravel()
        lines = [[(depth, start), (depth + 1, end)] for end in heights[depth + 1] for start in heights[depth]]
        colours = np.where(shown < 0, ORANGE, BLUE).tolist()
        styles = ["--" if weight < 0 else "-" for weight in shown]
        widths = 0.1 + 3 * np.abs(shown) / largest
        ax.add_collection(LineCollection(lines, linewidths=widths, colors=colours, linestyles=styles, alpha=0.7))
    for depth, units in enumerate(heights):
        ax.scatter(np.full(len(units), depth), units, s=130, color="white", edgecolors=GREY, zorder=3)
    names = ["Input", *["Hidden"] * (len(sizes) - 2), "Output"]
    counts = [f"{_MOST_UNITS} of {size}" if size > _MOST_UNITS else size for size in sizes]
    ax.set_xticks(range(len(sizes)), [f"{name}\n{count}" for name, count in zip(names, counts, strict=True)])
    ax.set(yticks=[])
    ax.margins(0.08)
    ax.spines[:].set_visible(False)

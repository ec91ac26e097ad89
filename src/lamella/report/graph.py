"""A computation graph, drawn from left to right."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes

from lamella.hints import Keywords
from lamella.report.style import GREY, ORANGE, plot

MOST_BOXES = 80


@dataclass(frozen=True)
class Box:
    name: str
    value: str
    gradient: str = ""
    sources: Sequence[int] = ()  # earlier boxes


@plot
def computation_graph(ax: Axes, boxes: Sequence[Box]) -> None:
    """Values flow to the right. Each box has its gradient below it."""
    if len(boxes) > MOST_BOXES:
        raise ValueError(f"This graph has {len(boxes):,} nodes, and at most {MOST_BOXES} can be drawn legibly.")
    depth = [0] * len(boxes)  # steps before the result
    for number in reversed(range(len(boxes))):
        for source in boxes[number].sources:
            depth[source] = max(depth[source], depth[number] + 1)
    columns = defaultdict(list)
    for number in sorted(range(len(boxes)), key=lambda number: not boxes[number].sources):
        columns[depth[number]].append(number)
    places = {number: (-level, -row) for level, numbers in columns.items() for row, number in enumerate(numbers)}
    size = min(10.0, 6.5 * ax.figure.bbox.width / ax.figure.dpi * ax.get_position().width / len(columns) + 1)
    labels = {}
    for number, box in enumerate(boxes):
        face = {"boxstyle": "round,pad=0.35", "facecolor": "#dbeafe" if box.sources else "#f3f4f6", "edgecolor": GREY}
        label = ax.text(*places[number], f"{box.name}\n{box.value}", ha="center", va="center", bbox=face, fontsize=size)
        labels[number] = label
        below: Keywords = {"xycoords": label, "xytext": (0, -7), "textcoords": "offset points"}
        ax.annotate(box.gradient, (0.5, 0), ha="center", va="top", color=ORANGE, fontsize=size, **below)
    for number, box in enumerate(boxes):
        for source in box.sources:
            bend = 0.25 if depth[source] - depth[number] > 1 else 0
            arrow = {
                "arrowstyle": "->",
                "color": GREY,
                "connectionstyle": f"arc3,rad={-bend}",
                "shrinkA": 5,
                "shrinkB": 5,
            }
            ax.annotate("", (0, 0.5), (1, 0.5), xycoords=labels[number], textcoords=labels[source], arrowprops=arrow)
    ax.set(xlim=(0.5 - len(columns), 0.5), ylim=(0.3 - max(map(len, columns.values())), 0.5))
    ax.axis("off")

"""What all the plots share."""

import functools
import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

P = ParamSpec("P")

BLUE = "#1d4ed8"
ORANGE = "#c2410c"
GREEN = "#0f766e"
GREY = "#6b7280"
_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei", "SimHei")


@functools.cache
def _settings() -> Any:
    installed = set(font_manager.get_font_names())
    return {
        "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed), "sans-serif"],
        "text.parse_math": False,  # a dollar sign in a name is a dollar sign
        "text.usetex": False,
        "svg.fonttype": "none",  # the browser draws the text, in any script
        "svg.hashsalt": "lamella",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREEN, "#7c3aed", "#ca8a04", "#db2777", GREY]),
        "legend.frameon": False,
    }


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_settings()):
        yield


def plot(function: Callable[P, object]) -> Callable[P, Axes]:
    """For a function that draws on its first argument, an axis. It returns that axis."""

    @functools.wraps(function)
    def drawing(*args: P.args, **options: P.kwargs) -> Any:
        with styled():
            function(*args, **options)
        return args[0] if args else options["ax"]

    return drawing


def log_scale(ax: Axes, axis: str = "y") -> None:
    """With tick labels that need no typesetting of formulas."""
    ax.set(**{f"{axis}scale": "log"})
    ticks = getattr(ax, f"{axis}axis")
    ticks.set_major_formatter(lambda value, _: f"{value:g}")
    low, high = sorted(ticks.get_view_interval())
    few = high / low < 20
    ticks.set_minor_formatter(lambda value, _: f"{value:g}" if few and f"{value:e}"[0] in "2346" else "")


def shortened(text: object, length: int = 28) -> str:
    line = "".join(c if c.isprintable() else " " for c in str(text))
    return line if len(line) <= length else line[: length - 1] + "…"


def new_figure(width: float = 5.2, height: float = 3.5) -> Figure:
    return Figure(figsize=(width, height), layout="constrained")


def rendered(draw: Callable[[Figure], object], size: tuple[float, float], kind: str) -> bytes:
    """A figure as the content of a "png" or "svg" file."""
    with styled(), warnings.catch_warnings():
        if kind == "svg":  # its text is drawn by the browser, with the fonts there
            warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(figure := new_figure(*size))
        figure.savefig(
            content := io.BytesIO(), format=kind, dpi=110, metadata={"Date": None} if kind == "svg" else None
        )
    return content.getvalue()


def shown_number(value: float, key: str = "") -> str:
    """With four digits, or all those before the point. An accuracy is in per cent."""
    if key == "accuracy":
        return f"{value:.1%}"
    return f"{value:,.0f}" if 10_000 <= abs(value) < 1e15 else f"{value:.4g}"

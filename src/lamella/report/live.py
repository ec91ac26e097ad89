"""Learning curves that grow as training runs."""

import sys
import time
from typing import TYPE_CHECKING, Any

from lamella.report.plots import learning_curves
from lamella.report.style import rendered

if TYPE_CHECKING:
    from lamella.training.run import Run

_SHARE = 0.2  # of the time that drawing may take


class LivePlot:
    """A callback for `lamella.fit`. It draws below the cell in a notebook, and otherwise in a window."""

    def __init__(self, metric: str = "loss") -> None:
        self.metric = metric
        self._next = 0.0
        self._canvas: Any = None

    def __call__(self, run: "Run") -> None:
        if len(run.history) == 1:
            self._canvas = None
            self._next = 0.0
        if time.monotonic() >= self._next:
            self.finish(run)

    def finish(self, run: "Run") -> None:
        """Draw now. The run calls this once more as it ends."""
        began = time.monotonic()
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            from IPython import display

            png = rendered(lambda figure: learning_curves(figure.subplots(), run.history, self.metric), (6, 3.5), "png")
            if self._canvas is None:
                self._canvas = display.display(display.Image(png), display_id=True)
            else:
                self._canvas.update(display.Image(png))
        else:
            from matplotlib import pyplot

            self._canvas = self._canvas or pyplot.subplots(layout="constrained")[1]
            self._canvas.clear()
            learning_curves(self._canvas, run.history, self.metric)
            if self._canvas.figure.canvas.required_interactive_framework:
                pyplot.pause(0.001)
        self._next = began + (time.monotonic() - began) / _SHARE

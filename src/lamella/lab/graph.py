"""y = (w·x + b)², as a graph.

Values flow to the right. Gradients (∇) flow back, each step multiplying by its own derivative: the
square gives 2 · 7 = 14, the sum passes 14 on, and the product multiplies it by the other factor.
"""

from collections.abc import Mapping

from matplotlib.figure import Figure

import lamella
from lamella.autograd import Tensor


def run(figure: Figure, *, x: float = 3.0, w: float = 2.0, b: float = 1.0) -> Mapping[str, object]:
    numbers = {"x": x, "w": w, "b": b}
    tensors = {name: Tensor(value, requires_grad=True, name=name) for name, value in numbers.items()}
    y = (tensors["w"] * tensors["x"] + tensors["b"]) ** 2
    y.backward()
    lamella.trace(y).draw(figure.subplots())
    return {"y": y.item()} | {f"dy_d{name}": tensors[name].grad for name in "wbx"}

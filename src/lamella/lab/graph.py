"""y = (w·x + b)², as a graph.

Values flow to the right. Gradients (∇) flow back, each step multiplying by its own derivative: the
square gives 2 · 7 = 14, the sum passes 14 on, and the product multiplies it by the other factor.
"""

from typing import Any

import lamella
from lamella.autograd import Tensor


def run(figure: Any) -> dict[str, Any]:
    x, w, b = (Tensor(value, requires_grad=True, name=name) for name, value in {"x": 3, "w": 2, "b": 1}.items())
    y = (w * x + b) ** 2
    y.backward()
    lamella.trace(y).draw(figure.subplots())
    return {"y": y.item(), "dy_dw": w.grad, "dy_db": b.grad, "dy_dx": x.grad}

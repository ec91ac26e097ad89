"""No line separates XOR's corners, so one neuron cannot do better than to answer 0.5 everywhere.

Two hidden neurons move the corners to new places, where a line does separate them. The third neuron
draws that line. So small a network can also stick in a local minimum, as it does with --set seed=0.
"""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

import lamella
from lamella import losses, nn, optim

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
Y = np.array([0, 1, 1, 0])


def run(figure: Figure, *, lr: float = 0.1, epochs: int = 400, seed: int = 1) -> Mapping[str, object]:
    one = nn.Sequential(nn.Linear(2, 1))
    three = nn.Sequential(nn.Linear(2, 2, init="normal:1"), nn.Sigmoid(), nn.Linear(2, 1))
    *axes, hidden_plane = figure.subplots(1, 3)
    grid = np.stack(np.meshgrid(*[np.linspace(-0.5, 1.5, 100)] * 2), axis=-1)
    results = {}
    for name, net, ax in (("one_neuron", one, axes[0]), ("three_neurons", three, axes[1])):
        # So small a network can get stuck: not every seed solves it.
        lamella.fit(net, X, Y, loss=losses.BinaryCrossEntropy(), optimizer=optim.Adam(lr), epochs=epochs, seed=seed)
        probability = nn.Sequential(net, nn.Sigmoid())
        p = probability(X)[:, 0]
        results[name] = {"probabilities": p, "right": int((np.abs(p - Y) < 0.4).sum())}
        shade = probability(grid.reshape(-1, 2)).reshape(100, 100)
        ax.imshow(shade, extent=(-0.5, 1.5, -0.5, 1.5), origin="lower", cmap="coolwarm", alpha=0.4, vmin=0, vmax=1)
        ax.scatter(*X.T, c=Y, cmap="coolwarm", s=120, edgecolors="black")
        ax.set(title=name.replace("_", " ").capitalize(), xlabel="x₁", ylabel="x₂")

    hidden = three[:2](X)
    (w1, w2) = three[2].weight[0]
    b = three[2].bias[0]
    ends = np.array([-0.3, 1.35])
    # Two corners of one class may land on one spot. So each has a size of its own, and a spot is named for all there.
    hidden_plane.scatter(*hidden.T, c=Y, cmap="coolwarm", s=[330, 330, 70, 70], edgecolors="black")
    spots: dict[tuple[float, ...], list[str]] = {}
    for corner, place in zip(X.tolist(), hidden.round(1).tolist(), strict=True):
        spots.setdefault(tuple(place), []).append(str(tuple(corner)))
    for place, corners in spots.items():
        hidden_plane.annotate("\n".join(corners), place, (0, 13), textcoords="offset points", ha="center", fontsize=8)
    hidden_plane.plot(ends, -(w1 * ends + b) / w2, color="black")
    hidden_plane.set(title="The hidden plane", xlabel="h₁", ylabel="h₂", xlim=ends, ylim=ends, aspect="equal")
    return results | {"hidden": hidden}

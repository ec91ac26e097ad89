import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression

from lamella import nn, plots

X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
Y = X[:, 0] > 0.4


@pytest.mark.parametrize("kind", ["logit", "probability", "classifier"])
def test_the_boundary_lies_where_the_classes_meet(kind):
    net = nn.Linear(2, 1)
    net.weight = [[1, 0]]
    net.bias = [-0.4]
    model, rows, y = {"logit": net, "probability": nn.Sequential(net, nn.Sigmoid())}.get(kind), X, Y
    if model is None:
        rows, y = pd.DataFrame(X, columns=["$a$", "b"]), np.where(Y, "yes", "no")
        model = LogisticRegression(C=1e5).fit(rows, y)
    ax = plots.decision_boundary(Figure().subplots(), model, rows, y)
    line = next(each for each in ax.collections if getattr(each, "filled", None) is False)
    np.testing.assert_allclose(line.get_paths()[0].vertices[:, 0], 0.4, atol=0.05)
    with pytest.raises(ValueError, match="two numbers"):
        plots.decision_boundary(ax, model, X[:, :1], y)


def test_the_diagram_has_a_line_for_each_weight():
    net = nn.Sequential(nn.Linear(2, 20), nn.ReLU(), nn.Linear(20, 1, init="constant:-1"))
    net[0].weight[1] = [0, 9]  # from the lower input to the second unit
    ax = plots.network(Figure().subplots(), net)
    first, second = ax.collections[:2]
    assert (len(first.get_segments()), len(second.get_segments())) == (24, 12)
    assert first.get_segments()[np.argmax(first.get_linewidths())].tolist() == [[0, -0.5], [1, 4.5]]
    assert all(dashes for _, dashes in second.get_linestyles())
    assert "12 of 20" in ax.get_xticklabels()[1].get_text()


def test_gradients_are_drawn_only_for_the_epochs_that_were_measured():
    sizes = [1.0, 1.0, 1.0, 1.0, 0.5]
    history = [{"epoch": epoch, "layers": {"0": {"gradient": size}}} for epoch, size in enumerate(sizes, 1)]
    ax = plots.gradient_flow(Figure().subplots(), history)
    assert [line.get_label() for line in ax.lines] == ["epoch 1", "epoch 5"]

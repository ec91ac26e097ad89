import copy
import threading

import numpy as np
import pytest

import lamella
from lamella import losses, nn, ops, optim

RNG = np.random.default_rng(0)
X = RNG.standard_normal((200, 4)).astype("f")
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


class Softsign(nn.Activation):
    def forward(self, x, ctx):
        ctx.denominator = 1 + ops.abs(x)
        return x / ctx.denominator

    def backward(self, dy, ctx):
        return dy / ctx.denominator**2


class Gated(nn.Layer):
    """Only a forward, with layers and a parameter of its own."""

    def __init__(self, width):
        self.branches = [nn.Linear(width, width), nn.Linear(width, width)]
        self.gain = nn.Parameter(np.ones(width))

    def forward(self, x, ctx):
        value, gate = (branch(x) for branch in self.branches)
        return self.gain * np.tanh(value) * ops.sigmoid(gate) + x


@pytest.mark.parametrize("middle", [Softsign, lambda: Gated(16)])
def test_a_layer_of_ones_own_trains(middle, engine):
    net = nn.Sequential(nn.Linear(4, 16), middle(), nn.Linear(16, 2))
    history = lamella.fit(
        net, X, Y, loss=losses.CrossEntropy(), optimizer=optim.Adam(0.03), epochs=40, batch_size=32, engine=engine
    )
    assert history.engine == engine
    assert (net(X).argmax(1) == Y).mean() > 0.93
    assert max(lamella.check_gradients(net, X[:5]).values()) < 1e-5


def test_an_activation_is_known_by_its_name():
    assert type(nn.activation("SoftSign")) is Softsign
    with pytest.raises(ValueError, match="'relu'"):
        nn.activation("rlu")


def test_replacing_forward_drops_the_inherited_backward():
    class ReLU6(nn.ReLU):
        def forward(self, x, ctx):
            return ops.clip(x, 0, 6)

    _, tape = ReLU6().record([[3.0, 7.0]])
    tape.backward(np.ones((1, 2)))
    assert tape.input_gradient.tolist() == [[1, 0]]


def test_a_shared_layer_sums_its_gradients():
    shared = nn.Linear(4, 4)
    net = nn.Sequential(shared, nn.Tanh(), shared)
    assert lamella.check_gradients(net, X[:3]).keys() == {"0.weight", "0.bias", "input"}


def test_a_backward_that_forgets_something_is_an_error():
    class Forgetful(nn.Linear):
        def backward(self, dy, ctx):
            return dy @ self.weight

    class Silent(nn.ReLU):
        def backward(self, dy, ctx):
            pass

    for layer, message in ((Forgetful(4, 4), "add_gradients"), (Silent(), "must return")):
        with pytest.raises(ValueError, match=message):
            layer.record(X)[1].backward(X)


def test_a_wrong_signature_is_named():
    with pytest.raises(TypeError, match=r"\(self, x, ctx\)"):
        type("Bad", (nn.Layer,), {"forward": lambda x: x})


def test_weights_are_arrays_to_read_and_set():
    layer = nn.Linear(2, 1)
    layer.weight = [[2, 3]]
    layer.bias[...] = 1
    assert layer([[1, 10]]).tolist() == [[33]]
    assert layer.parameters()[0] is layer.weight
    with pytest.raises(ValueError, match=r"\(1, 2\); got \(2, 1\)"):
        layer.weight = [[2], [3]]


def test_apply_visits_every_layer():
    seen = []
    nn.Sequential(nn.Linear(2, 2), nn.Residual(nn.ReLU())).apply(lambda layer: seen.append(type(layer).__name__))
    assert seen == ["Linear", "ReLU", "Residual", "Sequential"]


def test_a_copy_has_the_same_weights_and_its_own():
    net = nn.Linear(3, 3)
    twin = copy.deepcopy(net)
    np.testing.assert_array_equal(twin.weight, net.weight)
    assert twin.weight is not net.weight


@pytest.mark.parametrize(
    ("init", "variance"),
    [("normal:0.01", 1e-4), ("uniform:3", 3), ("lecun", 1 / 400), ("xavier", 2 / 500), ("he", 2 / 400)],
)
def test_initial_variance(init, variance):
    layer = nn.Linear(400, 100, init=init)
    assert layer.weight.var() == pytest.approx(variance, rel=0.03)
    assert not layer.bias.any()


def test_initialize_redraws_from_a_seed():
    a, b, c = (nn.Sequential(nn.Linear(3, 3)).initialize("he", seed)[0].weight for seed in (1, 1, 2))
    assert (a == b).all()
    assert (a != c).all()
    assert (nn.Linear(2, 2).initialize("constant:0.5").weight == 0.5).all()


def test_dropout_is_inverted_and_off_in_evaluation():
    layer, ones = nn.Dropout(0.25), np.ones((200, 200))
    first, second = layer.record(ones)[0], layer.record(ones)[0]
    np.testing.assert_allclose(np.unique(first), [0, 4 / 3])
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first != second).any()
    assert (layer(ones) == 1).all()


def test_printing_gives_layers_shapes_and_counts():
    lines = str(nn.Sequential(nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 10))).splitlines()
    assert all(part in lines[3] for part in ("Linear", "(rows, 64)", "50,240"))
    assert lines[-1].split() == ["Total", "50,890"]


@pytest.mark.parametrize(("gate", "learns"), [([0, 0, 0, 1], True), ([0, 1, 1, 1], True), ([0, 1, 1, 0], False)])
def test_a_perceptron_learns_and_and_or_but_not_xor(gate, learns, engine):
    net, corners = nn.Perceptron(2), [[0, 0], [0, 1], [1, 0], [1, 1]]
    lamella.fit(
        net, corners, gate, loss=losses.PerceptronRule(), optimizer=optim.SGD(1), epochs=30, batch_size=1, engine=engine
    )
    assert (net(corners).ravel().tolist() == gate) == learns


def test_backpropagation_by_hand():
    net = nn.Sequential(
        nn.Linear(2, 2, bias=False), nn.ReLU(), nn.Linear(2, 2, bias=False), nn.ReLU(), nn.Linear(2, 1, bias=False)
    ).astype(np.float64)
    net[0].weight, net[2].weight, net[4].weight = [[1, 0.5], [0.5, 0.7]], [[-1, 2], [-0.5, 2]], [[-1, 1]]
    x, y, loss = [[0.5, 1.0]], [0.8], losses.MSE()

    def close(got, expected):
        np.testing.assert_allclose(np.concatenate([np.ravel(part) for part in got]), expected, atol=1e-8)

    output, tape = net.record(x)
    close([net[:2](x), net[:4](x), output, loss(output, y)], [1, 0.95, 0.9, 1.4, 0.5, 0.09])
    gradients = tape.backward(loss.gradient(output, y))
    close([gradients[f"{i}.weight"] for i in (0, 2, 4)], [-0.15, -0.3, 0, 0, 0.6, 0.57, -0.6, -0.57, -0.54, -0.84])
    optim.SGD(0.1).step(net, gradients)
    close(net.parameters(), [1.015, 0.53, 0.5, 0.7, -1.06, 1.943, -0.44, 2.057, -0.946, 1.084])
    np.testing.assert_allclose([*net[:2](x)[0], *net[:4](x)[0]], [1.0375, 0.95, 0.7461, 1.49765])
    np.testing.assert_allclose([net(x).item(), loss(net(x), y)], [0.917642, 0.01383964], rtol=1e-6)


@pytest.mark.parametrize("rows", [1, 50, 30_000])
@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e39])
def test_predicting_refuses_what_is_not_finite(rows, bad):
    net, x = nn.Sequential(nn.Linear(4, 200), nn.ReLU()), np.zeros((rows, 4))
    x[-1, 2] = bad
    for predict in (net, net.compile()):
        with pytest.raises(ValueError, match=rf"X\[{rows - 1}, 2\]"):
            predict(x)


def test_no_rows_give_no_predictions():
    net = nn.Linear(4, 2)
    assert net(X[:0]).shape == net.compile()(X[:0]).shape == (0, 2)


def test_threads_may_share_a_predictor():
    net = nn.Sequential(nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 2))
    predict, expected, errors = net.compile(), net(X), []

    def work(start):
        for size in [1, 30] * 100:
            errors.append(np.abs(predict(X[start : start + size]) - expected[start : start + size]).max())

    threads = [threading.Thread(target=work, args=(40 * i,)) for i in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(errors) == 800
    assert max(errors) < 1e-5


def test_numpys_random_numbers_in_a_layer_are_refused():
    class Noisy(nn.Layer):
        def forward(self, x, ctx):
            return x * RNG.random(4)

    with pytest.raises(ValueError, match=r"ops\.uniform"):
        lamella.fit(nn.Sequential(Noisy(), nn.Linear(4, 1)), X, Y, loss=losses.MSE(), optimizer=optim.SGD())


def test_a_softmax_before_the_cross_entropy_is_pointed_out():
    with pytest.warns(UserWarning, match="Remove the last layer"):
        lamella.fit(
            nn.Sequential(nn.Linear(4, 2), nn.Softmax()), X, Y, loss=losses.CrossEntropy(), optimizer=optim.SGD()
        )


def test_a_tape_keeps_the_weights_and_the_inputs_that_it_recorded():
    net = nn.Sequential(nn.Linear(1, 1, bias=False))
    net[0].weight = [[2.0]]
    x = np.full((1, 1), 3, np.float32)
    _, tape = net.record(x)
    net[0].weight -= 1.5
    x[...] = 5
    assert tape.backward(np.ones((1, 1)))["0.weight"] == 3
    assert tape.input_gradient == 2


def test_a_misspelt_weight_is_refused():
    with pytest.raises(AttributeError, match=r"layer\.weight"):
        nn.Linear(1, 1).weights = [[2.0]]

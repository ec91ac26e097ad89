"""Whatever a user changes between steps or epochs takes effect, or raises."""

import collections
import dataclasses
import os
import types

import numpy as np
import pytest
import torch

import lamella
from lamella import losses, nn, ops, optim
from lamella.engines.native import compile as compiler
from lamella.training import watch
from tests.training.common import X, Y, network, same, train


@dataclasses.dataclass(slots=True)
class Slotted:
    k: float = 1.0


def holders():
    """Each is a function that reads a number, and one that sets it."""

    class Settings:
        k = 1.0
        doubled = property(lambda self: self.k)

        def __call__(self):
            return self.k

    module = types.ModuleType("settings")
    exec("k = 1.0\ndef read(): return k", vars(module))
    instance, slotted, queue = Settings(), Slotted(), collections.deque([1.0])
    nested, by_number, key = {"a": [types.SimpleNamespace(k=1.0)]}, {7: 1.0}, 7

    both, late, bare, tensor = {"a": 1.0, "b": 1.0}, {"a": 1.0}, types.SimpleNamespace(), torch.ones(())

    def with_default(*, k=1.0):
        return k

    return {
        "class": (lambda: Settings.k, lambda k: setattr(Settings, "k", k)),
        "class, by an instance": (lambda: instance.k, lambda k: setattr(Settings, "k", k)),
        "property": (lambda: instance.doubled, lambda k: setattr(instance, "k", k)),
        "callable": (instance, lambda k: setattr(instance, "k", k)),
        "module": (lambda: module.k, lambda k: setattr(module, "k", k)),
        "another module's function": (module.read, lambda k: setattr(module, "k", k)),
        "slots": (lambda: slotted.k, lambda k: setattr(slotted, "k", k)),
        "deque": (lambda: queue[-1], queue.append),
        "nested": (lambda: nested["a"][0].k, lambda k: setattr(nested["a"][0], "k", k)),
        "a key that is a variable": (lambda: by_number[key], lambda k: by_number.update({7: k})),
        "all of a dictionary": (lambda: both["a"] * sum(both.values()) - 1, lambda k: both.update(b=k)),
        "a key that comes later": (lambda: late["a"] * late.get("b", 1.0), lambda k: late.update(b=k)),
        "an attribute that comes later": (lambda: getattr(bare, "k", 1.0), lambda k: setattr(bare, "k", k)),
        "tensor": (lambda: tensor.item(), tensor.fill_),
        "keyword default": (with_default, lambda k: with_default.__kwdefaults__.update(k=k)),
    }


@pytest.fixture
def no_audits(monkeypatch):
    monkeypatch.setattr(watch.Audit, "finds_a_change", lambda *_: False)


def scaling_by(read, place):
    """A step whose loss is the number that it reads."""

    class Scaled(nn.Layer):
        def forward(self, x):
            return x * read()

    class ScaledLoss(losses.Loss):
        def forward(self, output, target):
            return ops.sum(output, axis=1) * read()

    net = nn.Sequential(nn.Linear(1, 1, bias=False, init="constant:1"), *[Scaled()] * (place == "layer"))
    options = {"optimizer": optim.SGD(0.0), "engine": "numpy"}
    if place == "objective":
        step = lamella.TrainStep(net, objective=lambda net, batch: ops.mean(net(batch["x"])) * read(), **options)
        return lambda: step({"x": np.ones((2, 1))})
    step = lamella.TrainStep(net, loss=ScaledLoss() if place == "loss" else losses.MAE(), **options)
    return lambda: step(np.ones((2, 1)), np.zeros((2, 1)))


@pytest.mark.parametrize("place", ["objective", "layer", "loss"])
def test_the_watch_sees_the_usual_ways_to_hold_a_number(place, no_audits):
    for name in holders():
        read, write = holders()[name]
        step = scaling_by(read, place)
        for k in (1.0, 2.0, 0.0, 3):
            if k != 1:
                write(k)
            assert step() == k, name


def test_the_watch_sees_into_a_built_in_loss(no_audits):
    huber, entropy = losses.Huber(), losses.CrossEntropy([1.0, 1, 1])
    net = nn.Linear(6, 3)
    options = {"optimizer": optim.SGD(0.0), "engine": "numpy"}
    inner = lamella.TrainStep(net, objective=lambda net, batch: huber(net(batch["x"]), batch["x"][:, :3]), **options)
    outer = lamella.TrainStep(net, loss=entropy, **options)
    for huber.delta in (1.0, 0.01):
        entropy.weight[0] = 1 / huber.delta
        assert inner({"x": X}) == pytest.approx(huber(net(X), X[:, :3]), rel=1e-5)
        assert outer(X, Y) == pytest.approx(entropy(net(X), Y), rel=1e-5)
    outer.loss = losses.MAE()
    assert outer(X, X[:, :3]) == pytest.approx(np.abs(net(X) - X[:, :3]).mean())


def test_a_thawed_layer_joins_the_average_where_it_stands():
    net = network().initialize(seed=0)
    before = net[0].freeze().weight.copy()
    options = {"optimizer": optim.SGD(0.0), "average": 0.99, "engine": "numpy"}
    train(net, callbacks=[lambda run: run.net[0].freeze(len(run.history) < 2)], **options)
    np.testing.assert_allclose(net[0].weight, before, rtol=1e-6)


def test_another_optimizer_does_not_repeat_the_noise():
    def objective(net, batch):
        return 0 * ops.sum(net.bias) + ops.mean(ops.normal(batch["x"].shape))

    options = {"objective": objective, "optimizer": optim.Adam(), "engine": "numpy"}
    renewing = [lambda run: setattr(run, "optimizer", optim.Adam())]
    assert len(set(lamella.fit(nn.Linear(1, 1), {"x": X}, epochs=4, callbacks=renewing, **options)["loss"])) == 4
    step = lamella.TrainStep(nn.Linear(1, 1), **options)
    assert len({(setattr(step, "optimizer", optim.Adam()), step({"x": X})) for _ in range(4)}) == 4


@pytest.mark.parametrize("name", ["freeze", "dropout", "clipping", "loss"])
def test_a_resumed_run_has_its_callbacks_changes_or_raises(name, tmp_path, monkeypatch):
    monkeypatch.setattr("lamella.training.checkpoint.Checkpoint.due", True)

    def run(epochs, path=None, crash=None):
        def edit(run):
            if len(run.history) == crash:
                raise KeyboardInterrupt
            if len(run.history) in epochs:
                EDITS[name](run)

        return train(epochs=5, callbacks=[edit], checkpoint=path, engine="numpy")[0]

    with pytest.raises(KeyboardInterrupt):
        run(range(2, 9), tmp_path / "c", crash=4)
    with pytest.raises(ValueError, match="does not do so again"):
        run([2], tmp_path / "c")
    assert same(run(range(2, 9), tmp_path / "c"), run(range(2, 9)))


def test_an_audit_finds_what_the_watch_cannot_see(monkeypatch):
    def stepping():
        monkeypatch.setenv("SCALE", "1")
        return scaling_by(lambda: float(os.getenv("SCALE")), "objective")

    now = [0.0]
    monkeypatch.setattr(watch.time, "perf_counter", lambda: now.append(now[-1] + 1e-3) or now[-1])
    early = stepping()
    for k in range(1, 40):
        monkeypatch.setenv("SCALE", str(k))
        assert early() == k
    late = stepping()
    assert [late() for _ in range(20)] == [1] * 20
    monkeypatch.setenv("SCALE", "2")
    now.append(100)
    with pytest.raises(RuntimeError, match="may have used its old value"):
        late()
    assert late() == 2


def test_numbers_and_arrays_that_keep_changing_need_no_new_code(monkeypatch, tmp_path):
    monkeypatch.setenv("LAMELLA_CACHE", str(tmp_path))
    built = []
    monkeypatch.setattr(compiler, "build", lambda plan, build=compiler.build: built.append(plan) or build(plan))
    net = nn.Sequential(nn.Linear(1, 2, bias=False, init="constant:1"))
    private = np.array([8765.4321, 1], "f")

    def objective(net, batch):
        return min(net.t / 4, 2) * ops.mean(net(batch["x"]) * private)

    step = lamella.TrainStep(net, objective=objective, optimizer=optim.SGD(0.0), engine="native")
    for net.t in range(12):
        private[1] = net.t // 5
        assert step({"x": np.ones((3, 1))}) == pytest.approx(min(net.t / 4, 2) * private.mean())
    assert len(built) == 2
    stored = [path.read_bytes() for path in tmp_path.iterdir()]
    assert stored
    assert not any(private[:1].tobytes() in content for content in stored)


EDITS = {
    "freeze": lambda run: run.net[0].freeze(),
    "dropout": lambda run: setattr(run.net[3], "p", 0.6),
    "activation": lambda run: run.net.layers.__setitem__(2, nn.Tanh()),
    "betas": lambda run: setattr(run.optimizer, "betas", (0.5, 0.9)),
    "clipping": lambda run: setattr(run.optimizer, "clip_norm", 0.01),
    "group": lambda run: run.optimizer.groups.append(optim.Group(run.net[4], lr=0.3)),
    "loss's setting": lambda run: setattr(run.loss, "label_smoothing", 0.3),
    "loss": lambda run: setattr(run, "loss", losses.CrossEntropy([1, 2, 5])),
    "rows": lambda run: run.rows.__imul__(2),
    "targets": lambda run: run.targets.fill(1),
}


@pytest.mark.parametrize("name", EDITS)
def test_a_callbacks_change_is_as_if_made_between_two_fits(name):
    def start():
        parts = {"net": network(), "loss": losses.CrossEntropy(), "optimizer": optim.Adam(0.02)}
        return types.SimpleNamespace(**parts, rows=X.copy(), targets=Y.copy())

    def fit(job, **options):
        train(job.net, job.rows, job.targets, loss=job.loss, optimizer=job.optimizer, engine="numpy", **options)

    def edit(run):
        if len(run.history) == 2:
            EDITS[name](whole if name in ("rows", "targets") else run)

    whole, halves = start(), start()
    fit(whole, epochs=4, callbacks=[edit], validation=(X, Y))
    fit(halves, epochs=2)
    EDITS[name](halves)
    fit(halves, epochs=2)
    assert same(whole.net, halves.net)


def test_a_callback_may_change_the_optimizer_the_epochs_and_an_objectives_values():
    batch, seen = {"x": np.ones((4, 1))}, types.SimpleNamespace(k=1.0)

    def edit(run):
        seen.k += 1
        batch["x"] = np.full((4, 1), len(run.history) + 1.0)
        run.optimizer = optim.SGD(0.0)
        run.epochs = 4

    def objective(net, batch):
        return {"loss": ops.sum(net.bias), "k": seen.k, "x": ops.mean(batch["x"])}

    options = {"objective": objective, "optimizer": optim.SGD(1.0), "callbacks": [edit], "validation": batch}
    history = lamella.fit(nn.Linear(1, 1, init="he"), batch, epochs=2, **options)
    assert history["epoch"] == history["k"] == history["validation_k"] == history["x"] == [1, 2, 3, 4]
    assert history["loss"] == [0, -1, -1, -1]


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda run: setattr(run, "net", network()), "run.net"),
        (lambda run: setattr(run, "batch_size", 5), "run.batch_size"),
        (lambda run: setattr(run, "schedule", None), "run.schedule"),
        (lambda run: setattr(run, "loss", losses.MSE()), "shaped like"),
        (lambda run: setattr(run.net[3], "p", 1.5), "Dropout's p"),
        (lambda run: setattr(run.optimizer, "learning_rate", 1), "optimizer.lr ="),
        (lambda run: setattr(run, "lr", 5), "run.optimizer.lr"),
        (lambda run: run.net.layers.append(nn.Linear(3, 3)), "add, replace or convert a parameter"),
    ],
)
def test_a_change_that_cannot_take_effect_raises(edit, words):
    with pytest.raises((ValueError, TypeError, AttributeError), match=words):
        train(callbacks=[edit], engine="numpy")


def test_auto_takes_code_that_is_in_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("LAMELLA_CACHE", str(tmp_path))
    compiler._compiled.cache_clear()
    engines = [train(nn.Linear(6, 3), epochs=40, engine=engine)[1].engine for engine in ("auto", "native", "auto")]
    assert engines == ["numpy", "native", "native"]

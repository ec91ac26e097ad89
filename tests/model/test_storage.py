import io
import json
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

import lamella
from lamella import losses, nn, optim
from lamella.formats import atomic, container
from lamella.table.frames import as_input
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, X, classifier, ignore_drift, plain, regressor
from tests.nn.registry import LAYERS, example

STORED = Path(__file__).parent / "stored"
IMAGES = (X[:, :1, None] * np.ones((16, 16)) * 30 + 128).astype(np.uint8)
MODELS = {
    "binary": lambda: (classifier(class_weight={"yes": 2}).fit(FRAME, LABEL), FRAME),
    "multiclass": lambda: (plain(hidden_layer_sizes=np.array([4, 4]), residual=True).fit(FRAME, CLASS), FRAME),
    "multilabel": lambda: (classifier(normalization="layer").fit(X, X > 0), X),
    "coded": lambda: (
        classifier(categorical_features=[0]).fit(np.round(X), CLASS > 1),
        np.r_[np.round(2 * X), [[np.nan] * 3]],
    ),
    "regression": lambda: (regressor(random_state=np.random.RandomState(0)).fit(FRAME, VALUE), FRAME),
    "counts": lambda: (regressor(loss="poisson").fit(X, np.abs(X[:, :2])), X),
    "images": lambda: (classifier(max_iter=2).fit(IMAGES, LABEL), IMAGES),
}


@pytest.mark.parametrize("name", MODELS)
@ignore_drift
def test_a_model_loads_as_it_was_saved(name, tmp_path):
    model, x = MODELS[name]()
    model.save(tmp_path / "m")
    loaded = lamella.load(tmp_path / "m")
    assert type(loaded) is type(model)
    np.testing.assert_array_equal(loaded.predict(x), model.predict(x), strict=True)
    np.testing.assert_array_equal(
        loaded.model_.predictor.predicted(as_input(x)), model.model_.predictor.predicted(as_input(x))
    )
    assert (loaded.history_, loaded.validation_, loaded.columns_) == (model.history_, model.validation_, model.columns_)
    assert loaded.partial_fit(x, model.predict(x)).n_iter_ == model.n_iter_ + 1


@pytest.mark.parametrize("cls", LAYERS, ids=lambda cls: cls.__name__)
def test_every_layer_saves(cls, tmp_path):
    layer, x = example(cls)
    lamella.save(layer, tmp_path / "n")
    np.testing.assert_array_equal(lamella.load(tmp_path / "n")(x), layer(x))


def test_shared_tied_frozen_and_own_layers(tmp_path):
    class Shifted(nn.Layer):
        def __init__(self, width):
            self.width, self.shift = width, nn.Parameter(np.arange(width))

        def forward(self, x, ctx):
            return x + self.shift

    shared, twin = nn.Linear(3, 3).freeze(), nn.Linear(3, 3)
    twin.weight = shared.own_parameters["weight"]
    net = nn.Sequential(shared, Shifted(3), shared, twin).astype(np.float64)
    lamella.save(net, tmp_path / "n")
    with pytest.raises(ValueError, match=r"layers=\[Shifted\]"):
        lamella.load(tmp_path / "n")
    loaded = lamella.load(tmp_path / "n", layers=[Shifted])
    np.testing.assert_array_equal(loaded(X), net(X), strict=True)
    assert loaded[0] is loaded[2]
    assert loaded[0].weight is loaded[3].weight
    assert str(loaded) == str(net)


@ignore_drift
def test_files_of_version_1_open():
    expected = json.loads((STORED / "version-1.json").read_text())
    rows = FRAME.__class__(expected["rows"]).astype({"day": "datetime64[s]"})
    np.testing.assert_allclose(
        lamella.load(STORED / "classifier-1.lamella").predict_proba(rows), expected["classifier"], atol=1e-5
    )
    np.testing.assert_allclose(
        lamella.load(STORED / "regressor-1.lamella").predict_interval(rows), expected["regressor"], atol=1e-4
    )
    np.testing.assert_allclose(lamella.load(STORED / "network-1.lamella")([[1, 2]]), expected["network"], atol=1e-5)


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    x, sizes = np.random.default_rng(0).standard_normal((10_000, 3)), []
    for rows in (1000, 10_000):
        regressor().fit(x[:rows], x[:rows, 0]).save(tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


@settings(derandomize=True, database=None, max_examples=300, deadline=None)
@given(st.floats(0, 1), st.binary(max_size=3), st.sampled_from([0, 1, 2, 10**9]))
def test_a_damaged_file_gives_an_error_or_the_same_model(tmp_path_factory, place, inserted, removed):
    content, path = (STORED / "classifier-1.lamella").read_bytes(), tmp_path_factory.getbasetemp() / "damaged"
    at = int(place * len(content))
    path.write_bytes(content[:at] + inserted + content[at + removed :])
    try:
        outcome = lamella.load(path).predict_proba(FRAME[:3]).tolist()
    except ValueError as error:
        outcome = str(error)
    assert (
        str(path) in outcome
        or outcome == lamella.load(STORED / "classifier-1.lamella").predict_proba(FRAME[:3]).tolist()
    )


def rewritten(path, old="", new="", **changes):
    """The stored classifier with an edit, and a checksum that fits it."""
    with safetensors.safe_open(STORED / "classifier-1.lamella", "np") as file:
        metadata, arrays = file.metadata(), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    assert old in metadata["content"]
    text = metadata["content"].replace(old, new) if old else metadata["content"]
    metadata |= {"content": text, "sha256": container._checksum("model" + text, arrays)} | changes
    safetensors.numpy.save_file(arrays, path, metadata)
    return path


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('["out_features",4]', '["out_features",4000000000000]'),
        ('["levels",[3]]', '["levels",[3000000000000]]'),
        ('["bins",32]', '["bins",32000000000000]'),
        ('["red",', '["x",99999999999],["red",'),
        ('"Classes"', '"eval"'),
        ('"Linear"', '"Tape"'),
    ],
)
def test_a_forged_file_is_refused_before_anything_is_allocated(tmp_path, old, new):
    with pytest.raises(ValueError, match=r"damaged|author's own"):
        lamella.load(rewritten(tmp_path / "m", old, new))


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    with pytest.raises(ValueError, match=r"version 99.*Upgrade"):
        lamella.load(rewritten(tmp_path / "m", version="99"))


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "m.lamella").write_text("old")
    monkeypatch.setattr(atomic.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        lamella.save(nn.Linear(1, 1), tmp_path / "m.lamella")
    assert (os.listdir(tmp_path), (tmp_path / "m.lamella").read_text()) == (["m.lamella"], "old")


@pytest.mark.parametrize("kind", ["M8[D]", "S", "O"])
def test_unusual_labels(kind, tmp_path):
    y = np.array(["2024-01-01", "2024-06-01"], "M8[D]").astype(kind)[CLASS % 2]
    plain(max_iter=1).fit(X, y).save(tmp_path / "m")
    assert lamella.load(tmp_path / "m").classes_.tolist() == sorted(set(y.tolist()))


def test_big_endian_labels(tmp_path):
    plain(max_iter=1).fit(X, CLASS.astype(">i4")).save(tmp_path / "m")
    assert lamella.load(tmp_path / "m").classes_.tolist() == [0, 1, 2, 3]


def test_a_layer_that_would_load_as_another_is_not_saved(tmp_path):
    class Inverted(nn.Rescale):
        def __init__(self, factor):
            self.factor = 1 / factor

    with pytest.raises(TypeError, match="unchanged"):
        lamella.save(Inverted(4), tmp_path / "n")


@ignore_drift
def test_version_1_with_dates_between_numbers_and_with_close_knots():
    expected = json.loads((STORED / "more-of-version-1.json").read_text())
    mixed, images = (lamella.load(STORED / f"{name}-1.lamella") for name in ("mixed", "images"))
    np.testing.assert_allclose(mixed.predict(expected["rows"]), expected["mixed"], atol=1e-5)
    np.testing.assert_allclose(images.predict_proba(np.array(expected["pixels"])), expected["images"], atol=1e-5)
    assert mixed.partial_fit(expected["rows"], expected["mixed"]).n_iter_ == 4


def test_a_checkpoint_of_version_1_ends_as_its_own_release_ended(tmp_path):
    (tmp_path / "run").write_bytes((STORED / "checkpoint-1.lamella").read_bytes())
    x, epochs = np.linspace(-1, 1, 40, dtype="f").reshape(20, 2), []
    net = nn.Sequential(nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1))
    rules = {"schedule": optim.schedules.ReduceOnPlateau(), "early_stopping": lamella.EarlyStopping(patience=9)}
    options = {"epochs": 6, "batch_size": 8, "checkpoint": tmp_path / "run", "callbacks": [epochs.append]}
    lamella.fit(net, x, x[:, :1] ** 2, loss=losses.MSE(), optimizer=optim.Adam(0.01), **rules, **options)
    assert len(epochs) == 3
    np.testing.assert_allclose(net(x[:2]), [[0.22209497], [0.20261511]], atol=1e-6)


@ignore_drift
@pytest.mark.parametrize("name", ["classifier-2.lamella", "classifier-2.pickle"])
def test_files_of_version_2_open(name):
    """Both hold the classifier of version 1, so they must give its answers."""
    expected = json.loads((STORED / "version-1.json").read_text())
    model = pickle.loads((STORED / name).read_bytes()) if name.endswith("pickle") else lamella.load(STORED / name)
    np.testing.assert_allclose(model.predict_proba(expected["rows"]), expected["classifier"], atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_no_private_class(name):
    class Watchful(pickle.Unpickler):
        def find_class(self, module, name):
            assert not module.startswith("lamella."), f"{module}.{name}"
            return super().find_class(module, name)

    model, x = MODELS[name]()
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(Watchful(io.BytesIO(pickle.dumps(model))).load().predict(x), model.predict(x))


def test_a_pickled_estimator_goes_on_training_as_the_original_does():
    model = plain().partial_fit(X, CLASS, classes=range(4))
    copied = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(*(each.partial_fit(X, CLASS).predict_proba(X) for each in (model, copied)))


@ignore_drift
@pytest.mark.parametrize("version", [2, 3, 4, 5, 6, 7])
def test_statistics_words_and_intervals_of_each_version_give_what_its_release_gave(version):
    """The rows are of a known customer, a new one, a later day, and no customer."""
    expected = json.loads((STORED / f"lookups-{version}.json").read_text())
    model = lamella.load(STORED / f"lookups-{version}.lamella")
    np.testing.assert_allclose(model.predict(expected["rows"]), expected["predicted"], atol=1e-4)
    np.testing.assert_allclose(model.predict_interval(expected["rows"]), expected["intervals"], atol=1e-4)
    model.partial_fit(expected["rows"], expected["predicted"])
    np.testing.assert_allclose(model.predict(expected["rows"])[0], expected["predicted"][0], atol=0.3)

"""Each experiment shows what it says that it does."""

import itertools
import os
import re
from pathlib import Path

import numpy as np
import pytest

from lamella.lab import EXPERIMENTS
from lamella.lab.stability import CASES
from tests.datasets.images import write_idx_folder

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))  # where Debian installs it


@pytest.fixture
def lab(cli, histories):
    """It runs an experiment. Its `faulty` runs are meant to go wrong, and the diagnosis must pass all the others."""

    def run(name, faulty=()):
        histories.clear()
        result = cli(f"lab {name} --json").json
        assert Path(result["figure"]).read_bytes().startswith(b"\x89PNG")
        healthy = [history for number, history in enumerate(histories) if number not in faulty]
        assert not [finding for history in healthy for finding in history.diagnose()]
        return result

    return run


def test_settings(lab, cli):
    result = lab("graph --set w=-1 --set X=0.5")
    assert (result["y"], result["dy_dw"], result["settings"]) == (0.25, 0.5, {"x": 0.5, "w": -1, "b": 1})
    assert "--set patience=100" in cli("lab logistic --help").out
    assert "--set" in cli("lab --help").out
    for setting, words in {"epoch=3": "'epochs'", "epochs=1.5": "whole number", "lr=nan": "lr", "lr": "lr=0.1"}.items():
        assert words in cli(f"lab xor --set {setting}", code=2).err


def test_the_list(cli):
    assert len(cli("lab").out.splitlines()) == len(EXPERIMENTS) == 14
    assert "'xor'" in cli("lab xr", code=2).err


def test_activations(lab):
    result = lab("activations")
    sigmoid = result["derivatives"]["Sigmoid"]
    assert sigmoid == pytest.approx({"left": 0, "greatest": 0.25, "right": 0}, abs=0.003)
    assert result["two_layers_minus_one"] < 1e-6


def test_perceptron(lab):
    result = lab("perceptron", faulty=[2])
    assert result["AND"]["right"] == result["OR"]["right"] == 4
    assert result["XOR"]["first_epoch_with_no_mistake"] is None


def test_logistic(lab):
    result = lab("logistic")
    assert 1500 < result["stopped_at_epoch"] < 5000
    assert result["weights"] == pytest.approx([-8.8, 8.4], abs=0.8)
    assert (result["test_loss"], result["test_accuracy"]) == pytest.approx((0.18, 1), abs=0.03)


def test_xor(lab):
    result = lab("xor", faulty=[0])
    assert result["one_neuron"]["probabilities"] == pytest.approx([0.5] * 4, abs=0.01)
    assert result["three_neurons"]["probabilities"] == pytest.approx([0, 1, 1, 0], abs=0.05)


def test_graph(lab):
    result = lab("graph")
    assert (result["y"], result["dy_dw"], result["dy_db"]) == (49, 42, 14)
    assert "2 · 7 = 14" in result["shows"]


def test_backprop(lab, cli):
    result = lab("backprop")
    np.testing.assert_allclose(result["before_the_step"]["4.weight"]["gradient"], [[-0.54, -0.84]])
    np.testing.assert_allclose(result["after_the_step"]["0.weight"]["value"], [[1.015, 0.53], [0.5, 0.7]])
    assert result["after_the_step"]["loss"]["value"] == pytest.approx(0.01383964)
    before, after = result["before_the_step"], result["after_the_step"]
    told = [before["4 Linear"]["value"][0][0], 0.8, 0.1, before["loss"]["value"], after["loss"]["value"], 0.47, 0.53]
    assert list(map(float, re.findall(r"0\.\d+", result["shows"]))) == pytest.approx(told, abs=5e-5)
    assert np.shape(result["a_sigmoid_layer"]["0.weight"]["gradient"]) == (5, 3)
    assert "[[0.7461 1.49765]]" in cli("lab backprop").out


def test_minibatch(lab):
    result = lab("minibatch", faulty=[0])
    assert result["full_batch"] == {"w": 0, "loss": 4}
    assert result["mini_batch"]["loss"] < 2.2


@pytest.mark.slow
def test_approximation(lab):
    errors = list(lab("approximation")["rmse_by_width"].values())
    assert all(narrow > wide for narrow, wide in itertools.pairwise(errors))
    assert errors[-1] < 0.05


@pytest.mark.slow
def test_capacity(lab):
    result = lab("capacity")
    assert min(result["validation"][0], result["validation"][-1]) > 1.5 * min(result["validation"])
    assert result["training"][-1] < result["training"][0] / 10
    assert result["test_error"] < 0.15


def test_weight_decay(lab):
    result = lab("weight-decay", faulty=[0, 1])  # With 20 rows, even decay does no better than a constant guess.
    assert 13.1 < result["decay_0"]["weight_norm"] < 14.5
    assert result["decay_3"]["weight_norm"] == pytest.approx(0.4, abs=0.05)
    assert result["decay_3"]["test_mse"] < 0.6 < 100 < result["decay_0"]["test_mse"]


@pytest.mark.slow
def test_stability(lab):
    wrong = ("sigmoid", "small start", "large start", "clipping", "lower rate", "constant start")
    slow = ("ReLU, Xavier", "BatchNorm")
    result = lab("stability", faulty=[list(CASES).index(name) for name in (*wrong, *slow)])
    assert all(result[name]["final_loss"] > 0.25 for name in slow)  # So it is true that they underfit.
    faults = {
        "sigmoid": "vanishing_gradients",
        "large start": "exploding_gradients",
        "constant start": "symmetric_units",
    }
    assert all(kind in result[name]["findings"] for name, kind in faults.items())
    assert result["large start"]["final_loss"] == "diverged"
    for remedy in ("tanh, Xavier", "ReLU, He", "GELU, He", "small, residual", "BatchNorm", "LayerNorm"):
        assert result[remedy]["final_loss"] < 0.7
        assert 0.01 < result[remedy]["first_layer"] / result[remedy]["last_layer"] < 100
    assert max(result[remedy]["final_loss"] for remedy in ("clipping", "lower rate")) < np.log(3)
    assert (result["constant start"]["different_units"], result["tanh, Xavier"]["different_units"]) == (1, 32)
    assert result["small start"]["last_variance"] < 1e-9 < 0.1 < result["ReLU, He"]["last_variance"] < 10
    assert result["large start"]["last_variance"] > 100


@pytest.mark.parametrize("name", ["fashion", "dropout", "mnist"])
@pytest.mark.slow
def test_the_image_experiments_take_a_folder(lab, name):
    result = lab(f"{name} --data {write_idx_folder(Path('images'))} --set epochs=10", faulty=range(8))
    assert result.get("with_dropout", result)["training_loss"] < np.log(10)


@pytest.mark.slow
@pytest.mark.skipif(not FASHION.exists(), reason="needs Fashion-MNIST")
def test_what_is_said_of_fashion_mnist(lab):
    assert lab(f"fashion --data {FASHION}")["test_accuracy"] == pytest.approx(0.84, abs=0.012)
    result = lab(f"dropout --data {FASHION}", faulty=[0, 1])
    dropped, plain = result["with_dropout"], result["without"]
    assert dropped["training_loss"] > plain["training_loss"]
    assert dropped["test_loss"] > plain["test_loss"] - 0.01
    dropped, plain = result["few_rows_with_dropout"], result["few_rows_without"]
    assert plain["training_loss"] < 0.01 < dropped["training_loss"]
    assert dropped["test_loss"] < 0.9 * plain["test_loss"]

"""What each lesson says will happen does."""

import numpy as np
import pytest

from lamella.playground import advice
from lamella.playground.experiment import Experiment
from lamella.playground.lessons import LESSONS
from lamella.playground.settings import Settings


def finished(*changes):
    experiment = Experiment(Settings().changed({name: value for each in changes for name, value in each.items()}))
    experiment.advance(experiment.settings.epochs)
    return experiment


def last(experiment, name):
    return experiment.history[-1][name]


def size(experiment):
    return sum(np.sum(array**2) for array in experiment.net.parameters())


def flow(experiment):
    first, *_, final = (layer["gradient"] for layer in last(experiment, "layers").values())
    return first / final


def different_units(experiment):
    return len(np.unique(experiment.net[0].weight.round(4), axis=0))


CLAIMS = {
    "xor": lambda a, b: [last(a, "validation_accuracy") < 0.75, last(b, "validation_accuracy") > 0.95],
    "underfitting": lambda a, b: [last(b, name) < last(a, name) / 10 for name in ("loss", "validation_loss")],
    "overfitting": lambda a, b: [
        last(a, "loss") < a.history[0]["loss"] / 3,
        last(a, "validation_loss") > 2 * min(a.history["validation_loss"]),
        last(b, "validation_loss") < 1.4 * last(b, "loss"),
    ],
    "decay": lambda a, b: [size(b) < size(a) / 4, last(b, "validation_loss") < last(a, "validation_loss") / 2],
    "dropout": lambda a, b: [
        last(a, "accuracy") > 0.9,
        last(b, "loss") > last(a, "loss"),
        last(b, "validation_loss") < last(a, "validation_loss"),
    ],
    "vanishing": lambda a, b: [flow(a) < 1e-3, last(a, "loss") > 0.68, 0.05 < flow(b) < 20],
    "exploding": lambda a, b: [a.history.diverged_in, last(b, "validation_accuracy") > 0.95],
    "symmetry": lambda a, b: [different_units(a) == 1, different_units(b) == 6, last(b, "validation_accuracy") > 0.95],
}
FINDINGS = {"xor": "Underfitting", "decay": "Overfitting", "dropout": "Overfitting", "symmetry": "Symmetric units"}


@pytest.mark.parametrize("name", LESSONS)
def test_lesson(name):
    lesson = LESSONS[name]
    before, after = finished(lesson.settings), finished(lesson.settings, lesson.change)
    assert all(claims := CLAIMS[name](before, after)), claims
    assert lesson.text.count(". ") == 1
    assert FINDINGS.get(name, lesson.title) in [finding["title"] for finding in advice.findings(before)]
    assert advice.findings(after) == []


def test_the_first_run_gets_no_finding_on_its_way():
    experiment = Experiment(Settings())
    while not experiment.is_over:
        experiment.advance(5 + experiment.epoch // 4)
        assert not advice.findings(experiment)


@pytest.mark.parametrize("name", ["xor", "overfitting", "exploding"])
def test_the_advice_helps(name):
    before = finished(LESSONS[name].settings)
    after = finished(LESSONS[name].settings, advice.findings(before)[0]["changes"])
    assert last(after, "validation_loss") < (last(before, "validation_loss") / 2 if before.epoch else 0.2)

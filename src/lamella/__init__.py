"""Multilayer perceptrons with a training step compiled for the CPU at hand."""

import importlib
from typing import TYPE_CHECKING

from lamella.habits import no_attribute
from lamella.version import __version__ as __version__

if TYPE_CHECKING:
    from lamella import autograd as autograd
    from lamella import datasets as datasets
    from lamella import losses as losses
    from lamella import nn as nn
    from lamella import ops as ops
    from lamella import optim as optim
    from lamella.api import export as export
    from lamella.api import load as load
    from lamella.api import load_predictor as load_predictor
    from lamella.api import save as save
    from lamella.checks import MisalignedRowsWarning as MisalignedRowsWarning
    from lamella.estimators.classifier import MLPClassifier as MLPClassifier
    from lamella.estimators.distill import distill as distill
    from lamella.estimators.predicting import RareClassWarning as RareClassWarning
    from lamella.estimators.regressor import MLPRegressor as MLPRegressor
    from lamella.features.checks.drift import DriftWarning as DriftWarning
    from lamella.features.columns.date import TimeZoneWarning as TimeZoneWarning
    from lamella.features.columns.measured import ConventionWarning as ConventionWarning
    from lamella.features.columns.measured import UnreadCellsWarning as UnreadCellsWarning
    from lamella.formats.pytorch import from_torch as from_torch
    from lamella.formats.pytorch import to_torch as to_torch
    from lamella.readers.files import read_table as read_table
    from lamella.readers.reading import LeftOutWarning as LeftOutWarning
    from lamella.report import plots as plots
    from lamella.report.live import LivePlot as LivePlot
    from lamella.report.tracing import trace as trace
    from lamella.seeds import manual_seed as manual_seed
    from lamella.training import DivergenceError as DivergenceError
    from lamella.training import EarlyStopping as EarlyStopping
    from lamella.training import GradientError as GradientError
    from lamella.training import History as History
    from lamella.training import TrainStep as TrainStep
    from lamella.training import check_gradients as check_gradients
    from lamella.training import fit as fit

# Each name is imported when it is first used, so that `import lamella` costs next to nothing.
_PACKAGES = {name: name for name in ("autograd", "datasets", "losses", "nn", "ops", "optim")} | {
    "plots": "report.plots"
}
_HOMES = {
    "readers.files": ("read_table",),
    "estimators.classifier": ("MLPClassifier",),
    "estimators.predicting": ("RareClassWarning",),
    "features.checks.drift": ("DriftWarning",),
    "features.columns.date": ("TimeZoneWarning",),
    "features.columns.measured": ("ConventionWarning", "UnreadCellsWarning"),
    "readers.reading": ("LeftOutWarning",),
    "checks": ("MisalignedRowsWarning",),
    "estimators.regressor": ("MLPRegressor",),
    "estimators.distill": ("distill",),
    "api": ("export", "load", "load_predictor", "save"),
    "formats.pytorch": ("from_torch", "to_torch"),
    "seeds": ("manual_seed",),
    "report.live": ("LivePlot",),
    "report.tracing": ("trace",),
    "training": ("DivergenceError", "EarlyStopping", "GradientError", "History", "TrainStep", "check_gradients", "fit"),
}
__all__ = [*_PACKAGES, *(name for names in _HOMES.values() for name in names)]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return importlib.import_module(f"lamella.{_PACKAGES[name]}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"lamella.{home}"), name)
    raise no_attribute("module 'lamella'", name)


def __dir__() -> list[str]:
    return __all__

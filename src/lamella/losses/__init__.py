"""Losses on a network's raw outputs, each with its gradient."""

from lamella.losses.base import Loss
from lamella.losses.classification import BinaryCrossEntropy, CrossEntropy, PerceptronRule
from lamella.losses.regression import MAE, MSE, Gamma, Huber, Poisson, Quantile, Tweedie

__all__ = [
    "MAE",
    "MSE",
    "BinaryCrossEntropy",
    "CrossEntropy",
    "Gamma",
    "Huber",
    "Loss",
    "PerceptronRule",
    "Poisson",
    "Quantile",
    "Tweedie",
]

"""The one training loop, and what surrounds it."""

from lamella.training.fitting import fit
from lamella.training.gradient_check import GradientError, check_gradients
from lamella.training.history import History
from lamella.training.run import Run
from lamella.training.stopping import DivergenceError, EarlyStopping
from lamella.training.train_step import TrainStep

__all__ = ["DivergenceError", "EarlyStopping", "GradientError", "History", "Run", "TrainStep", "check_gradients", "fit"]

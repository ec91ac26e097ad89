"""An example of every layer. A new layer is found here by itself, and must be made to fit."""

import numpy as np

from lamella import nn


def subclasses(base):
    found = {cls for child in base.__subclasses__() for cls in (child, *subclasses(child))}
    return sorted((cls for cls in found if cls.__module__.startswith("lamella.")), key=lambda cls: cls.__name__)


LAYERS = [cls for cls in subclasses(nn.Layer) if cls is not nn.Activation]

# Arguments, for the layers that need some. The input is (rows, 5) unless INPUTS says otherwise.
ARGUMENTS = {
    "Linear": lambda: (5, 3),
    "Perceptron": lambda: (5, 2),
    "Rescale": lambda: (0.3,),
    "Dropout": lambda: (0.4,),
    "BatchNorm1d": lambda: (5,),
    "LayerNorm": lambda: (5,),
    "Embedding": lambda: (7, 3),
    "NumericEmbedding": lambda: (5, 3, 4),
    "TableInput": lambda: (3, [2], [3, 2], 2, 4, 0.3),
    "MonotoneInput": lambda: (3, [2], [3, 2], 2, 4, 0.3, [0, 1, -1]),
    "MonotoneLinear": lambda: (3, 4, 2, 2),
    "MonotoneActivation": lambda: ("tanh", 2),
    "Sequential": lambda: (nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 2)),
    "WideAndDeep": lambda: (nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 3)),
    "Residual": lambda: (nn.Linear(5, 5), nn.GELU()),
}
INPUTS = {
    "Embedding": lambda rng, rows: rng.integers(7, size=(rows, 2)),
    "NumericEmbedding": lambda rng, rows: rng.random((rows, 5)),
    "TableInput": lambda rng, rows: np.c_[rng.random((rows, 4)), rng.integers(2, size=(rows, 2))],
    "MonotoneInput": lambda rng, rows: np.c_[rng.random((rows, 4)), rng.integers(2, size=(rows, 2))],
    "RandomShift": lambda rng, rows: rng.standard_normal((rows, 4, 3)),
    "Flatten": lambda rng, rows: rng.standard_normal((rows, 2, 3)),
}


def example(cls, rows=9):
    """A layer with random parameters, and an input for it."""
    rng = np.random.default_rng(0)
    layer = cls(*ARGUMENTS.get(cls.__name__, tuple)())
    for array in layer.parameters():
        array[...] = rng.standard_normal(array.shape)
    return layer, INPUTS.get(cls.__name__, lambda rng, rows: rng.standard_normal((rows, 5)))(rng, rows)

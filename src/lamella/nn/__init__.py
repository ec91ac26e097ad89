"""Layers, each with its forward and, below it, its backward."""

from typing import TYPE_CHECKING

from lamella.habits import no_attribute
from lamella.nn import init
from lamella.nn.activations import (
    ELU,
    GELU,
    Activation,
    Identity,
    LeakyReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Sine,
    Softmax,
    Softplus,
    Step,
    Tanh,
    activation,
)
from lamella.nn.containers import Perceptron, Residual, Sequential, WideAndDeep
from lamella.nn.dropout import Dropout
from lamella.nn.embeddings import Embedding, NumericEmbedding
from lamella.nn.layer import Layer
from lamella.nn.linear import Linear
from lamella.nn.monotone import MonotoneActivation, MonotoneInput, MonotoneLinear
from lamella.nn.normalization import BatchNorm1d, LayerNorm
from lamella.nn.parameter import Buffer, Parameter
from lamella.nn.predictor import Predictor
from lamella.nn.shaping import Flatten, Rescale
from lamella.nn.shift import RandomShift
from lamella.nn.table_input import TableInput
from lamella.nn.tape import Context, Tape

__all__ = [
    "ELU",
    "GELU",
    "Activation",
    "BatchNorm1d",
    "Buffer",
    "Context",
    "Dropout",
    "Embedding",
    "Flatten",
    "Identity",
    "Layer",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "MonotoneActivation",
    "MonotoneInput",
    "MonotoneLinear",
    "NumericEmbedding",
    "Parameter",
    "Perceptron",
    "Predictor",
    "RandomShift",
    "ReLU",
    "Rescale",
    "Residual",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Sine",
    "Softmax",
    "Softplus",
    "Step",
    "TableInput",
    "Tanh",
    "Tape",
    "WideAndDeep",
    "activation",
    "init",
]

if not TYPE_CHECKING:  # A misspelt name then stays a type error.

    def __getattr__(name):
        raise no_attribute(f"module {__name__!r}", name)

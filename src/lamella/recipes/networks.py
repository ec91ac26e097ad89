"""The network that a recipe describes."""

import itertools

from lamella import nn
from lamella.features.encoders.encoder import Encoder
from lamella.recipes.recipe import Architecture, Recipe
from lamella.resources import require_memory

MOST_WEIGHTS = 200_000_000  # in all the members together
_MOST_WIDE_OUTPUTS = 5  # With many classes, a path straight from the inputs does harm.
_BYTES_PER_WEIGHT = 48  # with the optimiser's state and its copies
_BYTES_PER_UNIT = 24  # for each row of a batch


def _require_room(recipe: Recipe, widths: list[int]) -> None:
    weights = recipe.members * sum(a * b for a, b in itertools.pairwise(widths))
    if weights > MOST_WEIGHTS:
        raise ValueError(f"This model would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}.")
    units = min(recipe.solver.batch_size, 1024) * sum(widths)
    require_memory("Training this network", _BYTES_PER_WEIGHT * weights + _BYTES_PER_UNIT * units)


def _hidden_block(shape: Architecture, inputs: int, width: int, dropout: float) -> list[nn.Layer]:
    block: list[nn.Layer] = [nn.Linear(inputs, width, bias=shape.normalization != "batch", init=shape.init)]
    if shape.normalization != "none":
        block.append(nn.BatchNorm1d(width) if shape.normalization == "batch" else nn.LayerNorm(width))
    block.append(nn.activation(shape.activation))
    if dropout:
        block.append(nn.Dropout(dropout))
    return block


def _monotone_layers(shape: Architecture, inputs: int, rising: int, outputs: int) -> list[nn.Layer]:
    """Each hidden layer has its usual free units, and half as many rising ones again."""
    layers: list[nn.Layer] = []
    for width, dropout in zip(shape.hidden, shape.dropout, strict=True):
        added = max(width // 2, 2)
        layers.append(nn.MonotoneLinear(inputs, width + added, rising, added, shape.init))
        layers.append(nn.MonotoneActivation(shape.activation, added))
        if dropout:
            layers.append(nn.Dropout(dropout))
        inputs = width
        rising = added
    return [*layers, nn.MonotoneLinear(inputs, outputs, rising, outputs, shape.init)]


def build_network(recipe: Recipe, encoder: Encoder, outputs: int) -> nn.Sequential:
    shape = recipe.architecture
    layers, inputs = encoder.first_layers(shape.inputs)
    _require_room(recipe, [inputs, *shape.hidden, outputs])
    if layers and isinstance(first := layers[0], nn.MonotoneInput):
        return nn.Sequential(first, *_monotone_layers(shape, inputs, first.rising, outputs))
    for number, (width, dropout) in enumerate(zip(shape.hidden, shape.dropout, strict=True)):
        block = _hidden_block(shape, inputs, width, dropout)
        layers += [nn.Residual(*block)] if shape.residual and number and inputs == width else block
        inputs = width
    is_wide = bool(shape.hidden) and isinstance(layers[0], nn.TableInput) and outputs <= _MOST_WIDE_OUTPUTS
    has_lookups = any(column.is_looked_up for column in encoder.columns)  # The path would lean on those too much.
    return (nn.WideAndDeep if is_wide and not has_lookups else nn.Sequential)(
        *layers, nn.Linear(inputs, outputs, init=shape.init)
    )

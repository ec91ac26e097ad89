"""The network that some settings describe."""

import itertools
import math

from lamella import nn
from lamella.features.encoder import Encoder
from lamella.features.images import ImageEncoder
from lamella.recipes.defaults import Settings
from lamella.resources import require_memory

MOST_WEIGHTS = 200_000_000  # in all the members together
_BYTES_PER_WEIGHT, _BYTES_PER_UNIT = 48, 24  # with the optimiser's state and its copies; for each row of a batch


def _front(s: Settings, encoder: Encoder) -> tuple[list[nn.Layer], int]:
    """The layers before the first matrix product, and how many values they give."""
    dropout: list[nn.Layer] = [nn.Dropout(s.input_dropout)] if s.input_dropout else []
    if isinstance(encoder, ImageEncoder):
        shift: list[nn.Layer] = [nn.RandomShift(s.shift)] if s.shift else []
        return [nn.Rescale(encoder.factor), *shift, nn.Flatten(), *dropout], math.prod(encoder.row_shape)
    if not encoder.robust:
        return dropout, encoder.row_shape[0]
    levels = [column.level_count for column in encoder.categories]
    layer = nn.TableInput(encoder.numeric_width, encoder.ranked, levels, s.embedding_dim, s.bins, s.input_dropout)
    return [layer], layer.out_features


def build_network(s: Settings, encoder: Encoder, outputs: int) -> nn.Sequential:
    layers, inputs = _front(s, encoder)
    widths = [inputs, *s.hidden_layer_sizes, outputs]
    weights = s.n_members * sum(a * b for a, b in itertools.pairwise(widths))
    if weights > MOST_WEIGHTS:
        raise ValueError(f"This model would have {weights:,} weights; the limit is {MOST_WEIGHTS:,}.")
    require_memory(
        "Training this network", _BYTES_PER_WEIGHT * weights + _BYTES_PER_UNIT * min(s.batch_size, 1024) * sum(widths)
    )
    for number, (width, dropout) in enumerate(zip(s.hidden_layer_sizes, s.dropout, strict=True)):
        block: list[nn.Layer] = [nn.Linear(inputs, width, bias=s.normalization != "batch", init=s.init)]
        if s.normalization != "none":
            block.append(nn.BatchNorm1d(width) if s.normalization == "batch" else nn.LayerNorm(width))
        block += [nn.activation(s.activation), nn.Dropout(dropout)] if dropout else [nn.activation(s.activation)]
        layers += [nn.Residual(*block)] if s.residual and number and inputs == width else block
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, outputs, init=s.init))

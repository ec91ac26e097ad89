"""A fitted model as one traced program: from scaled columns, through every member, to the blended answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lamella import nn, ops
from lamella.engines import Arrays
from lamella.features.encoders.encoder import Encoder
from lamella.ir import trace
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.trend import Trend
from lamella.nn.inputs import symbols_for
from lamella.ops import Array

Run = Callable[[int, nn.Sequential], Array]  # It runs a member's network, or a part of it, on the rows.
Answer = Callable[[Head, Sequence[Member], Run], Array]


def blended(head: Head, members: Sequence[Member], run: Run) -> Array:
    return head.blend((run(i, member.net) for i, member in enumerate(members)), (member.weight for member in members))


def log_probabilities(head: Head, members: Sequence[Member], run: Run) -> Array:
    return head.log_blend((run(i, member.net) for i, member in enumerate(members)), (m.weight for m in members))


def hidden_features(head: Head, members: Sequence[Member], run: Run) -> Array:
    return ops.concatenate([run(i, member.net[:-1]) for i, member in enumerate(members)], axis=1)


@dataclass(frozen=True)
class ModelProgram:
    program: trace.Program  # Its batches are the encoder's scaled arrays, and its one output is "answer".
    state: Arrays  # These are the model's own arrays, and not copies.


def trace_model(
    encoder: Encoder, head: Head, members: Sequence[Member], trend: Trend | None, answer: Answer
) -> ModelProgram:
    state: Arrays = {}

    def symbols(prefix: str, arrays: Arrays) -> dict[str, Array]:
        state.update({prefix + name: array for name, array in arrays.items()})
        return {name: trace.state(prefix + name, array.shape) for name, array in arrays.items()}

    scaled = symbols_for(encoder.scaled(encoder.empty()))
    x = encoder.inputs(scaled, symbols("encoder.", encoder.constants))

    def run(number: int, net: nn.Sequential) -> Array:
        weights = {name: slot.array for name, slot in net.slots().items()}
        return nn.Tape(net, symbols(f"member{number}.", weights)).forward(x)

    result = answer(head, members, run)
    if trend is not None and answer is blended:  # Only a head that decodes nothing has one.
        result = result + trend(scaled["numbers"])
    return ModelProgram(trace.Program.of({"answer": result}), state)

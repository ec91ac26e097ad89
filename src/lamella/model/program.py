"""A fitted model as one traced program: from scaled columns, through every member, to the blended answer."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from lamella import nn, ops
from lamella.engines import Arrays
from lamella.features.encoders.encoder import Encoder
from lamella.ir import trace
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.specialists import Setting, Specialty, blinded
from lamella.model.trend import Trend
from lamella.nn.inputs import symbols_for
from lamella.ops import Array


@dataclass(frozen=True)
class Traced:
    """What an answer is made of."""

    head: Head
    members: Sequence[Member]
    run: Callable[[int, nn.Sequential], Array]  # It runs a member's network, or a part of it, on the rows.
    specialties: Mapping[Setting, Specialty]
    scaled: Mapping[str, Array]
    trend: Trend | None

    def routed(self, blend: Callable[[list[Array], list[float]], Array]) -> Array:
        """For each row, the blend for its own setting. If it passes several gates, the last one counts."""
        outputs = [self.run(number, member.net) for number, member in enumerate(self.members)]
        for number, member in enumerate(self.members):
            if (
                member.setting in self.specialties
                and (factor := self.specialties[member.setting].inverse_temperature) != 1
            ):
                outputs[number] = outputs[number] * factor

        def of(shares: dict[Setting, float]) -> Array:
            weights = [member.weight * shares.get(member.setting, 0) for member in self.members]
            return blend(list(itertools.compress(outputs, weights)), list(filter(None, weights)))

        result = of({"random": 1})
        for setting, specialty in self.specialties.items():
            own = of({"random": 1 - specialty.share, setting: specialty.share})
            result = ops.where(specialty.gate(self.scaled), own, result)
        return result


Answer = Callable[[Traced], Array]


def blended(traced: Traced) -> Array:
    result = traced.routed(traced.head.blend)
    # Only a head that decodes nothing has a trend.
    return result if traced.trend is None else traced.trend(traced.scaled["numbers"])(result)


def log_probabilities(traced: Traced) -> Array:
    return traced.routed(traced.head.log_blend)


def hidden_features(traced: Traced) -> Array:
    return ops.concatenate([traced.run(i, member.net[:-1]) for i, member in enumerate(traced.members)], axis=1)


@dataclass(frozen=True)
class ModelProgram:
    program: trace.Program  # Its batches are the encoder's scaled arrays, and its one output is "answer".
    state: Arrays  # These are the model's own arrays, and not copies.


def trace_model(
    encoder: Encoder,
    head: Head,
    members: Sequence[Member],
    specialties: Mapping[Setting, Specialty],
    trend: Trend | None,
    answer: Answer,
) -> ModelProgram:
    state: Arrays = {}

    def symbols(prefix: str, arrays: Arrays) -> dict[str, Array]:
        state.update({prefix + name: array for name, array in arrays.items()})
        return {name: trace.state(prefix + name, array.shape) for name, array in arrays.items()}

    scaled = symbols_for(encoder.scaled(encoder.empty()))
    x = encoder.inputs(scaled, symbols("encoder.", encoder.constants))
    inputs = {"random": x} | {setting: blinded(x, specialty.hidden) for setting, specialty in specialties.items()}

    def run(number: int, net: nn.Sequential) -> Array:
        weights = {name: slot.array for name, slot in net.slots().items()}
        return nn.Tape(net, symbols(f"member{number}.", weights)).forward(inputs[members[number].setting])

    traced = Traced(head, members, run, specialties, scaled, trend)
    return ModelProgram(trace.Program.of({"answer": answer(traced)}), state)

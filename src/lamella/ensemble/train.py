"""The step of a fit that trains every member of a plan."""

import itertools
import time

from lamella.ensemble.bag import Hooks, seats_of, train_all
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.teams import TrainedTeam
from lamella.ensemble.waves import evenly_weighted, further_members, in_waves
from lamella.model.predictor import Predictor


def train_members(
    plan: Plan,
    predictor: Predictor,
    teams: list[Prepared],
    hooks: Hooks,
    deadline: float | None = None,
    may_grow: bool = False,
) -> list[TrainedTeam]:
    """The predictor's networks are trained in place. If the first team `may_grow`, it takes up spare time."""
    seats = seats_of(predictor.members, teams)
    ends = itertools.accumulate((team.size for team in plan.teams), initial=0)
    spans = [slice(start, stop) for start, stop in itertools.pairwise(ends)]
    if deadline is None:
        trained = train_all(seats, predictor.head, plan.options, hooks)
        return [TrainedTeam.of(predictor, data, trained[span]) for data, span in zip(teams, spans, strict=True)]
    # Each team gets its members' share of the time. The first goes last, and so also gets what the others have left.
    done: list[TrainedTeam] = []
    for data, span in reversed(list(zip(teams, spans, strict=True))):
        began = time.monotonic()
        share = (span.stop - span.start) / span.stop
        trained = in_waves(seats[span], plan, predictor, hooks, began + share * (deadline - began))
        if may_grow and data is teams[0] and len(trained) == span.stop:
            trained += further_members(data, time.monotonic() - began, plan, predictor, hooks, deadline)
        done.insert(0, TrainedTeam.of(predictor, data, evenly_weighted(trained)))
    return done

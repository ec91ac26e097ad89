"""The step of a fit that trains every member of a plan."""

import itertools
import time

from lamella.ensemble.bag import Hooks, seats_of, train_all
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.search import in_waves, with_other_recipes
from lamella.ensemble.teams import TrainedTeam
from lamella.model.predictor import Predictor


def train_members(
    plan: Plan,
    predictor: Predictor,
    teams: list[Prepared],
    hooks: Hooks,
    deadline: float | None = None,
    searches: bool = False,
) -> list[TrainedTeam]:
    """The predictor's networks are trained in place. If it `searches`, spare time goes into other recipes."""
    seats = seats_of(predictor.members, teams)
    ends = itertools.accumulate((team.size for team in plan.teams), initial=0)
    spans = [slice(start, stop) for start, stop in itertools.pairwise(ends)]
    if deadline is None:
        trained = train_all(seats, predictor.head, plan.options, hooks)
        return [TrainedTeam.of(predictor, data, trained[span]) for data, span in zip(teams, spans, strict=True)]
    # Each team gets its members' share of the time. The first goes last, and so also gets what the others have left.
    done: list[TrainedTeam] = []
    for span in reversed(spans):
        began = time.monotonic()
        share = (span.stop - span.start) / span.stop
        done.insert(0, in_waves(seats[span], plan, predictor, hooks, began + share * (deadline - began)))
    if searches and len(done[0].members) == plan.teams[0].size:
        done[0] = with_other_recipes(done[0], time.monotonic() - began, plan, predictor, hooks, deadline)
    return done

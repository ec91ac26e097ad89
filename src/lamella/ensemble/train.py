"""The step of a fit that trains every member of a plan."""

import itertools
import time

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.parallel import Hooks, assignments_of, train_all
from lamella.ensemble.plan import Plan
from lamella.ensemble.prepare import Prepared
from lamella.ensemble.waves import evenly_weighted, further_members, in_waves
from lamella.model.predictor import Predictor


def train_members(
    plan: Plan,
    predictor: Predictor,
    bags: list[Prepared],
    hooks: Hooks,
    deadline: float | None = None,
    may_grow: bool = False,
) -> list[TrainedBag]:
    """The predictor's networks are trained in place. If the first bag `may_grow`, it takes up spare time."""
    assignments = assignments_of(predictor.members, bags)
    ends = itertools.accumulate((bag.size for bag in plan.bags), initial=0)
    spans = [slice(start, stop) for start, stop in itertools.pairwise(ends)]
    if deadline is None:
        trained = train_all(assignments, predictor.head, plan.options, hooks)
        return [TrainedBag.of(predictor, data, trained[span]) for data, span in zip(bags, spans, strict=True)]
    # Each bag gets its members' share of the time. The first goes last, and so also gets what the others have left.
    done: list[TrainedBag] = []
    for data, span in reversed(list(zip(bags, spans, strict=True))):
        began = time.monotonic()
        share = (span.stop - span.start) / span.stop
        trained = in_waves(assignments[span], plan, predictor, hooks, began + share * (deadline - began))
        if may_grow and data is bags[0] and len(trained) == span.stop:
            trained += further_members(data, time.monotonic() - began, plan, predictor, hooks, deadline)
        done.insert(0, TrainedBag.of(predictor, data, evenly_weighted(trained)))
    return done

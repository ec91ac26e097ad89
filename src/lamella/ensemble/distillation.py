"""The last step of a default fit: a student takes its bag's place, if it answers nearly as the bag does."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from lamella import nn
from lamella.engines import Arrays
from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.inputs.fingerprints import Numbers
from lamella.ensemble.mixing import Mixtures
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.plan import Plan
from lamella.ensemble.rows import Rows
from lamella.ensemble.teaching import affordable_rows, fidelity, taught
from lamella.ensemble.validation.held_out import HeldOut
from lamella.features.encoders.encoder import Encoder
from lamella.hints import Floats, Reals
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.predictor import Predictor
from lamella.model.specialists import blinded
from lamella.nn.inputs import Inputs
from lamella.recipes.networks import build_network
from lamella.recipes.students import Lesson, lessons_for
from lamella.table.frames import take_rows

_COST = 0.003  # of the loss. A student must cost less.
_HOPELESS = 0.015  # If one costs so much, a larger one is not tried.
_MOST_REAL = 50_000  # rows, that made-up ones are mixed from
_MOST_CHECKED = 5000
_BLANK = 0.03  # The share of the weight for a row that says nothing, so that gaps and new values are taught too.
_LATER = 0.25  # So many of the rows are moved past the last training time,
_HORIZON = 0.3  # by up to this share of the training range.
_TIME = 0.3  # It takes up to about this share of the time that training took.
_TINY = 1e-12


def distils(plan: Plan, predictor: Predictor, took: float, deadline: float | None) -> bool:
    """A user who sets the number of members, or means to train them further, gets the bag."""
    options = plan.options
    has_time = deadline is None or deadline - time.monotonic() > _TIME * took
    is_a_bag = plan.recipe.name == "table" and bool(plan.columns) and len(predictor.members) > 1
    return is_a_bag and has_time and options.n_members is None and not options.warm_start


@dataclass(frozen=True)
class _Examiner:
    """It makes rows for one bag to answer, and for its student."""

    encoder: Encoder
    bag: TrainedBag
    rows: Rows
    times: Collection[int]  # the positions of the columns that new rows will be later in
    rng: np.random.Generator

    def _scaled(self, places: Numbers) -> Arrays:
        """With the lookups' features that these rows would get if they were new. A blank row follows them."""
        encoder = self.encoder
        (parsed,) = encoder.parsed_blocks(take_rows(self.rows.X, places), len(places), None)
        scaled = encoder.scaled(encoder.looked_up(encoder.with_a_blank_row(parsed)))
        if encoder.lookups:
            scaled["lookups"][:-1] = encoder.features_in(self.bag.data.sample.inputs)[places]
        return {name: part.astype(np.float32) for name, part in scaled.items()}

    def _inputs(self, scaled: Arrays) -> Inputs:
        encoder = self.encoder
        count = len(next(iter(scaled.values())))
        ahead = _HORIZON * self.rng.random(count)
        is_later = self.rng.random(count) < _LATER
        for number in (number for number in encoder.measured if encoder.number_owners[number] in self.times):
            low, high = encoder.ranges[:, number]
            values = np.where(is_later, high + ahead * (high - low), scaled["numbers"][:, number])
            scaled = encoder.with_number(scaled, number, values) if np.isfinite(high) else scaled
        inputs = blinded(encoder.inputs(scaled, encoder.constants), self.bag.data.hidden)
        return {name: part.astype(np.float32, copy=False) for name, part in inputs.items()}

    def real(self, places: Numbers) -> Inputs:
        return self._inputs({name: part[:-1] for name, part in self._scaled(places).items()})

    def made_up(self, places: Numbers, count: int) -> Inputs:
        weight = self.rows.loss_weight[places]
        weight = np.append(weight, _BLANK * weight.sum())
        mixtures = Mixtures.of(weight, affordable_rows(count, self.bag.data), len(self.encoder.columns), self.rng)
        return self._inputs(self.encoder.mixed(self._scaled(places), mixtures.chosen, mixtures.between))


def _answers(head: Head, members: list[Member], compiled: nn.Predictor, inputs: Inputs) -> Floats:
    """The members share one compiled forward pass."""

    def outputs(member: Member) -> Reals:
        compiled.follow(member.net)
        return compiled(inputs)

    return head.blend(map(outputs, members), [member.weight for member in members]).astype(np.float64)


def _cost(head: Head, teacher: Floats, student: Floats, weight: Floats, held_out: HeldOut) -> float:
    """The share by which the loss would grow if the teacher were right. Targets are too noisy to show so little."""
    if not head.classifies:
        errors = (held_out.y.astype(np.float64).reshape(held_out.predicted.shape) - held_out.predicted) ** 2
        added = np.average((teacher - student) ** 2, 0, weight) / (np.average(errors, 0, held_out.weight) + _TINY**20)
        return float(np.sqrt(1 + added.mean()) - 1)
    if head.task == "multilabel":  # Each label is a pair of classes, and the loss is their mean.
        weight = weight.repeat(teacher.shape[1])
        teacher, student = (np.stack([each.ravel(), 1 - each.ravel()], axis=1) for each in (teacher, student))
    divergence = (teacher * np.log((teacher + _TINY) / (student + _TINY))).sum(axis=1)  # Kullback and Leibler's
    return float(np.average(divergence, weights=weight) / (held_out.loss(head) + _TINY))


def _student(first: Member, lesson: Lesson, encoder: Encoder, head: Head) -> Member:
    """It starts with the first member's embeddings, and with all its weights if it has the same layers."""
    net = build_network(lesson.recipe, encoder, head.width).initialize(seed=first.seed)
    is_alike = lesson.recipe.architecture.hidden == first.recipe.architecture.hidden
    new, old = (net, first.net) if is_alike else (net[0], first.net[0])
    new.load_state_dict(dict(zip(new.slots(), old.state_dict().values(), strict=True)))
    return Member(net, lesson.recipe, first.seed, 1.0, first.setting)


def _for_a_bag(
    plan: Plan, predictor: Predictor, members: list[Member], examiner: _Examiner
) -> tuple[Member, float] | None:
    """The first student that costs little enough, and its fidelity."""
    head = predictor.head
    bag = examiner.bag
    rows = examiner.rows
    # The student starts from the first member, so it is checked on the rows that this one held out.
    is_checked = bag.data.folds.masks[0] if bag.data.folds.masks[0].any() else bag.data.folds.parts == 0
    is_counted = rows.loss_weight > 0
    checked = examiner.rng.permutation(np.flatnonzero(is_checked & is_counted))[:_MOST_CHECKED]
    learned = examiner.rng.permutation(np.flatnonzero(~is_checked & is_counted))[:_MOST_REAL]
    if bag.held_out is None or len(members) < 2 or not (len(checked) and len(learned)):
        return None
    engine = bag.history.engine
    compiled = nn.Predictor(members[0].net, engine, plan.options.n_jobs)
    exam = examiner.real(checked)
    adjusted = (
        predictor.trend.for_rows(predictor.encoder, take_rows(rows.X, checked)) if predictor.trend else np.asarray
    )
    expected = head.finish(adjusted(_answers(head, members, compiled, exam)))
    for lesson in lessons_for(members[0].recipe, plan.options, len(rows), len(members)):
        inputs = examiner.made_up(learned, lesson.rows)
        answers = _answers(head, members, compiled, inputs)
        student = _student(members[0], lesson, examiner.encoder, head)
        taught(student, head, bag.data, inputs, answers, replace(plan.options, engine=engine), Hooks(diagnoses=False))
        given = head.finish(adjusted(head.decode(student.net(exam).astype(np.float64))))
        cost = _cost(head, expected, given, rows.loss_weight[checked], bag.held_out)
        if cost < _COST:
            recipe = replace(members[0].recipe, architecture=lesson.recipe.architecture)
            return replace(student, recipe=recipe), fidelity(head, head.decide(expected), given, rows.weight[checked])
        if cost > _HOPELESS:
            break
    return None


def distilled(
    plan: Plan, predictor: Predictor, bags: list[TrainedBag], rows: Rows, times: Collection[int]
) -> tuple[Predictor, float | None]:
    """Also gives the fidelity of the first bag's student, or None if that bag stays."""
    encoder = predictor.encoder
    times = {*times, *(position for position, column in enumerate(encoder.columns) if column.kind == "date")}
    kept = []
    fidelities = []
    for bag in bags:
        members = [member for member in predictor.members if member.setting == bag.members[0].setting]
        examiner = _Examiner(encoder, bag, rows, times, np.random.default_rng([plan.seed, 2]))
        found = _for_a_bag(plan, predictor, members, examiner)
        kept += [found[0]] if found else members
        fidelities.append(found[1] if found else None)
    return replace(predictor, members=kept), fidelities[0]

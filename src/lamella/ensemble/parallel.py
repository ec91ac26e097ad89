"""Train a model's members side by side."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from lamella.engines import Placement
from lamella.ensemble.members import MemberTask, Trained, train_member
from lamella.ensemble.prepare import Prepared
from lamella.hints import Record
from lamella.model.heads import Head
from lamella.model.member import Member
from lamella.model.predictor import Predictor
from lamella.recipes.options import Options
from lamella.recipes.recipe import Recipe
from lamella.resources import SharedCores, serial_blas, thread_limit
from lamella.training.progress import is_in_a_notebook, progress_bar
from lamella.training.run import Callback
from lamella.training.traces import Traces


@dataclass(frozen=True)
class Hooks:
    """How a caller follows a fit, and keeps it safe."""

    on_start: Callable[[Predictor], None] = lambda predictor: None  # It gets the predictor before any training.
    on_epoch: Callable[[Record], None] | None = None
    checkpoints: Path | None = None  # a folder
    progress: bool | None = False  # whether to draw a bar, or None for one that passes
    title: str = "Training"
    callbacks: Sequence[Callback] = ()  # The user's own, which follow the first member.
    diagnoses: bool = True  # whether to take the first member's statistics
    is_fresh: bool = True  # Otherwise the user may have changed a member, so each is traced by itself.


def progress_for(verbose: object) -> bool | None:
    """A notebook shows a long wait unasked."""
    return True if verbose else None if is_in_a_notebook() else False


class _Listeners:
    """Passes on each epoch's record, and ends the other members when one fails or Ctrl-C comes."""

    def __init__(self, listeners: list[Callable[[Record], None]]) -> None:
        self.listeners = listeners
        self.abandoned = False

    def __call__(self, record: Record) -> None:
        if self.abandoned:
            raise InterruptedError("The fit was abandoned.")
        for listener in self.listeners:
            listener(record)

    def __reduce__(self) -> tuple[object, ...]:
        return _Listeners, ([],)  # Another process cannot draw here.


@dataclass(frozen=True)
class Assignment:
    """A member, and the rows that it is to train on."""

    member: Member
    data: Prepared
    fold: int


def assignments_of(members: list[Member], bags: list[Prepared]) -> list[Assignment]:
    """The members stand in the order of their bags."""
    folds = [(data, fold) for data in bags for fold in range(len(data.folds.masks))]
    return [Assignment(member, *fold) for member, fold in zip(members, folds, strict=True)]


def _device(options: Options, recipe: Recipe) -> str:
    """The table recipe's step is hundreds of small operations, which no card has been measured to run faster."""
    return "cpu" if options.device == "auto" and recipe.name == "table" else options.device


def cores_for(options: Options, recipe: Recipe) -> int:
    is_on_cpu = Placement.of(options.engine, options.n_jobs, _device(options, recipe)).device == "cpu"
    return thread_limit(options.n_jobs) if is_on_cpu else 1  # On a GPU, members take turns.


def _at_once(members: int, cores: int) -> int:
    """8 members on 6 cores would leave 4 idle in a second round. So those left over share the cores in the first."""
    return cores + members % cores


def train_all(
    assignments: list[Assignment], head: Head, options: Options, hooks: Hooks, seconds: float | None = None
) -> list[Trained]:
    """Members of one recipe. Each may take so many `seconds`.

    They train on threads, unless the caller has chosen another of joblib's back ends.
    """
    count = len(assignments)
    recipe = assignments[0].member.recipe
    cores = cores_for(options, recipe)
    each = max(1, cores // count)  # A thread for each member needs no barrier.
    placement = replace(
        Placement.of(options.engine, each, _device(options, recipe)), cores=SharedCores(cores, count, each)
    )
    with progress_bar(
        sum(assignment.member.recipe.solver.epochs for assignment in assignments), hooks.progress, hooks.title
    ) as advance:
        listeners = _Listeners([listener for listener in (advance, hooks.on_epoch) if listener])
        traces = Traces()
        tasks = []
        for number, assignment in enumerate(assignments, 1):
            is_first = assignment.fold == 0 and assignment.member.setting == "random"
            task = MemberTask(
                assignment.member,
                head,
                assignment.data,
                assignment.fold,
                placement,
                statistics=is_first and hooks.diagnoses,
                on_epoch=listeners,
                checkpoint=hooks.checkpoints and hooks.checkpoints / f"member-{number}",
                traces=traces if hooks.is_fresh else Traces(),
                callbacks=hooks.callbacks if is_first else (),
                seconds=seconds,
            )
            tasks.append(task)
        if count == 1:
            return [train_member(tasks[0])]
        import joblib

        try:
            with serial_blas():
                # A time limit assumes a whole core for each member. Extra threads would also break a user's limit on
                # cores.
                is_limited = seconds is not None or cores < joblib.cpu_count()
                jobs = min(count, max(cores if is_limited else _at_once(count, cores), joblib.effective_n_jobs(None)))
                return joblib.Parallel(jobs, prefer="threads")(map(joblib.delayed(train_member), tasks))
        finally:
            listeners.abandoned = True

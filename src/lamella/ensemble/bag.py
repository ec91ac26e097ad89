"""Train a model's members side by side."""

from collections.abc import Callable
from typing import Any

from lamella.ensemble.members import Lesson, Member
from lamella.resources import serial_blas
from lamella.training import History


class EpochListeners:
    """Passes on each epoch's record, and ends the other members when one fails or Ctrl-C comes."""

    def __init__(self, listeners: list[Callable[[dict[str, Any]], None]]) -> None:
        self.listeners, self.abandoned = listeners, False

    def __call__(self, record: dict[str, Any]) -> None:
        if self.abandoned:
            raise InterruptedError("The fit was abandoned.")
        for listener in self.listeners:
            listener(record)

    def __reduce__(self) -> tuple[Any, ...]:
        return EpochListeners, ([],)  # another process cannot draw here


def learn_all(lessons: list[Lesson], cores: int, monitor: EpochListeners) -> list[tuple[Member, History]]:
    """On threads, unless the caller has chosen another of joblib's back ends."""
    if len(lessons) == 1:
        return [lessons[0].learn()]
    import joblib

    try:
        jobs = min(len(lessons), max(cores, joblib.effective_n_jobs(None)))
        with serial_blas():
            return joblib.Parallel(jobs, prefer="threads")(joblib.delayed(Lesson.learn)(lesson) for lesson in lessons)
    finally:
        monitor.abandoned = True

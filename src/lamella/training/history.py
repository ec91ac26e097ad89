"""The record of a training run."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from lamella import schema
from lamella.checks import check_choice
from lamella.diagnosis import Facts, Finding, diagnose
from lamella.diagnosis.finding import SPELLINGS, Spelling
from lamella.hints import Keywords, Record


def _mean(values: list[Any]) -> Any:
    if isinstance(values[0], dict):
        return {key: _mean([value[key] for value in values if key in value]) for key in values[0]}
    return statistics.fmean(v for v in values if v is not None) if isinstance(values[0], float) else values[0]


@dataclass
class History:
    """One record an epoch. `history["loss"]` is a column, and `history[-1]` the last epoch's record.

    A record holds `epoch`, `loss`, the loss's metrics (such as `accuracy`), each of those again after
    `validation_` where there are validation rows, `lr`, `layers` and `seconds`. Training figures are means over
    the epoch's batches, each taken before its update.
    """

    records: list[Record] = field(default_factory=list)
    engine: str = ""
    threads: int = 1
    precision: str = "float32"  # of training's matrix products
    best_epoch: int | None = None  # whose weights early stopping put back
    start: dict[str, dict[str, float]] = field(default_factory=dict)  # each layer's statistics before any step
    setup: Keywords = field(default_factory=dict)  # facts about the run, for the diagnosis
    diverged_in: int | None = None
    interface: str = "fit"  # whose options advice names

    @property
    def seed(self) -> int | None:
        """The run's seed, whether it was given or drawn. Give it to `fit` to repeat the run."""
        return self.setup.get("seed")

    def diagnose(self, spelling: Spelling | None = None) -> list[Finding]:
        """What went wrong in training, if anything: each with its `kind`, `evidence` and `advice`.

        `spelling` is a function that puts the advised options into words, for an interface of your own.
        """
        facts = Facts(self.records, self.start, self.setup, self.best_epoch, self.diverged_in)
        return diagnose(facts, spelling or SPELLINGS[self.interface])

    @classmethod
    def mean(cls, histories: list["History"]) -> "History":
        """Epoch by epoch. A run that has stopped stays at its last figures, so that the mean does not jump."""
        longest: History = max(histories, key=len)
        best = [history.best_epoch for history in histories if history.best_epoch]
        records = [
            _mean([history[min(number, len(history) - 1)] for history in histories]) | {"epoch": record["epoch"]}
            for number, record in enumerate(longest)
        ]
        setup = _mean([history.setup for history in histories]) | {"members": len(histories), "seed": None}
        return replace(
            histories[0], records=records, setup=setup, best_epoch=statistics.median_low(best) if best else None
        )

    def __getitem__(self, key: int | slice | str) -> Any:
        if not isinstance(key, str):
            return self.records[key]
        name = check_choice("A history's column", key, {name: name for name in self.columns})
        return [record.get(name) for record in self.records]

    @property
    def columns(self) -> list[str]:
        """The names that `history[name]` takes."""
        return list({name: None for record in self.records for name in record})

    def __len__(self) -> int:
        return len(self.records)

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __repr__(self) -> str:
        last = self.records[-1].items() if self.records else ()
        figures = "".join(f", {name}={value:.4g}" for name, value in last if isinstance(value, float))
        return f"History(epochs={len(self)}, engine={self.engine!r}{figures})"


HISTORY = schema.record(
    History,
    {
        "records": schema.sequence(schema.mapping(schema.TEXT, schema.PLAIN)),
        "engine": schema.TEXT,
        "threads": schema.WHOLE,
        "precision": schema.TEXT,
        "best_epoch": schema.optional(schema.WHOLE),
        "start": schema.mapping(schema.TEXT, schema.mapping(schema.TEXT, schema.NUMBER)),
        "setup": schema.mapping(schema.TEXT, schema.PLAIN),
        "diverged_in": schema.optional(schema.WHOLE),
        "interface": schema.TEXT,
    },
)


def history_from_version_1(tree: schema.Tree) -> schema.Tree:
    kept = ("records", "engine", "threads", "best_epoch", "start", "setup", "diverged_in", "interface")
    return {key: tree[key] for key in kept} | {"precision": "float32"}

"""A compiled step that partial_fit keeps between calls. An epoch on one small batch then needs no run to be set up."""

import time
from dataclasses import replace

from lamella.ensemble.encoded import EncodedRows
from lamella.ensemble.rows import Rows
from lamella.model.model import Model
from lamella.recipes.optimizers import PerRow, loss_for
from lamella.recipes.options import Options, option_values
from lamella.training import History, TrainStep

_FEWEST_CALLS = 3  # A step is compiled only once calls have kept coming.


class KeptStep:
    """It trains the model's one network in place."""

    def __init__(self, model: Model, options: Options) -> None:
        (self._member,) = model.predictor.members
        assert self._member.optimizer is not None
        self._options = {name: getattr(options, name) for name in option_values(options)}
        self._step = TrainStep(
            self._member.net,
            loss=PerRow(loss_for(model.recipe, model.head.loss(model.recipe), model.head.width)),
            optimizer=self._member.optimizer,
            seed=self._member.seed,
            engine=options.engine,
            threads=options.n_jobs,
            precision=model.recipe.solver.precision,
        )

    @classmethod
    def of(cls, model: Model, options: Options) -> "KeptStep | None":
        """None if an epoch is more than its steps: it has a schedule, an average of the weights, or callbacks."""
        solver = model.recipe.solver
        needs_a_run = solver.schedule != "constant" or solver.average_epochs or options.callbacks or options.verbose
        is_due = model.training.adapts and len(model.training.history) >= _FEWEST_CALLS
        is_one_network = len(model.predictor.members) == 1 and options.device == "cpu"
        return cls(model, options) if is_due and is_one_network and not needs_a_run else None

    def suits(self, model: Model, options: Options, rows: Rows) -> bool:
        is_unchanged = all(getattr(options, name) is value for name, value in self._options.items())
        is_own = model.predictor.members[0] is self._member
        return is_own and is_unchanged and len(rows) <= self._member.recipe.solver.batch_size

    def train(self, rows: EncodedRows, mean_weight: float, before: History) -> History:
        """The history of this one epoch."""
        began = time.perf_counter()
        optimizer = self._step.optimizer
        optimizer.l2 = self._member.recipe.solver.alpha / (rows.count * mean_weight)
        self._step(rows.inputs, rows.data["y"], rows.data.get("weight"))
        optimizer.progress(self._member.net).epochs += 1
        record = before[-1] | self._step.metrics() | {"seconds": time.perf_counter() - began}
        return replace(before, records=[record], best_epoch=None)

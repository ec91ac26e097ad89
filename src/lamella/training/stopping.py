"""Ways for a run to end before its last epoch."""

from lamella.checks import check_int
from lamella.diagnosis import Finding
from lamella.hints import Stored
from lamella.optim.best_metric import BestMetric
from lamella.training.history import History


class EarlyStopping:
    """Stop once `patience` epochs bring no better `metric`, and `restore` the best epoch's weights.

    `metric` is a column of the history: by default the validation loss, or with no validation rows,
    the training loss. For a metric of your own, `mode` says whether "min" or "max" is best.
    """

    __slots__ = ("best_metric", "patience", "restore")  # Setting anything else would have no effect, so it raises.

    def __init__(
        self,
        metric: str | None = None,
        patience: int = 10,
        min_delta: float = 0.0,
        mode: str | None = None,
        restore: bool = True,
    ) -> None:
        self.best_metric = BestMetric(metric, min_delta, mode)
        self.patience = check_int("patience", patience)
        self.restore = restore

    def stored_settings(self) -> list[Stored]:
        """What a checkpoint keeps of this rule, to know its run again."""
        metric = {} if self.best_metric.metric is None else {"metric": self.best_metric.metric}
        watched = metric | {"min_delta": self.best_metric.min_delta, "waited": 0}
        return [{"patience": self.patience, "restore": self.restore}, watched]


class DivergenceError(FloatingPointError):
    """The loss or the weights stopped being finite. The network keeps its last good weights."""

    def __init__(self, message: str, epoch: int, history: History) -> None:
        super().__init__(message)
        self.epoch = epoch
        self.history = history

    @property
    def findings(self) -> list[Finding]:
        """Why the run diverged, with advice."""
        return self.history.diagnose()

    def diagnose(self) -> list[Finding]:
        """The same as `findings`."""
        return self.findings

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.args[0], self.epoch, self.history), self.__dict__

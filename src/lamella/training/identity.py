"""What makes a `Run` the job that it is. A checkpoint, and each process of a shared run, must have the same."""

from typing import Any

from lamella.training.checkpoint import Identity


def options_of(run: Any) -> str:
    """As text that holds only public names. Checkpoints store it, so its form must not change."""
    seed = run.seed if run.is_seeded else 0
    options = (run.epochs, seed, run.shuffle, run.average, type(run.schedule).__name__)
    settings = vars(run.schedule).items()
    rules = [{name: value for name, value in settings if isinstance(value, str | float | int) and name[0] != "_"}]
    if run.early_stopping:
        rules += run.early_stopping.stored_settings()
    metrics = [*run.metrics, *(run.observer.columns if run.observer else ())]
    return repr((run.net, run.loss, run.optimizer, options, rules, metrics))


def identity_of(run: Any) -> Identity:
    checksums = [source.checksums() for source in (run.training, run.validation) if source]
    return {
        "data": str([first for first, _ in checksums]),
        "data in its later rows": str([whole for _, whole in checksums]),
        "options": options_of(run),
        "options for its precision": f"{run.net.dtype} {run.placement.precision}",
        "frozen layers": str([name for name, slot in run.net.slots().items() if not slot.trainable]),
    }

"""A model of one network that answers as another library's model does."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from lamella.ensemble.bags import TrainedBag
from lamella.ensemble.columns import columns_for
from lamella.ensemble.combine import combine
from lamella.ensemble.evaluation import bare_evaluation
from lamella.ensemble.fitting import seed_from
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.mixing import Mixtures
from lamella.ensemble.parallel import Hooks, progress_for
from lamella.ensemble.plan import Bag, Plan
from lamella.ensemble.planning import summary_of
from lamella.ensemble.prepare import prepare
from lamella.ensemble.record import provenance_of, training_record
from lamella.ensemble.rows import rows_of
from lamella.ensemble.start import untrained
from lamella.ensemble.teaching import affordable_rows, fidelity, taught
from lamella.hints import Floats, Given
from lamella.model.heads import Head
from lamella.model.heads.head import Targets
from lamella.model.model import Model
from lamella.recipes.options import Options
from lamella.recipes.resolve import recipe_name, resolve
from lamella.recipes.students import FOR_ANY_TEACHER, made_up_rows
from lamella.table.frames import as_input

Teacher = Callable[[Given], Floats]  # From rows to (rows, labels) probabilities, or to (rows, outputs) amounts.

_CHECKED = 0.1  # of the rows,
_FEWEST_CHECKED = 4  # but at least so many,
_MOST_CHECKED = 5000  # and at most so many.


def imitation(
    options: Options,
    head: Head,
    teacher: Teacher,
    X: Given,
    predicted: Floats,
    decided: Targets,
    trending: tuple[int, ...],
) -> Model:
    """X is an array or a frame, for which the teacher has `predicted` and `decided` this.

    Its answers go on past the training range of the `trending` columns. A teacher with none levels off.
    """
    seed = seed_from(options.random_state)
    rng = np.random.default_rng(seed)
    checked, learned = np.split(
        rng.permutation(len(predicted)), [int(np.clip(_CHECKED * len(predicted), _FEWEST_CHECKED, _MOST_CHECKED))]
    )
    examples = Examples.of(X, head.decide(predicted))
    everything = rows_of(examples, head, None)
    if head.classifies:
        everything = replace(everything, probabilities=predicted[:, -head.width :])
    rows = everything.take(np.sort(learned))

    # The encoder learns from real rows alone, so that a cell which only one of them holds is not stored.
    name = recipe_name(options)
    columns = columns_for(options, name, rows.X)
    count = made_up_rows(len(rows))
    changes = FOR_ANY_TEACHER if name == "table" else {}
    recipe = resolve(options, replace(summary_of(rows, head), rows=count), name, changes)
    plan = Plan(options, recipe, head, columns, seed, (Bag(1, 0.0),), trending=trending)
    start = untrained(plan, rows)
    start = replace(start, trend=start.trend if trending else None)
    (data,) = prepare(plan, start, rows, None, 1.0)

    weight = np.bincount(learned, minlength=len(predicted)).astype(np.float64)
    amounts = {position for position, column in enumerate(columns) if column.kind == "numeric"}
    made_up = Mixtures.of(weight, affordable_rows(count, data), len(columns), rng).like(X, amounts)
    answers = teacher(made_up)
    answers = answers if head.classifies else start.head.encode(answers).astype(np.float64)
    if start.trend:
        answers = start.trend.for_rows(start.encoder, as_input(made_up)).undone(answers)
    hooks = Hooks(progress=progress_for(options.verbose))
    trained = taught(
        start.members[0], start.head, data, start.encoder.transform(as_input(made_up)), answers, options, hooks
    )

    bag = TrainedBag.of(start, data, [trained])
    predictor = combine(plan, start, [bag], rows, is_first_fit=True)
    given = np.vstack(list(predictor.predicted_blocks(everything.take(checked).X, None)))
    record = replace(training_record(plan, rows, bag, None), fidelity=fidelity(head, decided[checked], given))
    return Model(predictor, bare_evaluation(predictor, rows), record, provenance_of(examples, rows, predictor.encoder))

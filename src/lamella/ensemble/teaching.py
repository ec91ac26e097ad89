"""A student is a network that learns a teacher's answers, and not the targets (Hinton, Vinyals and Dean, 2015)."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lamella.ensemble.encoded import EncodedRows
from lamella.ensemble.members import Trained
from lamella.ensemble.parallel import Assignment, Hooks, train_all
from lamella.ensemble.prepare import Prepared
from lamella.hints import Floats
from lamella.model.heads import Head
from lamella.model.heads.head import Targets
from lamella.model.heads.regression import Regression
from lamella.model.member import Member
from lamella.nn.inputs import Inputs, flattened
from lamella.recipes.options import Options

_MOST_VALUES = 2**25  # in the inputs of the made-up rows


def affordable_rows(wanted: int, data: Prepared) -> int:
    return min(wanted, _MOST_VALUES // data.sample.row_size)


def taught(
    student: Member,
    head: Head,
    data: Prepared,
    inputs: Inputs,
    answers: NDArray[np.floating],
    options: Options,
    hooks: Hooks,
) -> Trained:
    """The student's network is trained in place. The teacher's `answers` are in the form that `head.blend` gives."""
    if isinstance(head, Regression) and head.robust:  # An answer has no noise for such a loss to look past.
        head = replace(head, loss_name="squared_error")
    y = np.ascontiguousarray(answers[:, -head.width :], np.float32)  # For two classes, the second says all.
    rows = EncodedRows(data.sample.encoder, flattened(inputs) | {"y": y}, None)
    folds = replace(data.folds, masks=[np.zeros(rows.count, bool)])
    lessons = replace(data, rows=rows, folds=folds, cross_fits=[], apart=None, is_weighted=False)
    return train_all([Assignment(student, lessons, 0)], head, options, hooks)[0]


def fidelity(head: Head, decided: Targets, student: Floats, weight: Floats | None = None) -> float:
    """The share of the rows that get the label which the teacher `decided` on, or R² for amounts."""
    scores = head.scores(decided, student, weight)
    return scores["accuracy" if head.classifies else "r2"]

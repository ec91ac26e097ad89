"""Examples from folders of pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lamella.datasets.picture_folders import Labelled, Note, labelled_parts
from lamella.datasets.pictures import training_stack
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.inputs.from_file import TrainingRows
from lamella.features.columns.target_column import as_known, labels_of
from lamella.features.encoders.encoder import Encoder
from lamella.features.encoders.images import ImageEncoder
from lamella.hints import Labels
from lamella.table.cells import Text


def folder_labels(part: Labelled, known: Labels | None) -> Labels:
    """Folders called 0, 1 and 2 give numbers."""
    names = Text.of(part.labels)
    return (labels_of(names, typed=True) if known is None else as_known(names, known))[names.codes]


def _named(examples: Examples, part: Labelled) -> Examples:
    return replace(examples, files=np.array([path.name for path in part.paths]))


def _new_examples(part: Labelled, encoder: Encoder, known: Labels, note: Note) -> Examples:
    y = folder_labels(part, known)
    return _named(Examples.of(encoder.from_pictures(part.paths, note), y), part)


def _training_part(folder: str | Path, parts: dict[str, Labelled]) -> Labelled:
    training = parts.pop("train", None)
    if training is None or len(set(training.labels)) < 2:
        raise ValueError(f"{folder} needs at least two folders of pictures to train on, one for each class.")
    return training


def training_part(folder: str | Path, note: Note) -> Labelled:
    return _training_part(folder, labelled_parts(folder, note))


def training_pictures(folder: str | Path, note: Note) -> TrainingRows:
    """With no test/, val/ is the test. With both, it takes the place of the rows that would be held out."""
    parts = labelled_parts(folder, note)
    training = _training_part(folder, parts)
    examples = _named(Examples.of(training_stack(training.paths, note), folder_labels(training, None)), training)
    encoder = ImageEncoder.fit(examples.X)
    others = {name: _new_examples(part, encoder, np.unique(examples.y), note) for name, part in parts.items()}
    test = others.pop("test", None) or others.pop("validation", None)
    return TrainingRows(examples, test, True, validation=others.get("validation"))


def test_pictures(folder: str | Path, encoder: Encoder, known: Labels, note: Note) -> Examples:
    """Its test part, or failing that its validation part, or all of it."""
    parts = labelled_parts(folder, note)
    return _new_examples(parts.get("test") or parts.get("validation") or parts["train"], encoder, known, note)

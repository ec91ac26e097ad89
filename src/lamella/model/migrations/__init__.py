"""Models in older formats, brought up to the present one. Each step goes from plain data to plain data."""

from lamella.model.migrations.version_1 import model_from_version_1
from lamella.model.migrations.version_2 import model_from_version_2
from lamella.model.migrations.version_3 import model_from_version_3
from lamella.model.migrations.version_4 import model_from_version_4
from lamella.model.migrations.version_5 import model_from_version_5
from lamella.model.migrations.version_6 import model_from_version_6
from lamella.schema import Tree

_STEPS = (
    model_from_version_1,
    model_from_version_2,
    model_from_version_3,
    model_from_version_4,
    model_from_version_5,
    model_from_version_6,
)


def upgraded(tree: Tree, version: int) -> Tree:
    for step in _STEPS[version - 1 :]:
        tree = step(tree)
    return tree

"""From format version 3 to version 4."""

from lamella.schema import Tree


def model_from_version_3(tree: Tree) -> Tree:
    return tree | {"training": tree["training"] | {"refitted": False}}

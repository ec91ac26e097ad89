"""From format version 6 to version 7."""

from lamella.schema import Tree


def model_from_version_6(tree: Tree) -> Tree:
    """A trend only added to the networks' outputs."""
    trend = tree["predictor"]["trend"]
    return tree | {"predictor": tree["predictor"] | {"trend": trend and trend | {"exposure": None}}}

"""From format version 5 to version 6."""

from lamella.schema import Tree


def model_from_version_5(tree: Tree) -> Tree:
    """Specialists' logits were not scaled."""
    specialties = {
        setting: each | {"inverse_temperature": 1.0} for setting, each in tree["predictor"]["specialties"].items()
    }
    return tree | {"predictor": tree["predictor"] | {"specialties": specialties}}

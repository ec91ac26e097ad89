"""From format version 6 to version 7."""

from lamella.schema import Tree


def _without_minutes(column: Tree) -> Tree:
    return column | {"has_minutes": False} if column and column["kind"] == "numeric" else column


def model_from_version_6(tree: Tree) -> Tree:
    """A trend only added to the networks' outputs, and "50:00" was always 50 hours."""
    encoder = tree["predictor"]["encoder"]
    if "columns" in encoder:
        encoder = encoder | {"columns": list(map(_without_minutes, encoder["columns"]))}
    source = tree["source"]
    trend = tree["predictor"]["trend"]
    return tree | {
        "predictor": tree["predictor"] | {"encoder": encoder, "trend": trend and trend | {"exposure": None}},
        "source": source and source | {"numbers": _without_minutes(source["numbers"])},
    }

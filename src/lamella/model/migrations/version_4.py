"""From format version 4 to version 5."""

from lamella.schema import Tree


def _with_names(lookup: Tree) -> Tree:
    """Of the numbers, only days and subjects had statistics."""
    if "keys" not in lookup:
        return lookup
    return lookup | {"keys": [key | {"is_a_name": True} if key["kind"] == "range" else key for key in lookup["keys"]]}


def model_from_version_4(tree: Tree) -> Tree:
    encoder = tree["predictor"]["encoder"]
    lookups = {"lookups": list(map(_with_names, encoder["lookups"]))} if "lookups" in encoder else {}
    predictor = tree["predictor"] | {"encoder": encoder | lookups}
    return tree | {"predictor": predictor, "training": tree["training"] | {"fidelity": None}}

"""From format version 3 to version 4."""

import numpy as np

from lamella.schema import Tree

# Earlier models took the hour in UTC, every date as a real one, and a text as it was written.
_ADDED: dict[str, Tree] = {
    "date": {"clock_changes": np.zeros((2, 0)), "limits": [-np.inf, np.inf]},
    "numeric": {"has_ranges": False, "has_flags": False},
    "text": {"tidies": False},
    "bag of words": {"tidies": False},
    "hashed words": {"tidies": False},
}


def _with_additions(part: Tree) -> Tree:
    return part and part | _ADDED.get(part["kind"], {})


def model_from_version_3(tree: Tree) -> Tree:
    encoder = tree["predictor"]["encoder"]
    lists = {name: list(map(_with_additions, encoder[name])) for name in ("columns", "lookups") if name in encoder}
    source = tree["source"]
    return tree | {
        "predictor": tree["predictor"] | {"encoder": encoder | lists},
        "training": tree["training"] | {"refitted": False},
        "source": source and source | {"numbers": _with_additions(source["numbers"])},
    }

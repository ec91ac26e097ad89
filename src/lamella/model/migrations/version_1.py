"""From format version 1 to version 2."""

import numpy as np

from lamella.formats.container import CLASS
from lamella.hints import Stored
from lamella.schema import Tree
from lamella.training.history import history_from_version_1

_WIDTHS = {"numeric": 1, "date": 4}  # In version 1, these kinds of column gave so many numbers.


def picked(tree: Tree, *keys: str, **renamed: str) -> Stored:
    return {key: tree[key] for key in keys} | {new: tree[old] for new, old in renamed.items()}


def model_from_version_1(tree: Tree) -> Tree:
    recipe = _recipe(tree["settings"], "labels" in tree["target"])
    count = len(tree["members"])
    validation = picked(tree, "baseline", rows="validation_rows", scores="validation")
    return picked(tree, "seed", "adapts", "loss_curve", "rows_seen", "split", constant_prediction="naive") | {
        "options": {name: value for name, value in tree["options"].items() if name != CLASS},
        "encoder": _encoder(tree["encoder"]),
        "head": _head(tree["target"], tree["settings"]),
        "members": [member | {"recipe": recipe, "weight": 1 / count} for member in tree["members"]],
        "history": history_from_version_1(tree["history"]),
        "source": tree["source"] and _source(tree["source"]),
        "mean_weight": 0.0,
        "validations": {"random": validation} if tree["validation"] else {},
        "spread": _spread(tree) if tree["validation"] and tree["errors"] is not None else None,
        "trend": None,
        "background": {},
        "decisions": None,
        "seen": np.zeros(0, np.uint32),
    }


def _spread(tree: Tree) -> Tree:
    """Version 1 kept quantiles of the errors' sizes, and gave every row the same width."""
    sizes = tree["errors"]
    floor = 0.0 if tree["target"]["counts"] else -np.inf
    return dict.fromkeys(("knots", "weights", "limits", "later", "known")) | {
        "rows": tree["validation_rows"],
        "errors": np.concatenate([-sizes[:0:-1], sizes]),
        "bounds": np.array([[floor], [np.inf]]).repeat(sizes.shape[1], axis=1),
    }


def _recipe(settings: Tree, classifies: bool) -> Tree:
    architecture = picked(settings, "dropout", "normalization", "residual", "init", hidden="hidden_layer_sizes")
    architecture["activation"] = str(settings["activation"])
    architecture["inputs"] = picked(settings, "embedding_dim", "bins", "shift", dropout="input_dropout")
    solver = picked(settings, "batch_size", "shuffle", "power_t", "momentum", "epsilon", "alpha")
    solver |= picked(
        settings, "weight_decay", "clip_norm", "average_epochs", "max_fun", name="solver", epochs="max_iter"
    )
    solver |= picked(settings, rate="learning_rate_init", schedule="learning_rate", nesterov="nesterovs_momentum")
    solver["ns_steps"] = [[3.4445, -4.7750, 2.0315]] * settings["ns_steps"]
    solver["precision"] = "float32"
    solver["betas"] = [settings["beta_1"], settings["beta_2"]]
    stopping = picked(settings, early="early_stopping", patience="n_iter_no_change", tolerance="tol")
    stopping["held_out"] = (
        settings["validation_fraction"] if settings["early_stopping"] or settings["holds_out"] else 0.0
    )
    by_accuracy = classifies and settings["recipe"] == "plain"
    stopping["metric"] = "calibrated_loss" if settings["calibrates"] else "accuracy" if by_accuracy else "loss"
    parts = {"architecture": architecture, "solver": solver, "stopping": stopping}
    return picked(settings, "loss", "quantile", name="recipe", members="n_members") | parts


def _scale(moments: Tree) -> Tree:
    return picked(moments, "count", "centre", "spread")


def _head(target: Tree, settings: Tree) -> Tree:
    if target[CLASS] == "Quantities":
        return {
            "kind": "counts" if target["counts"] else "regression",
            "scale": _scale(target["moments"]),
            "loss": settings["loss"] or "squared_error",
            "quantile": settings["quantile"],
            "signed": True,
        }
    if target[CLASS] != "Classes":
        raise ValueError(f"it has a target of the kind {target[CLASS]!r}")
    kind = "multilabel" if target["multilabel"] else "binary" if len(target["labels"]) == 2 else "multiclass"
    return {"kind": kind, "labels": target["labels"]}


def _column(column: Tree, extent: Tree) -> Tree:
    kept: Tree = picked(column, "kind", "name", "missing", "note") | {"rare": []}
    measured = {"strays": column["strays"], "extent": extent}
    if column["kind"] == "numeric":
        return (
            kept
            | measured
            | picked(column, "unit", decimal="convention")
            | {"binary": column.get("binary", False), "per_cent": 1.0}
        )
    if column["kind"] == "date":
        return kept | measured | {"order": column["convention"], "zone": "UTC", "yearly": True}
    if column["kind"] == "category":
        has_few_levels = len(set(column["levels"].values())) < 32  # Among many, a value with no code is no news.
        return kept | {
            "levels": column["levels"],
            "rare": [] if has_few_levels else None,
            "distinct": len(set(column["levels"].values())),
            "rare_share": 0.5,
            "candidates": {},
        }
    return kept


def _extent(encoder: Tree, number: int, is_binary: bool) -> Tree:
    """Version 1 kept none. A number's knots give it, and failing those, its scale."""
    count, centre, spread = (float(encoder["moments"][key][number]) for key in ("count", "centre", "spread"))
    if not count:
        return None
    low, high = (0.0, 1.0) if is_binary else (centre - 5 * spread, centre + 5 * spread)
    if number in encoder["ranked"]:
        low, high = np.take(encoder["knots"][encoder["ranked"].index(number)][0], [0, -1]).tolist()
    return {"low": low, "high": high, "typical": abs(centre) or spread}


def _encoder(encoder: Tree) -> Tree:
    if encoder[CLASS] == "ImageEncoder":
        return picked(encoder, "row_shape", "factor") | {
            "kind": "image",
            "span": None,
            "background": "",
            "bits": 0,
            "figure": None,
        }
    columns = []
    number = 0
    for column in encoder["columns"]:
        width = _WIDTHS.get(column["kind"], 0)
        columns.append(_column(column, _extent(encoder, number, column.get("binary", False)) if width else None))
        number += width
    table = picked(encoder, "named", "flagged") | {
        "columns": columns,
        "numbered": False,
        "lookups": [],
        "scale": _scale(encoder["moments"]),
    }
    if encoder["robust"]:
        return table | picked(encoder, "ranked", "knots") | {"kind": "robust table", "directions": []}
    return table | {"kind": "standard table"}


def _source(source: Tree) -> Tree:
    numbers = None if source["classifies"] else _column(source["column"] | {"kind": "numeric"}, None)
    return picked(source, "position", "na_values") | {
        "name": source["column"]["name"],
        "numbers": numbers,
        "second_header": [],
        "first_index": None,
    }

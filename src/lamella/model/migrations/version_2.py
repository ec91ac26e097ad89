"""From format version 2 to version 3."""

import numpy as np

from lamella.model.migrations.version_1 import picked
from lamella.schema import Tree

_DAY = 86_400


def model_from_version_2(tree: Tree) -> Tree:
    predictor: Tree = picked(tree, "trend", "background") | {
        "head": _head(tree["head"]),
        "probes": None,
        "encoder": _encoder(tree),
        "members": [member | {"setting": "random"} for member in tree["members"]],
        "specialties": {},
        "engine": tree["options"].get("engine", "auto"),
        "threads": tree["options"].get("n_jobs"),
    }
    evaluation: Tree = picked(tree, "constant_prediction", "decisions") | {
        "validations": {
            name: validation | {"column": "", "naive": "", "worsening": 1.0}
            for name, validation in tree["validations"].items()
        },
        "class_weights": None,
        "miscalibration": None,
        "profiles": [],
        "spread": tree["spread"] and _spread(tree["spread"]),
    }
    training = picked(tree, "options", "seed", "adapts", "history", "loss_curve", "rows_seen", "mean_weight", "split")
    training["rows"] = len(tree["seen"]) or tree["rows_seen"] // max(len(tree["loss_curve"]), 1)
    provenance: Tree = dict.fromkeys(("target", "data", "weights", "period"), "") | {
        "rows": 0,
        "copies": 0,
        "guesses": {},
        "sketch": None,
    }
    provenance["target"] = tree["source"]["name"] if tree["source"] else ""
    parts = {"predictor": predictor, "evaluation": evaluation, "training": training, "provenance": provenance}
    return parts | picked(tree, "source")


def _head(head: Tree) -> Tree:
    """Version 2 knew no bound but 0."""
    if "signed" not in head:
        return head
    floor = -np.inf if head["signed"] or head["kind"] == "counts" else 0.0
    bounds = np.array([[floor], [np.inf]]).repeat(len(head["scale"]["centre"]), axis=1)
    return picked(head, "kind", "scale", "loss", "quantile") | {"bounds": bounds}


def _encoder(tree: Tree) -> Tree:
    encoder = tree["encoder"]
    if encoder["kind"] == "sparse table":
        return encoder | {"mixes": False}
    if "lookups" not in encoder:
        return encoder
    return encoder | {"lookups": [_lookup(lookup, tree) for lookup in encoder["lookups"]]}


def _lookup(lookup: Tree, tree: Tree) -> Tree:
    if lookup["kind"] != "target statistics":
        return lookup | {"mixes": False} if lookup["kind"] == "bag of words" else lookup
    outputs = lookup["statistics"][0]["table"].shape[1] - 1
    are_classes = "labels" in tree["head"]
    shares = tree["constant_prediction"][tree["head"]["kind"] == "binary" :][:outputs]
    return lookup | {
        "keys": [key | {"kind": "range", "step": _DAY} if key["kind"] == "days" else key for key in lookup["keys"]],
        "statistics": [_statistic(statistic, outputs) for statistic in lookup["statistics"]],
        "centre": {"mean": shares if are_classes else np.zeros(outputs), "are_classes": are_classes},
        "mixes": False,
    }


def _statistic(statistic: Tree, outputs: int) -> Tree:
    """Version 2 rounded no mean, and kept that of every value."""
    shrinkage = picked(statistic, "smoothing") | {"noise": np.zeros(outputs), "fewest": 1}
    shrinkage["usual_count"] = -2 * float(statistic["table"][-1, 0])
    return picked(statistic, "keys", "codes", "table") | {"shrinkage": shrinkage, "late": np.zeros(0, np.int64)}


def _spread(spread: Tree) -> Tree:
    """Version 2 took a new subject's errors for the usual ones, and shrank them for a known subject."""
    growths = []
    kept = picked(spread, "rows", "errors", "bounds", "knots", "weights", "limits")
    if spread["later"] is not None:
        number, last, factor = spread["later"]
        gate = {"array": "numbers", "index": int(number), "threshold": last, "side": 1}
        growths.append({"gate": gate, "factor": factor})
    if spread["known"] is not None:
        feature, unknown, factor = spread["known"]
        factor = max(factor, 1e-300)
        gate = {"array": "lookups", "index": int(feature), "threshold": unknown + 1e-6, "side": -1}
        growths.append({"gate": gate, "factor": 1 / factor})
        kept["weights"] = kept["weights"] + np.log(factor) * (np.arange(kept["weights"].shape[1]) == 0)
        kept["limits"] = kept["limits"] + np.log(factor)
    return kept | {"growths": growths}

"""Default estimators beside default CatBoost, in one run: python -m benchmarks.accuracy FOLDER

Loss is log loss or RMSE on the test rows. FOLDER/peers/NAME.json may hold other models' losses, as
{"table": {"loss": 0.3}}.
"""

import argparse
import json
import time
import warnings
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

import lamella
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits


def ours(split, **options):
    warnings.simplefilter("ignore", UserWarning)  # Test rows often hold unseen values.
    model = (lamella.MLPClassifier if split.classifies else lamella.MLPRegressor)(random_state=0, **options)
    return model.fit(split.X, split.y), split.X_test


def catboost(split):
    from catboost import CatBoostClassifier, CatBoostRegressor

    text = list(split.X.select_dtypes(exclude=["number", "bool"]))
    X, X_test = (part.fillna(dict.fromkeys(text, "(gap)")) for part in (split.X, split.X_test))
    kind = CatBoostClassifier if split.classifies else CatBoostRegressor
    return kind(cat_features=text, random_seed=0, verbose=0, allow_writing_files=False).fit(X, split.y), X_test


def measure(fit, split):
    wall, cpu = time.perf_counter(), time.process_time()
    model, X_test = fit(split)
    if split.classifies:
        loss = log_loss(split.y_test, model.predict_proba(X_test), labels=np.unique(split.y))
    else:
        loss = root_mean_squared_error(split.y_test, model.predict(X_test))
    return model, {"loss": loss, "cpu": time.process_time() - cpu, "wall": time.perf_counter() - wall}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="table names, with commas between them")
    parser.add_argument("--no-catboost", action="store_true", help="use its recorded losses")
    options = parser.parse_args()
    peers = {path.stem: json.loads(path.read_text()) for path in sorted(options.folder.glob("peers/*.json"))}
    results = {}
    header("Table", "Rows", "Lamella", "CatBoost", "LightGBM", "Over the better", "Seconds", "CPU seconds", "Findings")
    for split in splits(options.folder, options.only):
        model, result = measure(ours, split)
        results[split.name] = result
        if not options.no_catboost:
            peers.setdefault("catboost", {})[split.name] = measure(catboost, split)[1]
        trees = [peers.get(name, {}).get(split.name, {}).get("loss") for name in ("catboost", "lightgbm")]
        best = min(filter(None, trees), default=np.nan)
        peers.setdefault("the better tree", {})[split.name] = {"loss": best}
        losses = (f"{loss:.4g}" if loss else "" for loss in (result["loss"], *trees))
        times = (f"{result[clock]:.1f}" for clock in ("wall", "cpu"))
        findings = ", ".join(finding.kind for finding in model.diagnose())
        row(split.name, f"{len(split.y):,}", *losses, f"{result['loss'] / best:.3f}", *times, findings)
    header("Peer", "Our loss over theirs", "Median", "Worst", "We are better on")
    for name, scores in peers.items():
        ratios = [results[table]["loss"] / scores[table]["loss"] for table in results if table in scores]
        figures = (f"{summary(ratios):.3f}" for summary in (geometric_mean, median, max))
        row(name, *figures, f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}")
    if not options.no_catboost:
        ratios = [result["cpu"] / peers["catboost"][table]["cpu"] for table, result in results.items()]
        print(f"\nCPU time over CatBoost's: {geometric_mean(ratios):.2f}")


if __name__ == "__main__":
    main()

"""Default estimators beside default CatBoost, in one run: python -m benchmarks.accuracy FOLDER

Loss is log loss or RMSE on the test rows. FOLDER/peers/NAME.json may hold other models' losses, as
{"table": {"loss": 0.3}}.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean, mean

import numpy as np
from sklearn.metrics import log_loss, root_mean_squared_error

import lamella
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits


def ours(split):
    model = (lamella.MLPClassifier if split.classifies else lamella.MLPRegressor)(random_state=0)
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
    parser.add_argument("--no-catboost", action="store_true")
    options = parser.parse_args()
    peers = {path.stem: json.loads(path.read_text()) for path in sorted(options.folder.glob("peers/*.json"))}
    results, timed, coverages = {}, {}, []
    header(
        "Table",
        "Rows",
        "Lamella",
        "CatBoost",
        "Ratio",
        "Seconds",
        "CPU seconds",
        "CatBoost's",
        "90% covers",
        "Findings",
    )
    for split in splits(options.folder, options.only):
        model, result = measure(ours, split)
        results[split.name], covered = result, ""
        if not options.no_catboost:
            timed[split.name] = measure(catboost, split)[1]
        peer = timed.get(split.name) or peers.get("catboost", {}).get(split.name, {"loss": np.nan})
        if not split.classifies:
            lower, upper = model.predict_interval(split.X_test).T
            coverages.append(((lower <= split.y_test) & (split.y_test <= upper)).mean())
            covered = f"{coverages[-1]:.1%}"
        losses = (f"{result['loss']:.4g}", f"{peer['loss']:.4g}", f"{result['loss'] / peer['loss']:.3f}")
        times = (f"{seconds:.1f}" for seconds in (result["wall"], result["cpu"], peer.get("cpu", np.nan)))
        row(split.name, f"{len(split.y):,}", *losses, *times, covered, ", ".join(f.kind for f in model.diagnose()))
    header("Peer", "Our loss over theirs", "We are better on")
    for name, scores in (peers | ({"catboost": timed} if timed else {})).items():
        ratios = [results[table]["loss"] / scores[table]["loss"] for table in results if table in scores]
        row(name, f"{geometric_mean(ratios):.3f}", f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}")
    if timed:
        print(f"\nCPU time over CatBoost's: {geometric_mean(results[t]['cpu'] / timed[t]['cpu'] for t in timed):.2f}")
    if coverages:
        print(f"Mean coverage of 90% intervals: {mean(coverages):.1%}")


if __name__ == "__main__":
    main()

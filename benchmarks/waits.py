"""Each wait beside default CatBoost's, in one run: python -m benchmarks.waits FOLDER

FOLDER holds adult.parquet, as for benchmarks.accuracy. The other tables are made up.
"""

import compileall
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, Pool

import lamella
from benchmarks.reading import least_seconds
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits

MANY = 500_000
CALLS = 300
CATBOOST = """
import sys, catboost, pandas
model = catboost.CatBoostClassifier().load_model(sys.argv[1])
X = pandas.read_csv(sys.argv[2], keep_default_na=False)
found = model.predict_proba(X)
pandas.DataFrame(found).assign(prediction=model.classes_[found.argmax(axis=1)]).to_csv(sys.argv[3], index=False)
"""
LOADING = "import sys, lamella; lamella.{}(sys.argv[1]).predict_proba(sys.argv[2])"
FIRST_FIT = """
import sys, time, numpy, {0}
rows, columns = map(int, sys.argv[1:])
rng = numpy.random.default_rng(rows)
X = rng.normal(size=(rows, columns))
y = X[:, 0] + X[:, 1] * X[:, 2] + rng.logistic(size=rows) > 0
model = {0}.{1}
began = time.perf_counter()
model.fit(X, y).predict_proba(X)
print(time.perf_counter() - began)
"""


def numbers(rng, rows=20_000):
    X = rng.normal(size=(rows, 20))
    score = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3:8].sum(axis=1) / 2
    return pd.DataFrame(X).add_prefix("c"), score + rng.logistic(size=rows) > 0


def dated(rng, rows=10_000):
    shop, item, day = rng.integers([[500], [200], [700]], size=(3, rows))
    X = pd.DataFrame({"shop": [f"S{at}" for at in shop], "item": [f"I{at}" for at in item], "x": rng.normal(size=rows)})
    X = X.assign(day=pd.Timestamp("2022") + pd.to_timedelta(day, "D"), kind=rng.choice(list("abc"), rows))
    return X, rng.normal(size=500)[shop] + X.x + (day % 7 > 4) + rng.logistic(size=rows) > 0


def compare(table, wait, ours, theirs, calls=1):
    jobs = [lambda job=job: [job() for _ in range(calls)] for job in (ours, theirs)]
    mine, peer = least_seconds(jobs, 4) / calls
    row(
        table,
        wait,
        f"{1000 * mine:,.3g}" if mine < 1 else f"{1000 * mine:,.0f}",
        f"{1000 * peer:,.4g}",
        f"{peer / mine:.2f}",
    )


def process(*arguments):
    return functools.partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True)


def from_files(name, model, peer, many, folder):
    model.save(folder / "m.lamella")
    peer.save_model(folder / "m.cbm")
    for count in (MANY, 1):
        many[:count].to_csv(rows := folder / "rows.csv", index=False)
        ours = process("-m", "lamella", "predict", folder / "m.lamella", rows, "--out", folder / "ours.csv")
        theirs = process("-c", CATBOOST, folder / "m.cbm", rows, folder / "theirs.csv")
        compare(name, f"`lamella predict`, {count:,} row{'s' * (count > 1)}", ours, theirs)
    for load in ("load_predictor", "load"):
        compare(
            name, f"A process with `{load}`", process("-c", LOADING.format(load), folder / "m.lamella", rows), theirs
        )


def waits(name, X, y, folder):
    plain = X.astype(dict.fromkeys(X.select_dtypes("datetime"), "int64"))
    texts = list(plain.select_dtypes(exclude="number"))
    plain = plain.fillna(dict.fromkeys(texts, "(gap)"))
    model = lamella.MLPClassifier(random_state=0).fit(X, y)
    peer = CatBoostClassifier(cat_features=texts, verbose=0, allow_writing_files=False).fit(plain, y)
    many, plain_many = (each.iloc[np.arange(MANY) % len(X)] for each in (X, plain))
    compare(name, f"Predict {MANY:,} rows", lambda: model.predict_proba(many), lambda: peer.predict_proba(plain_many))
    one, plain_one = X.iloc[0].to_dict(), plain.iloc[0].tolist()
    compare(name, "Predict one row", lambda: model.predict_proba(one), lambda: peer.predict_proba(plain_one), CALLS)
    pool = Pool(plain[:1000], cat_features=texts)
    compare(
        name,
        "Explain 1,000 rows",
        lambda: model.explain(X[:1000]),
        lambda: peer.get_feature_importance(pool, type="ShapValues"),
    )
    if name == "adult":
        from_files(name, model, peer, many, folder)
        (seconds,) = least_seconds([lambda: model.report(folder / "report.html", X[:3000], y[:3000])])
        row(name, "The report", f"{1000 * seconds:,.0f}", "", "")


def first_fits(folder):
    """The first shape only fills an empty cache with the kernels that all shapes share."""
    os.environ["LAMELLA_CACHE"] = str(folder / "cache")
    models = (
        ("lamella", "MLPClassifier(random_state=0)"),
        ("catboost", "CatBoostClassifier(verbose=0, allow_writing_files=False)"),
    )
    for number, shape in enumerate([(1500, 5), (1000, 8), (4000, 15)]):
        mine, peer = (float(process("-c", FIRST_FIT.format(*each), *map(str, shape))().stdout) for each in models)
        if number:
            row(
                "{:,} by {}".format(*shape),
                "A first fit",
                f"{1000 * mine:,.0f}",
                f"{1000 * peer:,.0f}",
                f"{peer / mine:.2f}",
            )


def main(tables, folder):
    compileall.compile_dir(Path(lamella.__file__).parent, quiet=1)  # as pip does, unless the install is editable
    header("Table", "Wait", "Lamella, ms", "CatBoost, ms", "Times faster")
    (adult,) = splits(tables, "adult")
    waits("adult", adult.X, adult.y, folder)
    for make in (numbers, dated):
        waits(make.__name__, *make(np.random.default_rng(1)), folder)
    first_fits(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))

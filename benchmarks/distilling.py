"""`lamella.distill` with three teachers: python -m benchmarks.distilling FOLDER

FOLDER holds tables as for benchmarks.accuracy. Each figure is the student's test loss over its teacher's.
"""

import argparse
import warnings
from pathlib import Path
from statistics import geometric_mean

from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn import compose, ensemble, metrics, preprocessing, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import lamella
from benchmarks.speed.timing import header, row
from benchmarks.tables import splits

TREES = {"verbose": 0, "allow_writing_files": False}
TEACHERS = {  # for amounts, and for classes
    "Forest": (ensemble.RandomForestRegressor(random_state=0), ensemble.RandomForestClassifier(random_state=0)),
    "SVM": (
        compose.TransformedTargetRegressor(svm.SVR(), transformer=preprocessing.StandardScaler()),
        CalibratedClassifierCV(svm.SVC(), ensemble=False),
    ),
    "Bagged CatBoost": (
        ensemble.BaggingRegressor(CatBoostRegressor(**TREES), 3, random_state=0),
        ensemble.BaggingClassifier(CatBoostClassifier(**TREES), 3, random_state=0),
    ),
}


def loss(model, split):
    if split.classifies:
        return metrics.log_loss(split.y_test, model.predict_proba(split.X_test), labels=model.classes_)
    return metrics.root_mean_squared_error(split.y_test, model.predict(split.X_test))


def ratio(split, name):
    texts = list(split.X.select_dtypes(exclude=["number", "bool"]))
    encoding = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), texts),
        remainder=make_pipeline(SimpleImputer(), preprocessing.StandardScaler()),
    )
    teacher = make_pipeline(encoding, TEACHERS[name][split.classifies]).fit(split.X, split.y)
    return loss(lamella.distill(teacher, split.X, random_state=0), split) / loss(teacher, split)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", help="table names, with commas between them")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Test rows often hold unseen values.
    header("Table", *TEACHERS)
    found = []
    for split in splits(options.folder, options.only):
        found.append([ratio(split, name) for name in TEACHERS])
        row(split.name, *(f"{each:.3f}" for each in found[-1]))
    row("Mean", *(f"{geometric_mean(each):.3f}" for each in zip(*found, strict=True)))


if __name__ == "__main__":
    main()

"""ARFF, LIBSVM and JSON lines; and the files that are refused."""

import bz2
import gzip
import io
import json
import pickle
import sqlite3
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import dump_svmlight_file

import lamella
from lamella.table.cells import as_text
from tests.estimators.common import FRAME, LABEL, classifier, ignore_drift


def cells(content, tmp_path):
    (tmp_path / "file").write_bytes(content.encode() if isinstance(content, str) else content)
    table = lamella.read_table(tmp_path / "file")
    return {name: as_text(table.column(at)).cells() for at, name in enumerate(table.names)}


ARFF = """% A comment, with commas
@RELATION 'two words'

@ATTRIBUTE 'petal length'\tREAL
@attribute count INTEGER
@attribute grade{1, 2, 'très bon'}
@attribute remark string
@attribute seen DATE "dd/MM/yyyy"
@DATA
1.5, 2.5, 'très bon', 'it\\'s, "fine"', 01/02/2024
% Another
?,3,1,?,?
{1 7, 3 sparse, 4 03/04/2024}
"""


@pytest.mark.parametrize("saved", [str.encode, lambda text: gzip.compress(text.replace("\n", "\r\n").encode("utf-16"))])
def test_arff(saved, tmp_path):
    assert cells(saved(ARFF), tmp_path) == {
        "petal length": ["1.5", "", "0"],
        "count": ["2.5", "3", "7"],
        "grade": ["très bon", "1", "1"],
        "remark": ['it\'s, "fine"', "", "sparse"],
        "seen": ["01/02/2024", "", "03/04/2024"],
    }
    table = lamella.read_table(tmp_path / "file")
    assert table.column(2).categorical
    assert table.style.date_order == "dmy"


ROWS = [
    {"n": 1, "id": 2**60 + 1, "mixed": 3, "home": {"city": "Łódź", "a/b~'": True}, "N": "007", "tags": ["x"]},
    {"mixed": "few", "n": -2.5, "id": 2**60, "home": None},
    {},
]


@pytest.mark.parametrize(
    "content",
    ["\n".join(map(json.dumps, ROWS)), "\ufeff" + "\r\n\r\n".join(map(json.dumps, ROWS)), json.dumps(ROWS, indent=2)],
)
def test_json(content, tmp_path):
    assert cells(content, tmp_path) == {
        "n": ["1", "-2.5", ""],
        "id": [str(2**60 + 1), str(2**60), ""],
        "mixed": ["3", "few", ""],
        "home.city": ["Łódź", "", ""],
        "home.a/b~'": ["1", "", ""],
        "N": ["007", "", ""],
        "tags": ['["x"]', "", ""],
    }


@ignore_drift
def test_json_lines_and_a_frame_give_one_model(tmp_path):
    FRAME.assign(y=LABEL).to_json(
        path := tmp_path / "t.jsonl", orient="records", lines=True, date_format="iso", double_precision=15
    )
    from_frame = classifier().fit(FRAME, LABEL)
    np.testing.assert_allclose(from_frame.predict_proba(path), from_frame.predict_proba(FRAME), atol=1e-6)
    for stream in (False, True):
        assert classifier().fit(path, "y", stream=stream).columns_ == from_frame.columns_


def test_libsvm(tmp_path):
    assert cells("# made by hand\n+1 qid:3 1:0.5 3:2e1 # one\n\n-1\n", tmp_path) == {
        "label": ["1", "-1"], "x1": ["0.5", "0"], "x2": ["0", "0"], "x3": ["20", "0"],
    }  # fmt: skip
    assert lamella.read_table(tmp_path / "file").is_sparse


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("width", [6, 30_000])
def test_a_libsvm_file_that_lacks_the_first_and_the_last_column(width, zero_based, cli):
    X = scipy.sparse.random(200, width, 5 / width, "lil", random_state=0)
    X[::2, 0] = X[::3, -1] = X[::5, 2] = 1
    dump_svmlight_file(X, np.arange(200) % 5 == 0, "train.txt", zero_based=zero_based)
    X[:, 0] = X[:, -1] = 0
    dump_svmlight_file(X, np.arange(200) % 5 == 0, "new.txt", zero_based=zero_based)
    trained = cli("train train.txt --test new.txt --out m.lamella --members 2 --epochs 5 --json").json
    predicted = pd.read_csv(io.StringIO(cli("predict m.lamella new.txt --keep label").out))
    np.testing.assert_allclose(predicted["probability_1"], lamella.load("m.lamella").predict_proba(X)[:, 1], atol=1e-6)
    assert predicted["label"].tolist() == [1, 0, 0, 0, 0] * 40
    assert cli("evaluate m.lamella new.txt --json").json["loss"] == pytest.approx(trained["test"]["loss"])


def zipped(name):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr(name, "a,b\n1,2")
    return content.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.execute("CREATE TABLE t (a)")
    content = connection.serialize()
    connection.close()
    return content


def saved_by(write):
    write(content := io.BytesIO())
    return content.getvalue()


REFUSED = {
    "a ZIP archive": zipped("table.csv"),
    "a Word": zipped("word/document.xml"),
    "an archive": bz2.compress(b"a,b\n1,2"),
    "SQLite": database(),
    "pickle": gzip.compress(pickle.dumps(FRAME)),
    "Feather": saved_by(FRAME.to_feather),
    "Stata": saved_by(FRAME[["size"]].to_stata),
    "NumPy array": saved_by(lambda file: np.save(file, np.ones(3))),
    "a web page": b"<!DOCTYPE html><title>404</title>",
    "a PDF": b"%PDF-1.7\n",
    "binary data": bytes(range(256)) * 9,
    "orient='records'": FRAME[["size", "colour"]].to_json().encode(),
    "one object for each row": FRAME[["size"]].to_json(orient="split").encode(),
    "JSON": b'{"a": 1}\n{"a": \n',
    "ARFF.*line 6": b"@relation r\n@attribute a {x}\n@attribute b real\n@data\nx,1\ny,2\n",
    "rising indices": b"1 3:1 2:1\n1 1:1\n",
    "the limit is 100,000": b"1 999999999:1\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_says_what_the_file_seems_to_be(message, tmp_path):
    Path(path := tmp_path / "data.csv").write_bytes(REFUSED[message])
    with pytest.raises(ValueError, match=message):
        lamella.read_table(path)


def test_a_remark_above_json_is_named(tmp_path):
    (tmp_path / "t.jsonl").write_text('// exported today\n{"a": 1, "b": "x"}\n{"a": 2, "b": "y"}\n')
    with pytest.raises(ValueError, match="line '// exported today' is not"):
        lamella.read_table(tmp_path / "t.jsonl")

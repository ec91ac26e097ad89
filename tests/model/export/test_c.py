"""Exported C is compiled without warnings, run under sanitizers, and compared with Python."""

import re
import shutil
import struct
import subprocess

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import lamella
from lamella import nn
from tests.estimators.common import CLASS, FRAME, LABEL, VALUE, classifier, ignore_drift, plain, regressor
from tests.model.test_storage import MODELS
from tests.nn.registry import LAYERS, example

pytestmark = [ignore_drift, pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")]

STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
# Each text gets memory of its exact size, so that the sanitizer sees a read past its end.
TABLE_DRIVER = """
#include <stdio.h>
#include <stdlib.h>
#include "m.h"
int main(void) {
    static double numbers[M_NUMBERS + 1], out[M_OUTPUTS];
    char *texts[M_TEXTS + 1];
    while (getchar() == 1 && fread(numbers, 8, M_NUMBERS, stdin) == M_NUMBERS) {
        for (int i = 0, size; i < M_TEXTS; i++) {
            if (!fread(&size, 4, 1, stdin)) return 1;
            texts[i] = size ? malloc(size) : NULL;
            if (size && !fread(texts[i], size, 1, stdin)) return 1;
        }
        m_predict(M_NUMBERS ? numbers : NULL, (const char *const *)texts, out);
        fwrite(out, 8, M_OUTPUTS, stdout);
        for (int i = 0; i < M_TEXTS; i++) free(texts[i]);
    }
}
"""
NETWORK_DRIVER = """
#include <stdio.h>
#include "m.h"
int main(void) {
    float x[M_INPUTS], y[M_OUTPUTS];
    while (fread(x, sizeof x, 1, stdin)) {
        m_predict(x, y);
        fwrite(y, sizeof y, 1, stdout);
    }
}
"""


def run(folder, driver, given):
    (folder / "main.c").write_text(driver)
    built = subprocess.run(["cc", *STRICT, *SANITIZED, "m.c", "main.c", "-lm"], cwd=folder, capture_output=True)
    assert not built.returncode, built.stderr.decode()[:3000]
    done = subprocess.run([folder / "a.out"], input=given, capture_output=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert not done.returncode, done.stderr.decode()[:3000]
    return done.stdout


def packed(numbers, texts):
    cells = [b"" if pd.isna(text) else (text if type(text) is bytes else str(text).encode()) + b"\0" for text in texts]
    return b"\1" + np.array(numbers, "d").tobytes() + b"".join(struct.pack("i", len(cell)) + cell for cell in cells)


def rows_for_c(model, x):
    if not isinstance(x, pd.DataFrame) and "category" not in model.columns_.values():
        return b"".join(packed(row.ravel(), []) for row in x)
    x = pd.DataFrame(x, columns=list(model.columns_))
    numbers, texts = (
        x[[name for name, kind in model.columns_.items() if kind in kinds]]
        for kinds in (("numeric", "date"), ("category", "text"))
    )
    numbers = numbers.apply(lambda c: (c - pd.Timestamp(0, unit="s")).dt.total_seconds() if c.dtype.kind == "M" else c)
    return b"".join(map(packed, numbers.to_numpy(float), texts.to_numpy(object)))


def assert_c_agrees(model, x, folder, for_python=None):
    if not shutil.which("cc"):
        return
    given = x if for_python is None else for_python
    model.export(folder / "m.c")
    expected = model.predict_proba(given) if isinstance(model, lamella.MLPClassifier) else model.predict(given)
    got = np.frombuffer(run(folder, TABLE_DRIVER, rows_for_c(model, x))).reshape(expected.shape)
    np.testing.assert_allclose(got, expected, atol=1e-5 * max(1, expected.std()), rtol=0)
    assert expected.std(axis=0).max() > 1e-3


def run_network(net, x, folder):
    lamella.export(net, folder / "m.c", x.shape[1:])
    return np.frombuffer(run(folder, NETWORK_DRIVER, x.astype("f").tobytes()), "f").reshape(len(x), -1)


@pytest.mark.parametrize("name", MODELS)
def test_each_kind_of_model(name, tmp_path):
    model, x = MODELS[name]()
    if x is FRAME:
        x = FRAME.copy()
        x.loc[0, ["size", "colour", "day"]] = None
        x.loc[1, ["size", "colour"]] = 4e20, "unseen"
    assert_c_agrees(model, x, tmp_path)


@pytest.mark.parametrize("cls", LAYERS, ids=lambda cls: cls.__name__)
def test_every_layer(cls, tmp_path):
    layer, x = example(cls)
    np.testing.assert_allclose(run_network(layer, x, tmp_path), layer(x).reshape(len(x), -1), atol=1e-5)


def test_an_index_outside_its_table_gives_nan(tmp_path):
    net = nn.Sequential(nn.Embedding(3, 2), nn.ReLU())
    got = run_network(net, np.array([[2], [3], [-1], [0.5], [np.nan], [1e30]]), tmp_path)
    assert np.isnan(got).all(axis=1).tolist() == [False] + [True] * 5


def shop_reviews(rows=1500):
    rng = np.random.default_rng(0)
    words = np.array(
        [
            *["good", "bad", "Très", "Straße", "ΚΑΛΟ", "好", "吃", "差", "!", "🙂", "don't"],
            *(f"w{i}x" for i in range(300)),
        ]
    )
    chosen = rng.integers(len(words), size=(rows, 8)) // rng.integers(1, 30, (rows, 8))
    shop, aisle = rng.integers(150, size=rows), rng.integers(3, size=rows)
    day = np.sort(rng.integers(200, size=rows))
    frame = pd.DataFrame({"review": [" ".join(row) for row in words[chosen]], "shop": [f"Café {i}" for i in shop]})
    frame = frame.assign(aisle=np.array(["a", "b", "c"])[aisle], day=pd.Timestamp("2024") + pd.to_timedelta(day, "D"))
    y = (chosen == 0).sum(axis=1) + 2 * rng.standard_normal((150, 3))[shop, aisle] + rng.standard_normal(200)[day]
    new = frame[:60].copy()
    new.loc[:7, "review"] = [
        None,
        " ",
        "TRÈS  good,bad!",
        "好吃 🙂🙂 καλο",
        "x",
        " ".join([*words] * 3),
        "\tunseen.",
        "a",
    ]
    new.loc[8:13, "shop"] = [None, "CAFÉ  7 ", "Cafe\u0301 9", "elsewhere", "NA", "c" * 2000]
    new.loc[14:16, "day"] = [None, pd.Timestamp("2031"), pd.Timestamp("1960")]
    return frame, y, new


@pytest.mark.parametrize("recipe", ["table", "plain"])
def test_text_and_categories_of_many_values(recipe, tmp_path):
    frame, y, new = shop_reviews()
    model = regressor(recipe=recipe, max_iter=3).fit(frame, y)
    assert list(model.columns_.values()) == ["text", "category", "category", "date"]
    assert_c_agrees(model, new, tmp_path)
    assert recipe == "plain" or "combined(key_" in (tmp_path / "m.c").read_text()
    broken = packed(
        [0], [b"\xf0\x9f", b"\xc3", b"\xff\x80"]
    )  # Bytes that are no UTF-8 are read no further than they go.
    assert np.isfinite(np.frombuffer(run(tmp_path, TABLE_DRIVER, broken))).all()


def test_c_takes_the_spellings_that_python_takes(tmp_path):
    towns = ["Paris", "São Paulo", "Straße", "St. John's", "NA"]
    known = {"town": towns, "paid": ["Yes", "No"], "zip": ["007", "12", "2.5", "-3", "100", "0"]}
    new = {
        "town": [" PARIS.", "SÃO  paulo", "Sa\u0303o Paulo", "STRASSE", "st. john’s", None, "Pariss", "Ｐaris", "."],
        "paid": ["y", "TRUE", "0", "n", "yes ", "maybe", None, "F", "1"],
        "zip": ["7", "0012", "100.00", "2,50", "-03", "-0.0", "12.", "120", " 12"],
    }
    rows = pd.DataFrame({name: np.resize(values, 300) for name, values in known.items()})
    assert_c_agrees(classifier(max_iter=2, categorical_features=["zip"]).fit(rows, LABEL), pd.DataFrame(new), tmp_path)


def test_c_takes_other_spellings_of_per_cents_and_times(tmp_path):
    known = {
        "rate": ["25%", "2.5%", "0.1", "300%", "0.002%", "-1200%"],
        "slot": ["2024-05-01", "2024-05-01 09:30:00", "2024-05-01T09:30:15"],
    }
    new = {
        "rate": ["0.25", "25.0 %", "0,025", "10%", "3", "0.00002", "-12.0", "25", "250%", "0%", "25 % "],
        "slot": [
            *("2024-05-01T00:00", "2024-05-01 00:00:00.000", "2024-05-01T09:30", "2024-05-01 09:30:15.0"),
            *("2024-05-01 09:30:15.5", "2024-05-01 09:31", "2024-05-01T09", "2024-05-01 09:30:", "2024", "x", None),
        ],
    }
    rows = pd.DataFrame({name: np.resize(values, 300) for name, values in known.items()})
    model = classifier(max_iter=2, categorical_features=list(known)).fit(rows, LABEL)
    assert_c_agrees(model, pd.DataFrame(new), tmp_path)


def test_a_wide_sparse_table_and_a_constraint(tmp_path):
    wide = scipy.sparse.random(300, 2100, 0.02, "csr", random_state=0)
    assert_c_agrees(regressor(max_iter=2).fit(wide, VALUE), wide[:9].toarray(), tmp_path)
    assert_c_agrees(regressor(monotonic_cst={"size": 1}).fit(FRAME, VALUE), FRAME, tmp_path)


def test_names_and_values_stay_inert(tmp_path):
    odd = ["*/ #error /*", '"; exit(1); "', "a\\", "??/\n#error", "%s\u202e", "城市 Tally", "x" * 5000]
    frame = pd.DataFrame({name: np.resize(np.roll(odd, at), 300) for at, name in enumerate(odd)})
    model = classifier(max_iter=2, categorical_features=odd).fit(frame, np.array(odd)[CLASS])
    assert_c_agrees(model, frame[:14], tmp_path)


def test_the_suffix_chooses_and_nothing_else_is_replaced(tmp_path):
    model = plain(max_iter=1).fit(FRAME, LABEL)
    with pytest.raises(ValueError, match=r"\.onnx or \.c"):
        model.export(tmp_path / "m.cpp")
    (tmp_path / "main.h").write_text("int mine;")
    with pytest.raises(FileExistsError):
        model.export(tmp_path / "main.c")
    assert [path.name for path in tmp_path.iterdir()] == ["main.h"]
    for _ in range(2):
        model.export(tmp_path / "2nd try.c")
    assert "void model_2nd_try_predict(" in (tmp_path / "2nd try.h").read_text()


@pytest.mark.skipif(not shutil.which("arm-none-eabi-gcc"), reason="needs a compiler for ARM")
def test_a_small_network_fits_a_cortex_m(tmp_path):
    net = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 4), nn.Softmax())
    lamella.export(net, tmp_path / "m.c", (8,))
    processor = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", "-Os", "-fstack-usage"]
    subprocess.run(
        ["arm-none-eabi-gcc", *STRICT, "-Wdouble-promotion", *processor, "-c", "m.c"], cwd=tmp_path, check=True
    )
    sizes = subprocess.check_output(["arm-none-eabi-size", "m.o"], cwd=tmp_path, text=True)
    flash, data, zeroed = map(int, re.findall(r"\d+", sizes)[:3])
    assert 0 < flash - 4 * sum(array.size for array in net.parameters()) < 1000
    assert data == zeroed == 0
    assert int((tmp_path / "m.su").read_text().splitlines()[-1].split()[1]) < 512
    called = subprocess.check_output(["arm-none-eabi-nm", "-uj", "m.o"], cwd=tmp_path, text=True).split()
    assert set(called) <= {"expf", "tanhf", "memset", "memcpy"}

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import lamella
from tests.estimators.common import CLASS, FRAME, LABEL, X, classifier, ignore_drift, plain
from tests.model.test_storage import MODELS
from tests.nn.registry import LAYERS, example


def feed(frame):
    def cells(series):
        if series.dtype.kind == "M":
            return ((series - pd.Timestamp(0)) / pd.Timedelta("1s")).to_numpy()
        return series.to_numpy(float) if series.dtype.kind in "bif" else series.fillna("").to_numpy(object)

    return {name: cells(frame[name])[:, None] for name in frame}


@pytest.mark.parametrize("name", MODELS)
@ignore_drift
def test_onnx_runtime_agrees(name, tmp_path):
    model, x = MODELS[name]()
    if x is FRAME:
        x = FRAME.copy()
        x.loc[0, ["size", "colour", "day"]], x.loc[1, ["size", "colour"]] = None, (40.0, "unseen")
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    outputs = session.run(None, feed(x) if isinstance(x, pd.DataFrame) else {"X": x.astype(float)})
    if isinstance(model, lamella.MLPRegressor):
        assert [output.name for output in session.get_outputs()] == ["prediction"]
        np.testing.assert_allclose(outputs[0], model.predict(x), atol=1e-4, strict=True)
    else:
        assert [output.name for output in session.get_outputs()] == ["label", "probabilities"]
        assert outputs[0].tolist() == model.predict(x).tolist()
        np.testing.assert_allclose(outputs[1], model.predict_proba(x), atol=1e-4)


def test_column_names_that_clash(tmp_path):
    frame = FRAME.set_axis(["label", "_0", "城市 name", "_1", "X"], axis=1).assign(row_id=range(300))
    model = classifier(max_iter=1).fit(frame, LABEL)
    model.export(tmp_path / "m.onnx")
    inputs = feed(frame.drop(columns="row_id").rename(columns={"label": "label_input"}))
    got = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["probabilities"], inputs)[0]
    np.testing.assert_allclose(got, model.predict_proba(frame), atol=1e-4)


@pytest.mark.parametrize("cls", LAYERS, ids=lambda cls: cls.__name__)
def test_every_layer_exports(cls, tmp_path):
    layer, x = example(cls)
    lamella.export(layer, tmp_path / "n.onnx", x.shape[1:])
    (got,) = onnxruntime.InferenceSession(tmp_path / "n.onnx").run(None, {"X": x.astype("f")})
    np.testing.assert_allclose(got, layer(x), atol=1e-5)


@ignore_drift
def test_onnx_takes_the_spellings_that_python_takes(tmp_path):
    known = {
        "town": ["Paris", "São Paulo", "Straße", "St. John's", "NA"],
        "paid": ["Yes", "No"],
        "zip": ["007", "12", "2.5"],
    }
    new = {
        "town": [
            "paris",
            " PARIS.",
            "são  paulo",
            "Sa\u0303o Paulo",
            "STRASSE",
            "st. john’s",
            None,
            "Pariss",
            "Ｐaris",
        ],
        "paid": ["y", "TRUE", "0", "n", "yes ", "maybe", None, "F", "1"],
        "zip": ["7", "0012", "12.0", "2,50", "25", "7.5", None, "120", " 12"],
    }
    rows = pd.DataFrame({name: np.resize(values, 300) for name, values in known.items()})
    model = classifier(max_iter=2, categorical_features=["zip"]).fit(rows, LABEL)
    model.export(tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (got,) = session.run(["probabilities"], feed(pd.DataFrame(new)))
    np.testing.assert_allclose(got, model.predict_proba(new), atol=1e-5)
    listed = json.loads(session.get_modelmeta().custom_metadata_map["categories"])
    assert {name: set(values) for name, values in listed.items()} == {
        name: set(values) for name, values in known.items()
    }


def test_standard_operators_are_used(tmp_path):
    plain(max_iter=1).fit(X, CLASS).export(tmp_path / "m.onnx")
    operators = [node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node]
    assert [name for name in operators if name in ("Gemm", "Relu", "Softmax", "MatMul", "Exp")] == [
        "Gemm",
        "Relu",
        "Gemm",
        "Softmax",
    ]

import numpy as np
import pandas as pd
import pytest
import torch

import lamella
from lamella.playground import server

HOSTILE = "'); raise SystemExit #\n{0} <img src=x onerror=alert(1)>"


@pytest.fixture
def client():
    return server.create_app().test_client()


def started(client, steps=0, **settings):
    path = f"/runs/{client.post('/runs', json=settings).json['run']}"
    frames = [client.post(f"{path}/step").json for _ in range(steps)]
    return path, frames


def table():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"when": 1.7e9 + rng.normal(0, 50, 200).round(), HOSTILE: rng.normal(0, 1e-3, 200)})
    frame["price"] = [f"${value:,.2f}" for value in 5000 + 20 * (frame.when - 1.7e9)]
    frame["kind"] = np.where(frame.when > 1.7e9, np.resize(["late", "Late", "late"], 200), "<b>early")
    frame.loc[:4, HOSTILE] = np.nan
    return frame


RUNS = {
    "plain": {"data": "moons"},
    "every option": {"data": "digits", "layers": "9,9", "dropout": 0.2, "normalization": "batch", "residual": "yes"}
    | {"optimizer": "momentum", "clip": 1, "decay": 0.001, "init": "he", "activation": "leakyrelu", "seed": 3},
    "classes": {"target": "kind"},
    "amounts": {"target": "price"},
}


@pytest.mark.parametrize("name", RUNS)
def test_the_program_repeats_the_run_and_gives_the_same_model(name, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = RUNS[name]
    if "target" in settings:
        table().to_csv("it's {mine}.csv", index=False)
        opened = client.post("/tables", query_string={"name": "it's {mine}.csv"}, data=table().to_csv(index=False)).json
        first, second, _ = client.get("/tables", query_string=opened).json["numbers"]
        settings = settings | opened | {"data": "table", "first": first, "second": second}
    path, frames = started(client, 12, **settings)
    exec(client.get(f"{path}/playground.py").text, names := {})
    assert names["history"]["validation_loss"] == [frame["figures"]["validation_loss"] for frame in frames]
    (tmp_path / "page.lamella").write_bytes(client.get(f"{path}/playground.lamella").data)
    rows = table().iloc[5:, :2].to_numpy() if "target" in settings else names["X"]
    outputs = lamella.load("page.lamella")(rows)
    np.testing.assert_array_equal(lamella.load("playground.lamella")(rows), outputs)
    if name == "classes":
        assert np.mean(np.take(names["classes"], outputs[:, 0] > 0) == table().kind[5:].str.lower()) > 0.9
    if name == "amounts":
        assert np.median(np.abs(outputs[:, 0] - (5000 + 20 * (rows[:, 0] - 1.7e9)))) < 200


def test_one_step_by_hand_has_pytorchs_numbers_and_leaves_the_run_alone(client, tmp_path):
    path, _ = started(client, 1, layers="3,2")
    (tmp_path / "m").write_bytes(client.get(f"{path}/playground.lamella").data)
    step = client.get(f"{path}/by-hand?row=7").json
    values = {name: value for name, value, _ in step["passes"]}
    module = lamella.to_torch(lamella.load(tmp_path / "m"))
    x, y = (torch.tensor(values[name], dtype=torch.float32) for name in ("x", "target"))
    (loss := torch.nn.functional.binary_cross_entropy_with_logits(module(x), y)).backward()
    assert values["loss"][0][0] == pytest.approx(loss.item())
    for (_, *numbers), weight in zip(step["updates"], module.parameters(), strict=True):
        for ours, theirs in zip(numbers, (weight, weight.grad, weight - 0.1 * weight.grad), strict=True):
            np.testing.assert_allclose(np.ravel(ours), theirs.detach().ravel(), atol=1e-6)
    assert client.post(f"{path}/step").json == started(client, 2, layers="3,2")[1][1]
    assert "weights" in client.get(f"{started(client, layers='64')[0]}/by-hand?row=1").json["error"]


def test_runs_are_apart_and_end_cleanly(client, monkeypatch):
    alone = started(client, 2)[1]
    path, _ = started(client, 1)
    wild, frames = started(client, 3, data="curve", activation="relu", rate=10)
    assert frames[-1]["over"]
    assert frames[-1]["findings"][0]["title"] == "Exploding gradients"
    client.post(f"{wild}/close")
    assert client.post(f"{wild}/play").status_code == 410
    assert client.post(f"{path}/step").json == alone[1]


@pytest.mark.parametrize(
    "headers",
    [{"Host": "example.com"}, {"Origin": "http://example.com"}, {"Origin": "http://localhost:1"}]
    + [{"Sec-Fetch-Site": site} for site in ("cross-site", "same-site")],
)
def test_other_names_and_other_sites_are_refused(client, headers):
    assert client.post("/runs", json={}, headers={"Origin": "http://localhost"}).status_code == 200
    assert client.post("/runs", json={}, headers=headers).status_code in (400, 403)
    assert client.get("/", headers=headers).status_code in (400, 403)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"rows": 10**9}, "from 10 to 2000"),
        ({"rate": "nan"}, "Rate must be"),
        ({"layers": "4,65"}, "1 to 64 units"),
        ({"layers": "1," * 11}, "10 hidden layers"),
        ({"activation": "os.system"}, "Activation must be one of"),
        ({"data": "table"}, "No table is open"),
    ],
)
def test_a_setting_past_its_limit_is_named(client, settings, words):
    assert words in client.post("/runs", json=settings).json["error"]


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"%PDF-1.4\n\0\1", "PDF"), (b"", "empty"), (b"a,b\nx,1\ny,2\n", "two columns of numbers"), (None, "20 MB")],
)
def test_a_bad_file_is_named(client, content, words):
    data = bytes(server.MOST_BYTES + 1) if content is None else content
    assert words in client.post("/tables?name=../../a.csv", data=data).json["error"]

"""Large categories, free text, wide sparse matrices and a time limit."""

import pickle
import re
import time

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import r2_score

import lamella
from lamella.ensemble import members
from lamella.features.tokens import tokens
from tests.estimators.common import VALUE, X, classifier, ignore_drift, regressor, weights

RNG = np.random.default_rng(0)
SHOP, ITEM = RNG.integers(600, size=6000), RNG.integers(3, size=6000)
SALES = RNG.normal(size=600)[SHOP] + RNG.normal(size=(600, 3))[SHOP, ITEM] + RNG.normal(0, 0.1, 6000)
SHOPS = pd.DataFrame({"shop": [f"Zq{n}" for n in SHOP], "item": np.array(["tea", "jam", "oil"])[ITEM]})
LIKES = RNG.random(600) < 0.5


def reviews(good, bad, others, joiner=" "):
    return [joiner.join(RNG.permutation([*RNG.choice(others, 6), RNG.choice(good if like else bad)])) for like in LIKES]


FILLER = [a + b + c for a in "bdfg" for b in ("an", "el", "ir") for c in ("to", "ma", "su")]
ENGLISH = pd.DataFrame({"review": reviews(["great", "Lovely!"], ["awful", "BROKEN"], FILLER), "id": range(600)})
CHINESE = pd.DataFrame(
    {"review": reviews(["很好", "喜欢"], ["太差", "失望"], list("这个东西我们昨天买了用它在家里"), "")}
)
LONGER = {"max_iter": 30, "hidden_layer_sizes": (32, 32)}


@pytest.fixture(scope="module")
def shops():
    return regressor(**LONGER).fit(SHOPS[:5000], SALES[:5000])


@ignore_drift
def test_many_values_and_their_combinations_are_learned_and_the_score_comes_true(shops):
    true = shops.score(SHOPS[5000:], SALES[5000:])
    assert true > 0.85  # The shop alone explains two thirds.
    assert shops.validation_["r2"] == pytest.approx(true, abs=0.1)
    assert shops.networks_[0][1].in_features < 20


def test_a_random_target_with_many_levels_scores_as_the_baseline():
    levels = pd.DataFrame({"a": RNG.integers(2500, size=8000), "b": RNG.integers(200, size=8000)}).map("v{}".format)
    scores = classifier(n_members=5).fit(levels, RNG.integers(2, size=8000)).validation_
    assert scores["loss"] == pytest.approx(np.log(2), abs=0.005)
    assert scores["auc"] == pytest.approx(0.5, abs=0.025)


@ignore_drift
def test_a_large_category_is_the_same_saved_exported_and_alone(shops, tmp_path):
    rows = pd.concat([SHOPS[5000:5050], pd.DataFrame({"shop": ["new", None, "zq7"], "item": ["tea", "jam", None]})])
    expected = shops.predict(rows)
    shops.save(tmp_path / "a.lamella")
    shops.export(tmp_path / "a.onnx")
    np.testing.assert_array_equal(lamella.load(tmp_path / "a.lamella").predict(rows), expected)
    np.testing.assert_array_equal([shops.predict(row)[0] for row in rows.to_dict("records")], expected)
    inputs = {name: rows[[name]].fillna("").to_numpy(object) for name in rows}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, inputs)[0], expected, atol=1e-4
    )
    assert shops.predict({"shop": " ZQ7 ", "item": "tea"}) == shops.predict({"shop": "Zq7", "item": "tea"})
    assert not re.search(rb"Zq\d\d", (tmp_path / "a.lamella").read_bytes())


@ignore_drift
@pytest.mark.parametrize("how", ["warm start", "partial_fit", "partial_fit on a few"])
def test_training_again_on_the_same_rows_does_not_learn_their_own_targets(shops, how):
    model = pickle.loads(pickle.dumps(shops))
    if how == "warm start":
        model.set_params(warm_start=True).fit(SHOPS[:5000], SALES[:5000])
    for _ in range(3 * (how != "warm start")):
        rows = slice(500 if "few" in how else 5000)
        model.partial_fit(SHOPS[rows], SALES[rows])
    assert model.score(SHOPS[5000:], SALES[5000:]) > shops.score(SHOPS[5000:], SALES[5000:]) - 0.05


@ignore_drift
def test_a_streamed_file_and_weights_and_groups(tmp_path):
    SHOPS[:5000].assign(y=SALES[:5000]).to_parquet(tmp_path / "a.parquet")
    streamed = regressor(**LONGER).fit(tmp_path / "a.parquet", "y", stream=True)
    assert streamed.score(SHOPS[5000:], SALES[5000:]) > 0.8
    lies = np.arange(5000) % 4 == 0
    weighted = regressor(**LONGER).fit(SHOPS[:5000], np.where(lies, 3, SALES[:5000]), np.where(lies, 1e-3, 1))
    assert weighted.score(SHOPS[5000:], SALES[5000:]) > 0.7
    grouped = regressor().fit(SHOPS, SALES, groups=SHOP)
    assert grouped.validations_["new_groups"]["r2"] < 0.02


@pytest.mark.parametrize("frame", [ENGLISH, CHINESE], ids=["English", "Chinese"])
@pytest.mark.parametrize("recipe", ["table", "plain"])
def test_free_text_is_recognised_and_read(frame, recipe, tmp_path):
    model = classifier(recipe=recipe, learning_rate_init=0.01).fit(frame[:450], LIKES[:450])
    assert model.columns_["review"] == "text"
    assert model.score(frame[450:], LIKES[450:]) > 0.95
    model.save(tmp_path / "a.lamella")
    expected = model.predict_proba(frame[450:455])
    loaded = lamella.load(tmp_path / "a.lamella")
    np.testing.assert_array_equal([loaded.predict_proba(row)[0] for row in frame[450:455].to_dict("records")], expected)
    assert b"awful" not in (tmp_path / "a.lamella").read_bytes()
    with pytest.raises(ValueError, match="words in 'review'"):
        model.export(tmp_path / "a.onnx")


@ignore_drift
def test_odd_texts_and_partial_fit():
    model = lamella.MLPClassifier(random_state=0, learning_rate_init=0.01)
    for _ in range(15):
        model.partial_fit(ENGLISH[:450], LIKES[:450], classes=[False, True])
    assert model.score(ENGLISH[450:], LIKES[450:]) > 0.9
    odd = {"review": [None, "", " ", "🙂", "\ud800", "great " * 50_000]}
    for each in (model, classifier(max_iter=2).fit(ENGLISH, LIKES)):
        assert np.isfinite(each.predict_proba(odd)).all()
        assert each.predict([]).shape == (0,)


def test_tokens_ignore_letter_case_and_punctuation_and_stay_within_their_text():
    hashes, owners = tokens(["Red, wine", "red wine", "wine red", "", "红酒"], pieces=False)
    found = [set(hashes[owners == text].tolist()) for text in range(5)]
    assert [len(each) for each in found] == [3, 3, 3, 0, 3]  # two words and a pair
    assert found[0] == found[1]
    assert len(found[0] & found[2]) == 2


def test_identifiers_are_left_out_with_one_warning_unless_they_are_named():
    names = [f"{a.title()} {b.title()}" for a in FILLER[:20] for b in FILLER[6:]]
    frame = ENGLISH.assign(
        name=names, mail=[f"{n}@x.org" for n in range(600)], key=[f"{n:x}-a1-{n}" for n in range(600)]
    )
    with pytest.warns(UserWarning, match="left out: 'id', 'name', 'mail', 'key'") as caught:
        classifier(max_iter=1).fit(frame, LIKES)
    assert len(caught) == 1
    assert classifier(max_iter=1, text_features=["name"]).fit(frame, LIKES).columns_["name"] == "text"


def test_a_wide_sparse_matrix_stays_sparse(tmp_path):
    noise = scipy.sparse.random(600, 30_000, density=0.001, random_state=0)
    signal = scipy.sparse.coo_matrix((1.0 * LIKES, (range(600), RNG.integers(10, size=600))), noise.shape)
    matrix = (noise + signal).tocsr()
    model = classifier().fit(matrix[:450], LIKES[:450])
    assert model.score(matrix[450:], LIKES[450:]) > 0.9
    assert model.networks_[0][1].in_features < 100
    model.save(tmp_path / "a.lamella")
    model.export(tmp_path / "a.onnx")
    expected = lamella.load(tmp_path / "a.lamella").predict_proba(matrix[:5])
    found = onnxruntime.InferenceSession(tmp_path / "a.onnx").run(None, {"X": matrix[:5].toarray()})[1]
    np.testing.assert_allclose([found, model.predict_proba(matrix[:5].toarray())], [expected] * 2, atol=1e-5)
    assert classifier().fit(noise.tocsr(), LIKES).validation_["auc"] < 0.58


@pytest.fixture
def clock(monkeypatch):
    """Each epoch takes one second."""
    now = [0.0]
    train_stretch = members.Run._train_stretch

    def timed(run, epochs):
        now[0] += len(epochs)
        return [record | {"seconds": 1.0} for record in train_stretch(run, epochs)]

    monkeypatch.setattr(members.Run, "_train_stretch", timed)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


@pytest.mark.parametrize(("limit", "fewest", "most"), [(10, 1, 1), (40, 2, 3), (330, 12, 32)])
def test_a_time_limit_is_kept_and_used(clock, limit, fewest, most, tmp_path, monkeypatch):
    monkeypatch.setattr("lamella.ensemble.distillation._COST", 0)  # The bag stays, so that it can be counted.
    model = regressor(time_limit=limit, n_members=None, n_jobs=1, engine="numpy").fit(X, VALUE)
    assert 0.6 * limit < clock[0] <= limit  # Some is kept back for a student.
    assert fewest <= len(model.networks_) <= most
    assert model.history_[-1]["lr"] < 0.002  # The schedule has run its course.
    assert sum(member.weight for member in model.model_.predictor.members) == pytest.approx(1)
    assert r2_score(VALUE, model.predict(X)) > 0.8
    model.save(tmp_path / "a.lamella")
    np.testing.assert_array_equal(weights(lamella.load(tmp_path / "a.lamella")), weights(model))

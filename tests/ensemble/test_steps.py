"""The steps of a fit, each by itself."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lamella
from lamella.ensemble import backtest
from lamella.ensemble.combine import combine
from lamella.ensemble.fitting import rows_and_columns
from lamella.ensemble.inputs.examples import Examples
from lamella.ensemble.parallel import Hooks
from lamella.ensemble.planning import choose_plan
from lamella.ensemble.prepare import prepare
from lamella.ensemble.record import provenance_of, split_checksum, training_record
from lamella.ensemble.refit import refitted
from lamella.ensemble.rows import training_rows
from lamella.ensemble.start import untrained
from lamella.ensemble.train import train_members
from lamella.model.heads import Request, head_for
from lamella.recipes.options import Options
from tests.ensemble.tables import SMALL, table


def planned(X, y, weight=None, seed=0, **options):
    options = Options(**SMALL | options)
    examples = Examples.of(X, y, weight)
    head = head_for(Request(examples.y, False, None))
    rows, columns = rows_and_columns(options, head, training_rows(examples, head, None))
    return choose_plan(options, head, rows, columns, seed, None, None, None)[0], rows


def trained(plan, rows):
    start = untrained(plan, rows)
    return start, train_members(plan, start, prepare(plan, start, rows, None, rows.mean_weight), Hooks())


def weights(member):
    return np.concatenate([array.ravel() for array in member.net.parameters()])


def test_members_start_apart_and_the_seed_repeats_them():
    plan, rows = planned(*table("category", "amount", 200), n_members=3)
    first, again, other = (untrained(replace(plan, seed=seed), rows).members for seed in (0, 0, 1))
    assert [member.weight for member in first] == [1 / 3] * 3
    np.testing.assert_array_equal(weights(first[2]), weights(again[2]))
    assert len({weights(member).tobytes() for member in first + other}) == 6
    assert not plan.columns[0].levels  # The plan's columns have learned nothing.


def test_a_lone_members_held_out_rows_have_no_say_in_the_targets_scale():
    plan, rows = planned(*table("number", "amount", 200), n_members=1)
    is_held = plan.folds(plan.bags[0], rows).masks[0]
    wild = replace(rows, y=np.where(is_held, 1e6, rows.y))
    assert untrained(plan, wild).head.encode(rows.y[~is_held]).std() == pytest.approx(1, abs=0.05)


def test_a_member_trains_on_no_feature_that_rests_on_a_target_that_it_holds_out():
    plan, rows = planned(*table("large category", "amount", 600))
    start = untrained(plan, rows)
    (data,) = prepare(plan, start, rows, None, 1.0)
    is_held = data.folds.masks[0]
    (changed,) = prepare(plan, start, replace(rows, y=rows.y + 9 * is_held), None, 1.0)

    def inputs(each, fold):
        part = each.trained_on_by(fold)
        return part.rows.fetch(part.numbers)

    assert data.count == len(inputs(data, 0)["y"]) == 600 - data.watched_by(0).subset.count < 600
    for name, values in inputs(data, 0).items():
        np.testing.assert_array_equal(inputs(changed, 0)[name], values)
    assert not np.array_equal(inputs(changed, 1)["y"], inputs(data, 1)["y"])


def test_prepared_weights_have_a_mean_of_one_and_keep_their_ratios():
    X, y = table("number", "amount", 200)
    plan, rows = planned(X, y, np.exp(X.x))
    (data,) = prepare(plan, untrained(plan, rows), rows, None, rows.mean_weight)
    expected = np.exp(rows.X.column(1))
    np.testing.assert_allclose(data.rows.data["weight"], expected / expected.mean(), rtol=1e-5)


def test_the_combined_predictor_gives_the_mean_of_its_members():
    X, y = table("category", "amount", 200)
    plan, rows = planned(X, y)
    start, bags = trained(plan, rows)
    predictor = combine(plan, start, bags, rows, is_first_fit=True)
    inputs = predictor.encoder.transform(rows.X)
    mean = np.mean([member.net(inputs) for member in bags[0].members], axis=0)
    np.testing.assert_allclose(predictor.predicted(rows.X, np.asarray), mean * y.std() + y.mean(), atol=1e-4)


def test_the_record_counts_rows_copies_and_epochs():
    X, y = table("number", "amount", 200)
    given = np.r_[:200, :50]
    examples = Examples.of(X.iloc[given], y[given])
    plan, rows = planned(X.iloc[given], y[given], max_iter=3, validation_fraction=0.25)
    start, (bag,) = trained(plan, rows)
    provenance = provenance_of(examples, rows, start.encoder)
    assert (provenance.rows, provenance.copies) == (250, 50)
    record = training_record(plan, rows, bag, None, training_record(plan, rows, bag, None))
    assert (record.rows, record.rows_seen, record.history["epoch"]) == (200, 900, [1, 2, 3, 4, 5, 6])
    others = [(plan, rows), (plan, rows), (replace(plan, seed=1), rows), (plan, replace(rows, y=-rows.y))]
    assert len({split_checksum(each, start, some) for each, some in others}) == 3


def test_a_refit_brings_each_member_nearer_to_the_rows_that_it_held_out():
    plan, rows = planned(*table("number", "amount", 100, signal=0), hidden_layer_sizes=(64, 64))
    start, bags = trained(plan, rows)
    before = combine(plan, start, bags, rows, is_first_fit=True)
    kept = weights(before.members[0])
    after = refitted(plan, before, bags)
    held = bags[0].data.watched_by(0).subset
    errors = [
        np.mean((held.outputs(each.members[0].net) - held.rows.data["y"][held.numbers]) ** 2)
        for each in (before, after)
    ]
    assert errors[1] < errors[0]
    np.testing.assert_array_equal(weights(before.members[0]), kept)


def test_rows_that_a_refit_has_seen_are_never_scored_again():
    X, y = table("number", "amount", 100, signal=0)
    model = lamella.MLPRegressor(**SMALL | {"max_iter": None}).fit(X, y)
    shown = copy.deepcopy(model.validation_)
    assert model.model_.training.refitted
    for _ in range(2):
        assert model.set_params(warm_start=True).fit(X, y).validation_ == shown


@pytest.mark.parametrize("breaks", [False, True])
def test_a_dates_trend_is_kept_only_if_the_latest_rows_gain(breaks, monkeypatch):
    monkeypatch.setattr("lamella.ensemble.planning.guesses_about", lambda plan, rows: [])
    days = np.arange(600)
    X = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    y = np.minimum(days, 510 if breaks else 600) + np.random.default_rng(0).normal(0, 5, 600)
    plan, rows = planned(X, y - 10 * breaks * (days > 510), max_iter=30)
    monkeypatch.setattr(backtest, "proposed_trends", lambda plan, rows: [0])
    assert backtest.with_useful_trends(replace(plan, trending=()), rows, None).trending == (() if breaks else (0,))


def test_a_batch_of_a_class_that_does_not_count_changes_nothing():
    X, y = table("number", "binary", 50)
    model = lamella.MLPClassifier(class_weight={"no": 0}).partial_fit(X, y, classes=["no", "yes"])
    before = model.predict_proba(X)
    np.testing.assert_array_equal(model.partial_fit(X[y == "no"], y[y == "no"]).predict_proba(X), before)

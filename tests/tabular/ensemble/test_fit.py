from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import norm
from sklearn.datasets import load_iris, load_wine, make_friedman1
from sklearn.metrics import log_loss

from deltarule import InputError, TabularClassifier, TabularRegressor
from deltarule.interchange import constant_bytes
from deltarule.tables.table import Table
from deltarule.tabular.ensemble import blending, distillation, rounds
from deltarule.tabular.ensemble.preparation import Layout

QUICK = {"ensemble_size": 4, "epochs": 3, "random_state": 0}


@pytest.fixture
def jobs(monkeypatch):
    """What each network was given to learn, in the order of the rounds."""
    seen, train = [], rounds.Rounds.train
    monkeypatch.setattr(
        rounds.Rounds,
        "train",
        lambda self, jobs, *more, **named: seen.append(jobs) or train(self, jobs, *more, **named),
    )
    return seen


def numbered(rows=400):
    """Rows whose class is their number's tenth part, so that a lesson shows which it holds."""
    return np.random.default_rng(0).normal(size=(rows, 2)), np.arange(rows)


def targets_of(lesson, model):
    def numbers(targets):
        return set(np.rint(model.model_.decoding.answers(targets)).astype(int).tolist())

    return numbers(lesson.data.targets[lesson.rows]), numbers(lesson.validation.targets)


def test_groups_stay_on_one_side(jobs):
    X, row = numbered()
    model = TabularRegressor(**QUICK).fit(X, row // 10, groups=row // 10)
    for job in jobs[-2]:
        training, validation = targets_of(job.lesson, model)
        assert len(validation) == 5
        assert not training & validation


def test_with_times_the_probes_learn_from_earlier_rows_and_the_members_from_all(jobs):
    X, row = numbered()
    model = TabularRegressor(**QUICK).fit(X, row, times=row)
    assert {len(job.lesson.data.X) for job in jobs[0]} == {250, 300, 350}
    assert set().union(*(targets_of(job.lesson, model)[0] for job in jobs[-2])) == set(row)


def test_the_users_validation_rows_choose_the_epoch_and_never_teach(jobs):
    X, row = numbered()
    model = TabularRegressor(**QUICK).fit(X[:300], row[:300], X_val=X[300:], y_val=row[300:])
    for job in jobs[-2]:
        assert targets_of(job.lesson, model) == (set(range(300)), set(range(300, 400)))


def test_a_hard_table_gets_far_more_work_than_an_easy_one(jobs):
    X, y = make_friedman1(2000, random_state=0)
    costs = []
    for targets in (X[:, 0] + np.random.default_rng(0).normal(size=2000), y):
        jobs.clear()
        TabularRegressor(random_state=0).fit(X[:, :5], targets)
        costs.append(sum(job.cost for each in jobs for job in each))
    assert costs[1] > 3 * costs[0]


def test_the_order_of_the_columns_changes_nothing():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(400, 4)), columns=list("abcd")).assign(
        kind=random.choice(list("xyz"), 400)
    )
    y = frame.a * frame.b + (frame.kind == "x")
    first, second = (TabularRegressor(random_state=0).fit(each, y) for each in (frame, frame.iloc[:, ::-1]))
    assert_array_equal(first.predict(frame), second.predict(frame))


def test_a_blend_averages_equals_and_drops_the_worse():
    errors = np.random.default_rng(0).normal(size=(3, 5000, 1)) * np.array([1, 1, 6])[:, None, None]
    assert_allclose(blending.blend(errors), [0.5, 0.5, 0], atol=0.05)
    assert sorted(blending.apportion(np.array([0.5, 0.25, 0.25, 0]), 8)) == [0, 0, 0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize(("boldness", "factor"), [(1 / 1.4, 1.4), (1, 1), (2, 1)])
def test_only_timid_probabilities_are_sharpened(boldness, factor):
    random = np.random.default_rng(0)
    scores = random.normal(0, 2, (20_000, 3))
    labels = (scores + random.gumbel(size=scores.shape)).argmax(axis=1)
    found = blending.inverse_temperature(softmax(scores * boldness, axis=1), labels, np.ones(20_000))
    assert found == pytest.approx(factor, abs=0.06)


def test_ranges_follow_the_row_and_cover_what_they_promise():
    random = np.random.default_rng(0)
    X = random.uniform(0, 1, (8000, 3))
    spread = 0.1 + X[:, 1]
    y = np.sin(4 * X[:, 0]) + spread * random.normal(size=8000)
    model = TabularRegressor(random_state=0).fit(X[:4000], y[:4000])
    quantiles = model.predict_quantiles(X[4000:], [0.05, 0.3, 0.5, 0.95])
    assert (np.diff(quantiles) >= 0).all()
    assert_allclose((y[4000:, None] <= quantiles).mean(axis=0), [0.05, 0.3, 0.5, 0.95], atol=0.025)
    widths = quantiles[:, -1] - quantiles[:, 0]
    assert np.median(abs(widths / (2 * norm.ppf(0.95) * spread[4000:]) - 1)) < 0.12


@pytest.mark.parametrize("load", [load_iris, load_wine])
def test_a_small_table_gives_one_small_network_as_good_as_the_ensemble(load):
    X, y = load(return_X_y=True)
    new = np.arange(len(y)) % 4 == 0
    single, ensemble = (
        TabularClassifier(ensemble_size=size, random_state=0).fit(X[~new], y[~new]) for size in (None, 8)
    )
    assert len(single.model_.members) == 1
    assert constant_bytes(single.model_) < 100_000
    assert single.score(X[new], y[new]) >= ensemble.score(X[new], y[new]) - 0.03


def test_a_small_model_of_noisy_classes_beats_the_constant():
    random = np.random.default_rng(0)
    X = random.normal(size=(2400, 11))
    y = np.digitize(0.6 * X[:, 0] + random.normal(size=2400), [-2.8, -2, 0, 1.2, 2.4])
    model = TabularClassifier(small=True, random_state=0).fit(X[:1200], y[:1200])
    (network,) = model.model_.members
    assert network.architecture.weight_count < 2000
    constant = np.tile(np.bincount(y[:1200]) / 1200, (1200, 1))
    assert log_loss(y[1200:], model.predict_proba(X[1200:])) < log_loss(y[1200:], constant)


def test_a_size_limit_keeps_the_columns_that_matter():
    X, y = make_friedman1(2000, 60, noise=1, random_state=0)
    model = TabularRegressor(max_size="2kB", random_state=0).fit(X[:1500], y[:1500])
    assert 1500 < constant_bytes(model.model_) <= 2000
    assert model.score(X[1500:], y[1500:]) > 0.9
    with pytest.raises(InputError, match="the smallest takes"):
        TabularRegressor(max_size=50, epochs=1).fit(X[:100, :3], y[:100])


def test_a_tight_limit_does_without_a_long_table_of_effects():
    random = np.random.default_rng(0)
    height, x = random.integers(400, size=4000), random.normal(size=4000)
    y = height / 60 + 0.3 * random.normal(size=400)[height] + x + random.normal(0, 0.1, 4000)
    frame = pd.DataFrame({"height": height, "x": x})
    model = TabularRegressor(max_size="1kB", random_state=0).fit(frame[:3000], y[:3000])
    assert model.score(frame[3000:], y[3000:]) > 0.95


def test_members_that_add_nothing_are_dropped_and_the_others_kept():
    X, y = make_friedman1(6000, noise=1, random_state=0)
    model = TabularRegressor(random_state=0).fit(X[:1500], y[:1500]).model_
    teachers = TabularRegressor(ensemble_size=8, random_state=0).fit(X[:1500], y[:1500]).model_
    table, layout = Table(X[:1500]).matched(model.schema), Layout(range(X.shape[1]), [], [])
    first, second = teachers.members[:2]
    copies = replace(teachers, members=[first, second] * 4, shares=(1 / 8,) * 8)
    fewer = distillation._fewer(copies, layout, table, 1e-3)
    assert len(fewer.members) < 8
    assert np.std(fewer.predict(X[1500:]) - copies.predict(X[1500:])) < 0.04 * y.std()
    assert len(distillation._fewer(teachers, layout, table, 1e-9).members) == 8
    ours, theirs = (np.std(each.predict(X[1500:]) - y[1500:]) for each in (model, teachers))
    assert ours < 1.015 * theirs


def test_networks_that_take_turns_on_fewer_cores_end_as_they_would_alone(monkeypatch):
    X, y = make_friedman1(1000, random_state=0)
    predictions = []
    for threads in (1, 3, 16):
        monkeypatch.setattr(rounds, "thread_count", lambda _, threads=threads: threads)
        predictions.append(TabularRegressor(**QUICK | {"ensemble_size": 5}).fit(X, y).predict(X))
    assert_array_equal(predictions[1:], [predictions[0]] * 2)

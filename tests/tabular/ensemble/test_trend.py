import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import root_mean_squared_error as rmse

from deltarule import TabularRegressor

DAYS = pd.date_range("2022-01-01", periods=820)


def stores(names=("north", "south"), season=0):
    day, is_first = np.repeat(np.arange(820), 2), np.tile([True, False], 820)
    sales = np.where(is_first, 100 + 0.5 * day, 600 - 0.3 * day) + season * np.sin(2 * np.pi * day / 365.25)
    frame = pd.DataFrame({"date": DAYS[day], "store": np.where(is_first, *names)})
    return frame, sales + np.random.default_rng(0).normal(0, 5, len(day)), day < 730


def in_parts(frame):
    when = frame.date.dt
    return frame.drop(columns="date").assign(year=when.year, month=when.month, day=when.day)


@pytest.mark.parametrize(
    ("table", "spelled", "limit"),
    [
        (stores(), pd.DataFrame, 6),
        (stores((7, 12)), pd.DataFrame, 6),
        (stores(season=30), pd.DataFrame, 6.5),
        (stores(), in_parts, 6.5),
    ],
    ids=["named", "numbered", "seasonal", "parts"],
)
def test_each_store_s_trend_goes_on(table, spelled, limit):
    frame, sales, past = spelled(table[0]), *table[1:]
    models = [TabularRegressor(random_state=seed).fit(frame[past], sales[past]) for seed in range(3)]
    assert np.mean([rmse(sales[~past], model.predict(frame[~past])) for model in models]) < limit
    ranges = [model.predict_interval(frame[~past]).T for model in models]
    assert np.mean([(low <= sales[~past]) & (sales[~past] <= high) for low, high in ranges]) > 0.8


def test_a_shift_of_level_is_not_taken_for_a_trend():
    day = np.arange(820)
    y = 50 * (day > 200) + np.random.default_rng(0).normal(0, 3, 820)
    model = TabularRegressor(random_state=0).fit({"date": DAYS[:600]}, y[:600])
    assert rmse(y[600:], model.predict({"date": DAYS[600:]})) < 10  # a straight line misses by 30


def test_naming_the_time_does_no_harm_where_one_late_period_looks_like_a_trend():
    random, day = np.random.default_rng(0), np.arange(820)
    x = random.normal(size=820)
    y = 10 * np.sin(2 * x) + 6 * np.exp(-(((day - 590) / 25) ** 2)) + random.normal(size=820)
    frame = pd.DataFrame({"date": DAYS, "x": x})
    model = TabularRegressor(random_state=0).fit(frame[:600], y[:600], times="date")
    assert rmse(y[650:], model.predict(frame[650:])) < 6


def test_random_rows_of_a_timed_table_get_the_effect_of_their_day():
    random = np.random.default_rng(0)
    day, effects = random.integers(200, size=6000), random.normal(size=200)
    frame = pd.DataFrame({"date": DAYS[day], "x": random.normal(size=6000)})
    y = effects[day] + frame.x + random.normal(0, 0.3, 6000)
    model = TabularRegressor(random_state=0).fit(frame[:4000], y[:4000])
    assert rmse(y[4000:], model.predict(frame[4000:])) < 0.35

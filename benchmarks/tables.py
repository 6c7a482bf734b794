"""The tabular estimators on frames with text columns beside RealMLP, and whole commands beside scripts."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import deltarule
from benchmarks.timing import OURS, Result, race, seconds_for

_TRAIN = """
import joblib, pandas
from sklearn import compose, model_selection, neural_network, pipeline, preprocessing
rows = pandas.read_csv("train.csv")
y = rows.pop("y")
text = preprocessing.OneHotEncoder(handle_unknown="ignore"), ["shop", "region"]
columns = compose.make_column_transformer(text, remainder=preprocessing.StandardScaler())
model = pipeline.make_pipeline(columns, neural_network.MLPRegressor())
learn, check, y_learn, y_check = model_selection.train_test_split(rows, y, test_size=0.2)
print(model.fit(learn, y_learn).score(check, y_check))
joblib.dump(model.fit(rows, y), "model.pkl")
"""
_PREDICT = """
import joblib, pandas
print(pandas.DataFrame({"prediction": joblib.load("model.pkl").predict(pandas.read_csv("new.csv"))}).to_csv())
"""
_XOR = """
from sklearn.neural_network import MLPClassifier
X = [[1, 1], [1, 0], [0, 1], [0, 0]]
print(MLPClassifier((2,), "logistic", solver="lbfgs").fit(X, [0, 1, 1, 0]).predict_proba(X))
"""


def results() -> Iterator[Result]:
    yield from _commands()
    from pytabkit import RealMLP_TD_Regressor

    new = _frame(100_000)[0]
    deltarule.TabularRegressor(epochs=1).fit(*_frame(100))
    for rows in (500, 5_000):
        frame, y = _frame(rows)
        models = {
            OURS: deltarule.TabularRegressor(),
            "RealMLP": RealMLP_TD_Regressor(device="cpu", verbosity=0),
        }
        fits = {name: seconds_for(partial(model.fit, frame, y)) for name, model in models.items()}
        yield Result(f"TabularRegressor.fit, {rows:,} rows", fits)
    for part in (new[:1], new):
        case = f"TabularRegressor.predict, {len(part):,} row{'s' * (len(part) > 1)}"
        yield race(case, {name: partial(model.predict, part) for name, model in models.items()})


def _frame(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(rows)
    frame = pd.DataFrame(random.normal(size=(rows, 10)).round(4)).add_prefix("x")
    shop, region = random.integers(30, size=rows), random.integers(4, size=rows)
    y = (
        np.sin(2 * frame.x0)
        + frame.x1 * frame.x2
        + np.cos(shop)
        + region * frame.x3
        + random.normal(0, 0.5, rows)
    )
    frame["shop"] = pd.Categorical([f"shop {chr(97 + n // 6)}{chr(97 + n % 6)}" for n in shop])
    frame["region"] = pd.Categorical(np.array(["north", "east", "south", "west"])[region])
    return frame, y.to_numpy()


def _commands() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder:
        frame, y = _frame(1_000)
        frame.assign(y=y).to_csv(Path(folder, "train.csv"), index=False)
        frame[:100].to_csv(Path(folder, "new.csv"), index=False)
        run = partial(subprocess.run, cwd=folder, check=True, capture_output=True)
        for case, command, script in (
            ("deltarule learn xor", "learn xor", _XOR),
            ("deltarule train, 1,000 rows", "train train.csv --target y -o model", _TRAIN),
            ("deltarule predict, 100 rows", "predict model new.csv", _PREDICT),
        ):
            ours, theirs = (
                [sys.executable, "-m", "deltarule", *command.split()],
                [sys.executable, "-c", script],
            )
            yield race(case, {OURS: partial(run, ours), "scikit-learn script": partial(run, theirs)})

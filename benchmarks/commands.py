"""Whole commands from process start, beside scripts that use scikit-learn's MLP."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import OURS, Result, mixed_frame, race

_TRAIN = """
import joblib, pandas
from sklearn import compose, model_selection, neural_network, pipeline, preprocessing
rows = pandas.read_csv("train.csv")
y = rows.pop("y")
text = preprocessing.OneHotEncoder(handle_unknown="ignore"), ["shop", "region"]
columns = compose.make_column_transformer(text, remainder=preprocessing.StandardScaler())
model = pipeline.make_pipeline(columns, neural_network.MLPRegressor())
train, test, y_train, y_test = model_selection.train_test_split(rows, y, test_size=0.2)
print(model.fit(train, y_train).score(test, y_test))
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
    with tempfile.TemporaryDirectory() as folder:
        frame, y = mixed_frame(1_000)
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

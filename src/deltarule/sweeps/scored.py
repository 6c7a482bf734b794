"""Runs of an estimator. All of a sweep's runs are scored on the same test rows."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import clone, is_classifier

from deltarule.evaluation import metrics, scoring
from deltarule.evaluation.duplicates import fingerprints, tells_copies
from deltarule.evaluation.splits import Examples, SplitPlan, plan_split
from deltarule.mlp.parameters import hidden_sizes
from deltarule.support.errors import InputError, counted
from deltarule.sweeps.study import BaseStudy, Row, Setting, command_line
from deltarule.tables.guess import guess_schema
from deltarule.tables.options import ReadOptions
from deltarule.tables.schema import Schema
from deltarule.tables.table import Table
from deltarule.tabular import fitting
from deltarule.tabular.dataset import Roles, read_dataset
from deltarule.tabular.estimators import TabularClassifier, TabularRegressor
from deltarule.tabular.settings import Settings
from deltarule.tabular.times import guessed_times

_SPLIT_SEED = 0  # `deltarule train` holds out the same rows
_CONTROLS = {"random_state": 0, "n_jobs": 1, "verbose": False}
_TABULAR = TabularClassifier, TabularRegressor


class _ScoredStudy(BaseStudy):
    columns, default_seeds, implied = ("score", "loss", "seconds"), 3, frozenset({"loss=auto"})
    integer_settings = (
        *("ensemble_size", "width", "epochs"),
        *("hidden_layer_sizes", "batch_size", "max_iter", "max_fun", "n_iter_no_change"),
    )

    def __init__(self, estimator: Any, plan: SplitPlan, released_plan: SplitPlan) -> None:
        self.estimator, self.plan, self._released_plan = estimator, plan, released_plan
        self.test = _test_rows(plan)
        self.measure = "accuracy" if is_classifier(estimator) else "R²"
        self.defaults = {name: v for name, v in estimator.get_params().items() if name not in _CONTROLS}

    def revert(self) -> None:
        self.test = _test_rows(self._released_plan)

    def check(self, setting: Setting) -> None:
        if isinstance(self.estimator, _TABULAR):
            Settings(**self.defaults | setting)
            return
        clone(self.estimator).set_params(**setting)._validate_params()
        hidden_sizes(setting.get("hidden_layer_sizes", ()))
        for name, value in setting.items():
            if isinstance(value, bool) and not isinstance(self.defaults[name], bool):
                raise InputError(f"{name} takes no true or false")

    def run(self, setting: Setting, seed: int) -> Row:
        began = perf_counter()
        score, loss = self._scores(setting | _CONTROLS | {"random_state": seed})
        return {"score": float(score), "loss": float(loss), "seconds": round(perf_counter() - began, 3)}

    @abstractmethod
    def _scores(self, parameters: Setting) -> Iterable[Any]:
        """Accuracy and log loss, or R² and RMSE."""


def _test_rows(plan: SplitPlan) -> np.ndarray:
    test = plan.with_test_rows().test
    if test is None or not test.any():
        raise InputError("there are too few rows to hold any out, so settings cannot be compared")
    return test


def _as_released(plan: SplitPlan, table: Table, schema: Schema, groups: np.ndarray | None) -> SplitPlan:
    """The split of release 0.1, which depended on the order of the rows and columns."""
    hashes, times = fingerprints(table, schema), plan.times if len(plan.time_columns) < 2 else None
    if groups is None and times is None and len(np.unique(hashes)) >= 5:
        groups = hashes if tells_copies(hashes, table, schema) else None
    return SplitPlan(plan.strata, plan.seed, groups=groups, times=times)


class TableStudy(_ScoredStudy):
    """A file, read, split and learned as `deltarule train` does it."""

    def __init__(self, source: str, reading: ReadOptions, shuffled: bool = False, **roles: Any) -> None:
        data = read_dataset(source, reading, Roles(**roles))
        data.check_target()
        plan = data.plan(_SPLIT_SEED, shuffled)
        estimator = TabularClassifier() if data.task == "classification" else TabularRegressor()
        super().__init__(estimator, plan, _as_released(plan, data.table, data.inputs, data.groups))
        data.take(np.flatnonzero(~self.test)).check_target()
        del self.defaults["kinds"]  # they are an option of reading
        self.dataset, self.source, self.reading, self.shuffled = data, source, reading, shuffled
        scored = f"Scoring on {counted(int(self.test.sum()), 'test row')} ({data.how(plan)})."
        self.name, self.notes = Path(source).name, (*(f"Note: {note}" for note in data.notes), scored)

    def check(self, setting: Setting) -> None:
        super().check(setting)
        if isinstance(setting.get("class_weight"), dict):
            raise InputError('for a file, class_weight is "balanced" or None; for others, sweep an estimator')

    def data(self) -> Iterable[Any]:
        data = self.dataset
        cells = fingerprints(data.table, data.inputs).astype("<u8").view("<u4")
        task = "classes" if data.task == "classification" else "numbers"  # as format 1 spells them
        kinds = [column.kind for column in data.inputs.used]
        return task, kinds, cells, data.y, data.weights, data.groups, data.times, self.test

    def command(self, setting: Setting) -> str:
        flags: Setting = vars(self.dataset.roles) | {"shuffled": self.shuffled} | setting
        flags["balanced"] = flags.pop("class_weight", None) == "balanced"
        targets = [("target", name) for name in flags.pop("targets")]
        return command_line("train", self.source, [*targets, *flags.items()], self.reading)

    def _scores(self, parameters: Setting) -> Iterable[Any]:
        plan = replace(self.plan, test=self.test)
        model = fitting.fit(self.dataset, plan, Settings(**parameters), only_scored=True).scoring_model
        assert model is not None
        test = self.dataset.take(np.flatnonzero(self.test)).examples(model.decoding)
        scores = scoring.scores(model.decoding, scoring.predictions(model, test, 1), test)
        return (
            np.mean([score.model for score in scores if score.measure in wanted])
            for wanted in (("accuracy", "r2"), ("log_loss", "rmse"))
        )


class EstimatorStudy(_ScoredStudy):
    """One of the estimators, with X and y in memory."""

    X: Any

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.name, self.y, self.notes = type(estimator).__name__, np.asarray(y), ()
        if issparse(X):
            # One number stands for each row, so that the split still sees which rows are copies.
            self.X = X.tocsr()
            table = Table(self.X @ np.random.default_rng(0).random((X.shape[1], 1)))
        else:
            X = np.asarray(X) if isinstance(X, list | tuple) and not isinstance(estimator, _TABULAR) else X
            table = Table(X)
            self.X = table if isinstance(estimator, _TABULAR) else X
        if self.y.shape[:1] != (len(table),):
            raise InputError(f"X has {counted(len(table), 'row')} and y has the shape {self.y.shape}")
        first = self.y.reshape(len(table), -1)[:, 0]
        strata = np.unique(first.astype(str), return_inverse=True)[1] if is_classifier(estimator) else first
        schema = guess_schema(table, getattr(estimator, "kinds", None))
        times = found.values if (found := guessed_times(table, schema)) else None
        plan = plan_split(Examples(table, strata, np.ones(len(table))), schema, _SPLIT_SEED, times)
        super().__init__(clone(estimator), plan, _as_released(plan, table, schema, None))

    def data(self) -> Iterator[Any]:
        yield from (self.name, self.y, self.test)
        if issparse(self.X):
            yield from (self.X.shape, self.X.data, self.X.indices, self.X.indptr)
        else:
            table = Table(self.X)
            yield from map(table.vector, table.names)

    def command(self, setting: Setting) -> str:
        given, usual = self.estimator.get_params() | setting, type(self.estimator)().get_params()
        changed = [f"{name}={value!r}" for name, value in given.items() if repr(value) != repr(usual[name])]
        return f"{self.name}({', '.join(changed)}).fit(X, y)"

    def _scores(self, parameters: Setting) -> Iterable[Any]:
        model = clone(self.estimator).set_params(**parameters).fit(*self._rows(~self.test))
        X, y = self._rows(self.test)
        predicted = model.predict(X).reshape(y.shape)
        if not is_classifier(model):
            return metrics.r2(y, predicted), metrics.rmse(y, predicted)
        chances = model.predict_proba(X)
        if y.shape[1:] > (1,):  # several labels to a row
            likelihoods = np.where(y, chances, 1 - chances)
        else:
            likelihoods = (chances * (y.reshape(-1, 1) == model.classes_)).sum(axis=1)
        return metrics.accuracy(y, predicted), metrics.log_loss(likelihoods)

    def _rows(self, chosen: np.ndarray) -> tuple[Any, np.ndarray]:
        """Arrays, sparse matrices and Polars frames are indexed; pandas, Arrow and our tables `take`."""
        rows, takes = np.flatnonzero(chosen), hasattr(self.X, "take") and not isinstance(self.X, np.ndarray)
        return self.X.take(rows) if takes else self.X[rows], self.y[rows]

"""The one thing that predicts, is saved and is exported, whichever estimator trained it."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import ceil
from typing import Any, Protocol

import numpy as np

from deltarule.engine.simd.threads import in_parallel, thread_count
from deltarule.model.checkpoint import Checkpoint, ClassicParameters
from deltarule.model.decoding import Decoding
from deltarule.model.drift import ColumnProfile, Watch
from deltarule.model.encoding import Encoding, Novelty
from deltarule.model.history import History
from deltarule.model.perceptron import Perceptron
from deltarule.model.quantiles import Quantiles
from deltarule.model.shapley import BlackBox, Contributions
from deltarule.support.errors import InputError, counted, suggestion
from deltarule.tables.schema import Column, Schema
from deltarule.tables.table import Table

# A thread encodes and predicts a block of rows. Blocks are held until their batch is done.
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS, _ROWS_FOR_A_THREAD = 128, 16_384, 1_024
_CELLS_IN_BATCH = 8_000_000


@dataclass(frozen=True)
class Score:
    """One measure of a model, and of a constant guess on the same rows."""

    measure: str
    model: float
    constant: float
    target: str = ""  # if there are several; for precision and recall, the class
    margin: float | None = None  # half the width of a 95% confidence interval for `model`
    last_value: float | None = None  # the score of repeating the last value that training had
    last_season: float | None = None  # and of repeating the last day, week or year
    full_size: float | None = None  # of the ensemble that a small model learned from


@dataclass(frozen=True)
class Evaluation:
    """A model's scores on test rows, and how those were chosen."""

    rows: int
    how: str
    scores: tuple[Score, ...]


@dataclass(eq=False, repr=False)
class Model:
    """What predicts, is saved and is exported: an encoding, one or more networks, and a decoding.

    `load`, `train` and an estimator's `to_model` give one.

    Attributes
    ----------
    face : str
        The name of the class that trained it.
    members, shares
        The networks, and each one's weight in the average of their outputs.
    decoding : Decoding
        What the outputs mean.
    encoding : Encoding or None
        How a table becomes inputs. Without one it takes numbers, or frames with the columns `input_names`.
    settings : dict
        The parameters of the class that trained it.
    histories : list of History
        The learning curves of its networks.
    evaluation : Evaluation or None
        The scores that `train` measured on test rows.
    quantiles, background, importances, profiles
        What a table model needs for ranges, contributions, importances and noticing broken columns.
    exposure : str or None
        If set, predictions are for one unit of exposure. It is the name of that column, if it had one.
    checkpoint, classic
        What an MLP estimator or a classic network needs in order to resume training.

    Examples
    --------
    >>> from deltarule import Network
    >>> Network([2, 2, 1]).to_model()
    <Model Network: regression, 2 inputs, 1 network, 9 weights>
    """

    face: str
    members: list[Perceptron]
    decoding: Decoding
    encoding: Encoding | None = None
    shares: tuple[float, ...] = (1.0,)
    input_names: tuple[str, ...] = ()
    settings: dict[str, Any] = field(default_factory=dict)
    histories: list[History] = field(default_factory=list)
    evaluation: Evaluation | None = None
    quantiles: Quantiles | None = None
    background: np.ndarray | None = None
    importances: np.ndarray | None = None
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)
    exposure: str | None = None
    checkpoint: Checkpoint | None = None
    classic: ClassicParameters | None = None

    def __post_init__(self) -> None:
        first, decoding = self.members[0].architecture, self.decoding
        inputs = [member.architecture.inputs for member in self.members]
        inputs += [self.encoding.width] if self.encoding else []
        inputs += [len(self.input_names)] if self.input_names else []
        outputs = [member.architecture.outputs for member in self.members]
        by_output = (
            decoding.classes,
            decoding.shift,
            decoding.scale,
            decoding.floor,
            decoding.decision_weights,
        )
        outputs += [len(part) for part in by_output if part is not None]
        if (
            {*inputs} != {first.inputs}
            or {*outputs} != {first.outputs}
            or len(self.shares) != len(self.members)
        ):
            raise InputError("the parts of the model do not fit each other")

    def __repr__(self) -> str:
        size = f"{counted(len(self.members), 'network')}, {counted(self.weight_count, 'weight')}"
        return f"<Model {self.face}: {self.decoding.task}, {counted(len(self.schema.used), 'input')}, {size}>"

    @property
    def weight_count(self) -> int:
        """The number of parameters in all of its networks."""
        return sum(member.architecture.weight_count for member in self.members)

    @property
    def output_count(self) -> int:
        """The number of classes, labels or targets."""
        return self.members[0].architecture.outputs

    @cached_property
    def schema(self) -> Schema:
        """The columns that it reads; pass this to `read_table` to read a file as training did."""
        if self.encoding:
            return self.encoding.schema
        names = self.input_names or [str(number + 1) for number in range(self.members[0].architecture.inputs)]
        return Schema(tuple(Column(name, "number") for name in names), header=bool(self.input_names))

    @property
    def classes_(self) -> np.ndarray | None:
        """The labels, in the order of `predict_proba`'s columns."""
        return self.decoding.classes

    @property
    def threshold_(self) -> float | None:
        """Of two classes, the second is predicted where its probability is above this."""
        if self.decoding.task != "classification" or self.output_count != 2:
            return None
        weights = self.decoding.decision_weights
        return 0.5 if weights is None else float(weights[0] / weights.sum())

    @property
    def feature_importances_(self) -> np.ndarray:
        """How much the predictions depend on each column of `schema`, as shares that add up to 1."""
        if self.importances is None:
            raise AttributeError("only a table model that this release trained has feature_importances_")
        return self.importances

    def predict(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Predict a label, or numbers in the units of the targets, for each row.

        Parameters
        ----------
        X : frame, dict of columns or array
            Columns are matched by name, in any order; those of an array by position.
        n_jobs : int, optional
            The most cores to use. None is all of them.

        Returns
        -------
        ndarray of shape (rows,) or (rows, targets)
        """
        return self._predicted(lambda x, jobs: self.decoding.answers(self.average(x, jobs)), X, n_jobs)

    def predict_proba(self, X: Any, n_jobs: int | None = None) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes_`.
        """
        if self.decoding.task == "regression":
            raise InputError("this model predicts numbers, which have no probabilities; use predict")
        return self._predicted(self.average, X, n_jobs)

    def predict_interval(self, X: Any, coverage: float = 0.9, n_jobs: int | None = None) -> np.ndarray:
        """Predict a range that holds the target in a given share of the rows.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.
        coverage : float, default=0.9
            That share. The target falls below the range as often as above it.

        Returns
        -------
        ndarray of shape (rows, 2), or (rows, targets, 2) for several targets
            The lower and the upper bound.
        """
        return self.predict_quantiles(X, interval_levels(coverage), n_jobs)

    def predict_quantiles(self, X: Any, quantiles: Sequence[float], n_jobs: int | None = None) -> np.ndarray:
        """Predict quantiles of the target. They never cross.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.
        quantiles : sequence of float
            Levels between 0 and 1, such as [0.1, 0.5, 0.9].

        Returns
        -------
        ndarray of shape (rows, quantiles), or (rows, targets, quantiles) for several targets
        """
        levels = np.ravel(np.asarray(quantiles, float)).tolist()
        if not (levels and all(0 < level < 1 for level in levels)):
            raise InputError(f"quantiles must lie between 0 and 1, such as [0.1, 0.9], not {quantiles!r}")
        bounds = self._predicted(
            lambda x, jobs: self.bounds(x, self.average(x, jobs), levels, jobs), X, n_jobs
        )
        return bounds[:, 0] if self.output_count == 1 else bounds

    def contributions(
        self, X: Any, of: Any = None, background: Any = None, n_jobs: int | None = None
    ) -> Contributions:
        """Share out each prediction among the columns, as Shapley values.

        Parameters
        ----------
        X, n_jobs
            As for `predict`.
        of : label or str, optional
            The class whose probability to explain, or one of several targets. By default it is the second of
            two classes, or each row's predicted class where there are more.
        background : frame, dict of columns or array, optional
            Rows to compare with, instead of the model's own summary. The time grows with their number.

        Returns
        -------
        Contributions
            `values` of shape (rows, columns of X), which add up from `base` to the predictions, and the
            names of the `columns`.
        """
        output = self.output_named(of)
        origins = self.background if background is None else self._predicted(lambda x, _: x, background, 1)
        table, names = Table(X), self.read_columns

        def explained(features: np.ndarray, jobs: int | None) -> np.ndarray:
            return np.column_stack(self.explain(features, output, origins, thread_count(jobs)))

        parts, places = self._predicted(explained, X, n_jobs), self._places(table)
        values = np.zeros((len(parts), len(table.names)))
        values[:, [places[name] for name in names]] = parts[:, :-1]
        base = parts[:, -1] if output is None or not len(parts) else float(parts[0, -1])
        return Contributions(values, base, table.names)

    def blocks(
        self, compute: Callable[[Any, int | None], Any], X: Any, n_jobs: int | None = None
    ) -> Iterator[tuple[Any, Novelty | None]]:
        """`compute(features, n_jobs)` for a block of rows at a time, and what was new in those rows."""
        if self.encoding is None:
            numbers, size = self.numbers(X), max(1, _CELLS_IN_BATCH // self.output_count)
            for start in range(0, numbers.shape[0] or 1, size):
                yield compute(numbers[start : start + size], n_jobs), None
            return
        table, encoding = Table(X).matched(self.schema), self.encoding
        if len(table) <= _FEWEST_BLOCK_ROWS:
            features, novelty = encoding.encode(table)
            yield compute(features, n_jobs), novelty
            return
        threads, cells = thread_count(n_jobs), encoding.width + self.output_count
        most = min(max(_CELLS_IN_BATCH // max(threads, 4) // cells, _FEWEST_BLOCK_ROWS), _MOST_BLOCK_ROWS)
        share = max(len(table) / threads, _ROWS_FOR_A_THREAD)
        size = ceil(share / ceil(share / most))
        starts, held = range(0, len(table), size), max(1, _CELLS_IN_BATCH // (size * cells))

        def work(start: int) -> tuple[Any, Novelty]:
            features, novelty = encoding.encode(table.slice(start, start + size))
            return compute(features, max(1, threads // min(held, len(starts)))), novelty

        for first in range(0, len(starts), held):
            yield from in_parallel(work, starts[first : first + held], threads)

    def watched(
        self, compute: Callable[[Any, int | None], Any], X: Any, watch: Watch, n_jobs: int | None
    ) -> Iterator[Any]:
        """The results of the `blocks`, whose rows are shown to the watch."""
        if self.encoding:
            watch.sample(X := Table(X).matched(self.schema))
        for part, novelty in self.blocks(compute, X, n_jobs):
            watch.count(novelty)
            yield part

    def outputs(self, X: Any, n_jobs: int | None = None) -> tuple[np.ndarray, Novelty | None]:
        """The `average` for all rows and, for a table model, what was new in them."""
        outputs, novelties = zip(*self.blocks(self.average, X, n_jobs), strict=True)
        return np.concatenate(outputs), Novelty.joined(list(novelties)) if self.encoding else None

    def average(self, features: Any, n_jobs: int | None = None) -> np.ndarray:
        """The weighted mean of the networks' outputs for encoded rows, plus any trend."""
        if self.encoding is None and len(self.members) == 1:
            return self.members[0].predict(features, n_jobs)
        inputs = self.encoding.network_inputs(features) if self.encoding else features
        trend = self.encoding.trend if self.encoding else None
        total = np.zeros((features.shape[0], self.output_count))
        for member, share in zip(self.members, self.shares, strict=True):
            total += np.float64(share) * member.predict(inputs, n_jobs)
        return total + trend(features) if trend else total

    def bounds(
        self, features: np.ndarray, outputs: np.ndarray, levels: Sequence[float], n_jobs: int | None
    ) -> np.ndarray:
        """Quantiles of shape (rows, targets, levels), for encoded rows and their `average`."""
        if self.decoding.task != "regression":
            raise InputError("this model predicts classes, which have no interval; use their probabilities")
        if self.quantiles is None or self.encoding is None:
            raise InputError(
                "this model holds no quantiles for an interval; train a table model anew, with no size limit"
            )
        spreads = self.quantiles.spread.predict(self.encoding.network_inputs(features), n_jobs)
        bounds = self.quantiles.around(self.decoding.numbers(outputs), spreads, levels)
        return bounds if self.decoding.floor is None else np.maximum(bounds, self.decoding.floor[:, None])

    def explain(
        self, features: np.ndarray, output: int | None, background: np.ndarray | None, threads: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """For encoded rows, the contributions of the `read_columns` to an output, and each row's base."""
        if background is None or not len(background):
            raise InputError(
                "this model holds no background to compare rows with; train a table model anew, or in Python"
                " pass a few dozen typical rows as `background`"
            )
        box = self.black_box()
        wanted = self.decoding.choices(box.answers(features)) if output is None else output
        chosen = np.full(len(features), wanted)
        bases = box.answers(background).mean(axis=0)
        return box.shapley_values(features, chosen, background, threads), bases[chosen]

    @property
    def read_columns(self) -> list[str]:
        """The columns that the features come from."""
        return list(self.encoding.by_column) if self.encoding else self.schema.names

    def black_box(self) -> BlackBox:
        """The model as a function from encoded rows to numbers or probabilities."""

        def answers(features: np.ndarray) -> np.ndarray:
            outputs = self.average(features, 1).astype(float, copy=False)
            return self.decoding.numbers(outputs) if self.decoding.task == "regression" else outputs

        if self.encoding:
            return BlackBox(answers, list(self.encoding.by_column.values()), self.output_count)
        return BlackBox(answers, [[index] for index in range(len(self.schema.used))], self.output_count)

    def to_model(self) -> "Model":
        return self

    def _predicted(self, compute: Callable[[Any, int | None], np.ndarray], X: Any, n_jobs: int | None) -> Any:
        """The joined `blocks`, with a warning if the rows are unlike those of training."""
        watch = Watch(self.schema, self.profiles)
        parts = list(self.watched(compute, X, watch, n_jobs))
        for warning in watch.warnings():
            warnings.warn(warning, stacklevel=3)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def output_named(self, of: Any) -> int | None:
        """The index of a class or target. None stands for each row's predicted class."""
        decoding = self.decoding
        if of is None and decoding.task == "classification":
            return 1 if self.output_count == 2 else None
        names = decoding.targets or range(self.output_count) if decoding.classes is None else decoding.classes
        known = [str(name) for name in names]
        if of is None and len(known) > 1:
            raise InputError(f"say with `of` which output to explain; {suggestion('', known)}")
        if of is not None and str(of) not in known:
            raise InputError(f'the model predicts no "{of}"; {suggestion(str(of), known)}')
        return 0 if of is None else known.index(str(of))

    def _places(self, table: Table) -> dict[str, int]:
        """The position in the table of each column that the model reads."""
        if self.encoding is None and not self.input_names:
            return {name: place for place, name in enumerate(self.schema.names)}
        return table.matched(self.schema).positions

    def numbers(self, X: Any) -> Any:
        """The inputs of a model that has no encoding, as a matrix."""
        if hasattr(X, "tocsr"):
            return X.tocsr()
        if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub":
            return X
        table = Table(X)
        if table.named and not self.input_names and len(table.names) == len(self.schema.used):
            return np.column_stack([table.numbers(Column(name, "number")) for name in table.names])
        table = table.matched(self.schema)
        return np.column_stack([table.numbers(column) for column in self.schema.used])


class Trained(Protocol):
    """A model, a fitted estimator or a classic network."""

    def to_model(self) -> Model: ...


def interval_levels(coverage: float) -> list[float]:
    """The quantiles that bound an interval."""
    if not 0 < coverage < 1:
        raise InputError(f"the coverage must lie between 0 and 1, such as 0.9, not {coverage}")
    return [(1 - coverage) / 2, (1 + coverage) / 2]

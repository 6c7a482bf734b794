"""From a table and its targets to an encoding, and the rows as the networks take them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deltarule.evaluation.splits import Examples, SplitPlan
from deltarule.model.encoding import PROJECTION_BOUND, Encoding
from deltarule.model.linear import Affine
from deltarule.model.perceptron import Lookup
from deltarule.model.steps import Fill, Interpolate
from deltarule.support.limits import check_memory
from deltarule.tables.schema import Schema
from deltarule.tabular.ensemble import effects, features, trend
from deltarule.tabular.ensemble.features import Input, RawColumn, Role
from deltarule.tabular.ensemble.ridge import Ridge, fit_ridge
from deltarule.tabular.ensemble.targets import Objective
from deltarule.tabular.ensemble.trend import Future
from deltarule.training.trainer import Data

_FOLDS = 5  # with more, a level's effect tells too much about the row's own target
_MOST_SCORES = 10  # targets or classes, past which there is no projection
# On larger tables the linear model matters too little for features of its own.
_MOST_CELLS_FOR_LINES, _MOST_FLAGS = 1_000_000, 48
_BYTES_OF_A_CELL = 24  # its double, and its features twice over
_LONG = 10_000  # rows, from which it pays to take the columns side by side

Runner = Callable[[Sequence[Callable[[], Any]]], list[Any]]


def in_turn(tasks: Sequence[Callable[[], Any]]) -> list[Any]:
    return [task() for task in tasks]


class Layout(NamedTuple):
    """Which of their inputs the networks read, and how."""

    numbers: range
    bins: list[Lookup]  # for those numbers that are not smooth
    codes: list[tuple[int, np.ndarray]]  # each with the number of rows that have each code
    linear_model: Affine | None = None  # from the numbers to a regression's outputs


class EncodedRows(NamedTuple):
    """Encoded rows. The networks' outputs plus the `offsets` of the trend are the model's."""

    inputs: np.ndarray
    targets: np.ndarray  # as given
    weights: np.ndarray
    offsets: np.ndarray  # with no columns if there is no trend

    def take(self, rows: np.ndarray) -> "EncodedRows":
        return EncodedRows(*(part[rows] for part in self))


class Preparation(NamedTuple):
    encoding: Encoding
    objective: Objective
    layout: Layout

    def rows(self, examples: Examples) -> EncodedRows:
        """For rows that had no part in this preparation."""
        encoded, _ = self.encoding.encode(examples.table)
        offsets = self.encoding.trend(encoded) if self.encoding.trend else np.empty((len(encoded), 0))
        return EncodedRows(self.encoding.network_inputs(encoded), examples.targets, examples.weights, offsets)

    def data(self, rows: EncodedRows) -> Data:
        """What the networks have to learn once the trend is taken out."""
        targets, weights, loss = self.objective.scaled(rows.targets), rows.weights, self.objective.loss
        if rows.offsets.size and self.objective.decoding.log_link:
            power = loss.shape if loss.name == "tweedie" else 1
            targets = targets * np.exp(-rows.offsets)
            weights = weights * np.exp((2 - power) * rows.offsets.mean(axis=1))
        elif rows.offsets.size:
            targets = targets - rows.offsets
        return Data(
            rows.inputs,
            targets.astype(np.float32),
            None if (weights == 1).all() else weights.astype(np.float32),
        )


def prepare(
    examples: Examples,
    schema: Schema,
    objective: Objective,
    plan: SplitPlan,
    future: Future,
    scale: float = 1,
    run: Runner = in_turn,
) -> tuple[Preparation, EncodedRows]:
    """Each column's own features; the trend; the effects of levels and words; and a linear model of them all.

    Columns are taken in the order of their names, so their order in the table changes nothing. If these
    rows are a sample, the networks will learn from `scale` times as many.
    """
    table, _, weights = examples
    check_memory(
        _BYTES_OF_A_CELL * len(table) * len(schema.used), "this table", "train on a sample of its rows"
    )
    run, columns = run if len(table) > _LONG else in_turn, sorted(schema.used, key=lambda column: column.name)
    readers = [partial(features.read_source, table, column) for column in columns]
    folds, *sources = run([partial(_fold_numbers, plan), *readers])
    clocks = trend.clocks_among(sources, plan)
    inputs, linear = _column_inputs(sources, clocks, run)
    targets, slopes, offsets = objective.linear_targets(examples.targets), None, np.empty((len(table), 0))
    if future.trend and clocks:
        slopes = trend.fit_slopes(sources, clocks, linear, plan, effects.Residuals(targets, weights, folds))
        slopes = slopes._replace(slopes=slopes.slopes * future.trend)
        if not objective.decoding.log_link:  # so that what the trend leaves is of unit size again
            size = np.sqrt(np.average((targets - slopes.offsets()) ** 2, axis=0, weights=weights)).clip(1e-3)
            objective = objective._replace(
                decoding=replace(objective.decoding, scale=objective.decoding.scale * size)
            )
            targets, slopes = targets / size, slopes._replace(slopes=slopes.slopes / size)
        inputs, offsets = inputs + slopes.inputs, slopes.offsets()
        targets = targets - offsets
    if future.keeps_level:
        times = [
            features.straight(source, Role.SMOOTH, reach=0)
            for source in sources
            if source.column.name in clocks
        ]
        inputs, linear = inputs + times, linear + times

    # Beside a flag for each period, the seasons cannot pass a change of level off as their own.
    periods = [
        flag for source in sources if source.column.name in clocks for flag in effects.periods(source)
    ][: effects.PERIODS + 1]
    ridge = fit_ridge(periods + [each.values for each in linear], targets, weights, folds)
    levels = np.reshape(periods, (-1, len(table))).T @ ridge.weights[: len(periods)]
    residuals = effects.Residuals(targets - ridge.held_out + levels - levels.mean(axis=0), weights, folds)
    flagged = {each.feature.column for each in linear if each.role == Role.LINEAR}
    learned, vocabularies = effects.fit_effects(
        sources, table, residuals, clocks, flagged, future.keeps_level
    )
    inputs = effects.without_rare_codes(inputs + learned, targets.shape[1], scale)
    learned = [each for each in learned if each.role != Role.CODE]
    if all(each.role == Role.LINEAR for each in inputs):  # as among the first rows of a table, perhaps
        inputs.append(sources[0].input(Role.SMOOTH, Interpolate((0, 1), (0, 0)), Fill(0.0)))
    inputs.sort(key=lambda each: each.role)
    readings = {source.column.name: source.reading for source in sources}
    encoding = Encoding(
        schema,
        readings,
        tuple(each.feature for each in inputs),
        vocabularies,
        None,
        slopes and slopes.among(inputs),
    )
    encoded, layout = np.stack([each.values for each in inputs], axis=1), _layout(inputs)
    if targets.shape[1] <= _MOST_SCORES:
        if learned or periods:
            ridge = fit_ridge([each.values for each in linear + learned], targets, weights, folds)
        encoding, encoded, layout = _projected(
            encoding, encoded, layout, ridge, features.places(linear + learned, inputs), targets
        )
    layout = layout._replace(linear_model=None) if objective.loss.is_classification else layout
    return Preparation(encoding, objective, layout), EncodedRows(encoded, examples.targets, weights, offsets)


def _column_inputs(
    sources: list[RawColumn], clocks: set[str], run: Runner
) -> tuple[list[Input], list[Input]]:
    """The inputs that follow from each column alone, and those among them that the linear model takes."""
    inputs, linear = [], []
    is_small = len(sources) * sum(len(source.values) for source in sources[:1]) <= _MOST_CELLS_FOR_LINES
    flags_left = _MOST_FLAGS * is_small
    found = run([partial(features.inputs_of, each, each.column.name in clocks) for each in sources])
    for source, own in zip(sources, found, strict=True):
        taken, last = [each for each in own if each.role != Role.CODE], own[-1].role if own else None
        if last == Role.NUMBER and is_small and features.has_light_tails(source):
            taken[-1] = features.straight(source)
        elif (
            last == Role.CODE
            and source.is_category
            and source.values.max() <= min(flags_left, effects.MANY_LEVELS)
        ):
            taken = features.flags(source)
            flags_left -= len(taken)
        inputs += own + [each for each in taken if each.role == Role.LINEAR]
        linear += taken
    return inputs, linear


def _projected(
    encoding: Encoding,
    encoded: np.ndarray,
    layout: Layout,
    ridge: Ridge,
    read: list[int],
    targets: np.ndarray,
) -> tuple[Encoding, np.ndarray, Layout]:
    """With the linear model's predictions and its faint directions as further inputs, of about unit size."""
    mean, (count, scores) = ridge.held_out.mean(axis=0), (encoded.shape[1], targets.shape[1])
    size = np.maximum(ridge.held_out.std(axis=0), 0.3 * targets.std(axis=0) + 1e-12)
    weights = np.zeros((count, scores + ridge.directions.shape[1]))
    weights[read] = np.c_[ridge.weights / size, ridge.directions]
    encoding = replace(
        encoding,
        projection=Affine(weights, np.r_[(ridge.biases - mean) / size, -ridge.centre @ ridge.directions]),
    )
    encoded = encoding.network_inputs(encoded)
    encoded[:, count : count + scores] = ((ridge.held_out - mean) / size).clip(
        -PROJECTION_BOUND, PROJECTION_BOUND
    )
    numbers = range(layout.numbers.start, encoding.width)
    linear_model = Affine(np.eye(len(numbers), scores, numbers.start - count) * size, mean)
    return encoding, encoded, layout._replace(numbers=numbers, linear_model=linear_model)


def _layout(inputs: list[Input]) -> Layout:
    """For inputs in the order of their roles."""
    bins, codes = [], []
    for index, (_, role, values, rows) in enumerate(inputs):
        if role == Role.NUMBER:
            scale = (rows - 1) / float(np.ptp(values) or 1)
            bins.append(Lookup(index, rows, -float(values.min()) * scale, scale))
        elif role == Role.CODE:
            codes.append((index, np.bincount(values.astype(np.int64), minlength=2)))
    return Layout(range(sum(each.role <= Role.LINEAR for each in inputs), len(inputs)), bins, codes)


def _fold_numbers(plan: SplitPlan) -> np.ndarray:
    numbers = np.zeros(len(plan.strata), np.int64)
    for number, fold in enumerate(replace(plan, times=None, validation=None).folds(_FOLDS)):
        numbers[fold.validation] = number
    return numbers

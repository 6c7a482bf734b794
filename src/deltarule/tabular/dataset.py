"""A table as inputs and targets: what the target is, and how its rows are to be held out."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from deltarule.evaluation.duplicates import fingerprints
from deltarule.evaluation.splits import Examples, SplitPlan, groups_go_on, plan_split
from deltarule.model.decoding import Decoding
from deltarule.support.errors import InputError, counted
from deltarule.support.limits import MAX_CLASSES
from deltarule.tables.cells import MISSING
from deltarule.tables.guess import guess_schema
from deltarule.tables.options import ReadOptions
from deltarule.tables.read import read_with_schema
from deltarule.tables.schema import Column, Schema, fold
from deltarule.tables.table import Table
from deltarule.tabular.streaming.reading import Spool, read_within
from deltarule.tabular.streaming.workspace import Workspace
from deltarule.tabular.task import Task, task_of_numbers
from deltarule.tabular.times import guessed_times, times_in

_BOOLEANS = {"yes": "true", "no": "false"}


@dataclass(frozen=True)
class Roles:
    """The names of the columns that are not plain inputs."""

    targets: tuple[str, ...]
    task: Task | None = None  # None: work it out
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    exposure: str | None = None


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target. `y` holds labels, or numbers of shape (rows,) or (rows, targets)."""

    table: Table
    inputs: Schema
    targets: tuple[str, ...]
    task: Task
    y: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None
    times: np.ndarray | None
    roles: Roles
    notes: tuple[str, ...] = ()
    flat: bool = True  # a single number is predicted as shape (rows,)
    time_columns: tuple[str, ...] = ()
    remainder: "Remainder | None" = None  # if these rows are a sample of a table that is larger than memory

    @property
    def row_count(self) -> int:
        """Of the whole table. The remainder's rows without a target count until they have been read."""
        if self.remainder is None:
            return len(self.y)
        return (
            len(self.y) + sum(self.remainder.counts) if self.remainder.counts else self.remainder.spool.rows
        )

    def take(self, rows: np.ndarray) -> "Dataset":
        columns = {name: getattr(self, name) for name in ("y", "weights", "groups", "times")}
        picked = {name: column[rows] for name, column in columns.items() if column is not None}
        return replace(self, table=self.table.take(rows), **picked)

    @cached_property
    def decoding(self) -> Decoding:
        """What a model of these rows will predict."""
        if self.task == "regression":
            return Decoding("regression", self.targets, flat=self.flat)
        classes = self._labels[0]
        if len(classes) > MAX_CLASSES:
            raise InputError(
                f"the target has {len(classes):,} classes and the limit is {MAX_CLASSES:,};"
                " is it an ID or a number?"
            )
        return Decoding("classification", self.targets, classes)

    @cached_property
    def _labels(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.y, return_inverse=True)

    def examples(self, decoding: Decoding) -> Examples:
        """The rows as a model with this decoding sees them. A class that it does not know is −1."""
        if decoding.task != "classification" or decoding.classes is None:
            return Examples(self.table, self.y.reshape(len(self.y), -1), self.weights)
        labels, which = self._labels
        exact = {str(label): index for index, label in enumerate(decoding.classes)}
        alike = {_label_key(label): index for label, index in exact.items()}
        indices = [exact.get(str(label), alike.get(_label_key(str(label)), -1)) for label in labels]
        return Examples(self.table, np.array(indices)[which], self.weights)

    def plan(self, seed: int, shuffled: bool = False) -> SplitPlan:
        """The split plan, without test rows. Unless `shuffled`, a time stamp among the inputs is followed."""
        times, names = self.times, self.time_columns
        if times is None and self.groups is None and not shuffled:
            times, names = guessed_times(self.table, self.inputs) or (None, ())
        plan = plan_split(self.examples(self.decoding), self.inputs, seed, times, self.groups)
        return replace(plan, time_columns=names)

    def how(self, plan: SplitPlan) -> str:
        """Which rows the plan holds out, in words."""
        if plan.times is not None:
            names = ", ".join(f'"{name}"' for name in plan.time_columns)
            whole = self.groups is not None and not groups_go_on(plan.times, self.groups)
            return (
                f'the latest whole groups of "{self.roles.group}" by {names}'
                if whole
                else f"the latest by {names}"
            )
        if self.groups is not None:
            return f'whole groups of "{self.roles.group}"'
        return "chosen at random" + ("" if plan.groups is None else ", duplicates kept together")

    def per_unit_of(self, exposure: np.ndarray, name: str = "") -> "Dataset":
        """Targets as rates, each of which weighs as much as its exposure."""
        if self.task != "regression":
            raise InputError("an exposure is for a count or an amount, and the target is a class")
        exposure = exposure.reshape(-1, *[1] * (self.y.ndim - 1))
        if (wrong := ~(exposure >= 0) | ((exposure == 0) & (self.y != 0))).any() or not exposure.any():
            raise InputError(
                "an exposure must be above 0, or 0 where the target is too, and row"
                f" {np.nonzero(wrong | ~wrong.any())[0][0] + 1:,} of those with a target has none"
            )
        rates, weights = self.y / np.where(exposure > 0, exposure, 1), self.weights * exposure.ravel()
        return replace(self, y=rates, weights=weights, roles=replace(self.roles, exposure=name))

    def target_varies(self) -> bool:
        y = self.y[self.weights > 0]
        return bool(len(y) and (y != y[0]).any())

    def check_target(self) -> None:
        if not self.target_varies():
            name = f'the target "{self.targets[0]}"' if self.targets else "y"
            what = "class" if self.task == "classification" else "value"
            raise InputError(
                f'{name} has only one {what}, "{self.y[self.weights > 0].flat[0]}", so there is nothing to'
                " learn; choose another target, or add rows that differ in it"
            )


class _RowReader(NamedTuple):
    """What the columns are, and so how any batch of the table's rows is read."""

    columns: Schema
    inputs: Schema
    targets: tuple[Column, ...]
    task: Task
    roles: Roles
    heaviest: float = 1.0  # of the weights

    def rows_with_a_target(self, table: Table) -> tuple[Dataset, np.ndarray]:
        """And their indices in the table."""
        columns, inputs, targets, task, roles, _ = self
        y, present = _numbers(table, targets) if task == "regression" else _labels(table, targets)
        weights, groups = np.ones(len(table)), None
        if roles.weight:
            weights = _numbers(table, (columns[roles.weight],))[0][:, 0]
            if (wrong := present & ~(weights >= 0)).any():
                shown = table.show(columns[roles.weight], wrong)
                raise InputError(f'the weights in "{roles.weight}" must be numbers of 0 or more, not {shown}')
        if roles.group:  # as hashes, which are the same in every batch. A row without a group is its own.
            column = replace(columns[roles.group], kind="category")
            hashes = (fingerprints(table, Schema((column,))) >> 12).astype(np.int64)
            groups = np.where(table.categories(column).codes < 0, -1 - np.arange(len(table)), hashes)
        times, time_columns = times_in(table, inputs, columns[roles.time]) if roles.time else (None, ())
        names, kept = tuple(target.name for target in targets), np.flatnonzero(present)
        data = Dataset(
            table, inputs, names, task, y, weights, groups, times, roles, time_columns=time_columns
        )
        return data if present.all() else data.take(kept), kept

    def weighted(self, data: Dataset) -> Dataset:
        data = replace(data, weights=data.weights / self.heaviest)
        if not (self.roles.exposure and len(data.y)):
            return data
        exposure = self.columns[self.roles.exposure]
        return data.per_unit_of(_numbers(data.table, (exposure,))[0], exposure.name)


@dataclass
class Remainder:
    """The rows of a table that are not in its sample."""

    spool: Spool
    reader: _RowReader
    places: np.ndarray  # of the sample's rows in the table
    is_fair: np.ndarray  # whether each was drawn at random
    counts: list[int] = field(default_factory=list)  # of the rows with a target, in each batch that was taken

    def take(self, batch: int) -> Dataset:
        """A batch can be taken only once."""
        frame, places = self.spool.take(batch)
        own = self.places[slice(*np.searchsorted(self.places, [places[0], places[-1] + 1]))]
        others = ~np.isin(places, own)
        data, kept = self.reader.rows_with_a_target(Table(frame.filter(others), places[others] + 1))
        self.counts.append(len(kept))
        return self.reader.weighted(data)


def read_dataset(
    source: Any,
    options: ReadOptions,
    roles: Roles,
    schema: Schema | None = None,
    workspace: Workspace | None = None,
) -> Dataset:
    """From a file or a frame. With a model's `schema`, the inputs are read as in its training.

    Of a file or lazy frame that the `workspace` cannot hold, the dataset is a sample with a `remainder`.
    """
    # A time that is no input is still read as a time.
    asked = {name: kind for name, kind in options.kinds.items() if (name, kind) != (roles.time, "unused")}
    no_inputs = {roles.weight: "the weight", roles.group: "the group", roles.exposure: "the exposure"}
    no_inputs |= {roles.time: "the time"} if len(asked) < len(options.kinds) else {}
    options, spool = replace(options, kinds=asked), None
    named = (*roles.targets, *filter(None, (roles.weight, roles.group, roles.time, roles.exposure)))
    as_text = [*roles.targets, *filter(None, [roles.group])]
    if workspace and can_stream(source):
        (frame, found, notes), spool = read_within(workspace, source, options, named, as_text)
    elif is_file(source):
        frame, found, notes = read_with_schema(source, options, schema, named, as_text)
    else:
        frame, found, notes = source, guess_schema(Table(source), asked, named), []
    table = Table(frame, spool.sample.places + 1 if spool else 1)
    targets = tuple(found[name] for name in roles.targets)
    if len({found[name].name for name in named}) < len(named):
        raise InputError("a column can have only one role: target, weight, group, time or exposure")
    inputs = schema or _inputs(found, targets, no_inputs)
    task = roles.task or ("regression" if roles.exposure else _task(table, targets, inputs))
    if task == "classification" and roles.task is None:  # the reader has noted that these count as missing
        targets = tuple(replace(target, missing=target.missing + target.strays) for target in targets)
    reader = _RowReader(found, inputs, targets, task, roles)
    data, kept = reader.rows_with_a_target(table)
    if not len(kept):
        raise InputError(f'no row has a value for the target "{targets[0].name}"')
    if absent := len(table) - len(kept):
        among = f" from a sample of {len(table):,}, and likewise from the rest" if spool else ""
        notes.append(f"left out {counted(absent, 'row')} without a target{among}")
    if not data.weights.any():
        raise InputError(f'the weights in "{roles.weight}" are all zero')
    if (
        data.times is not None
        and data.groups is not None
        and not schema
        and groups_go_on(data.times, data.groups)
    ):
        del no_inputs[roles.group]  # the same groups will be predicted, so it pays to know them
        inputs = _inputs(found, targets, no_inputs)
    reader = reader._replace(inputs=inputs, heaviest=data.weights.max())
    data = reader.weighted(replace(data, inputs=inputs, notes=tuple(notes)))
    if spool is None:
        return data
    if task == "regression":  # a row for each value would give the rare ones too much say
        data, kept = data.take(own := np.flatnonzero(~spool.sample.is_for_a_class[kept])), kept[own]
    return replace(
        data, remainder=Remainder(spool, reader, spool.sample.places[kept], spool.sample.is_fair[kept])
    )


def keeping_classes(options: ReadOptions, classes: np.ndarray | None) -> ReadOptions:
    """A small file of right answers cannot prove again that a label such as NA is a class."""
    labels = [] if classes is None else [label for label in map(str, classes) if label in MISSING]
    return replace(options, not_missing=(*options.not_missing, *labels))


def can_stream(source: Any) -> bool:
    return is_file(source) or isinstance(source, pl.LazyFrame)


def is_file(source: Any) -> bool:
    """Whether it is a path or a stream, and not a table in memory."""
    return isinstance(source, str | PathLike) or callable(getattr(type(source), "read", None))


def _inputs(schema: Schema, targets: tuple[Column, ...], no_inputs: dict[str | None, str]) -> Schema:
    reasons = {schema[name].name: reason for name, reason in no_inputs.items() if name}
    columns = (
        replace(column, kind="unused", reason=reasons[column.name]) if column.name in reasons else column
        for column in schema.columns
        if column.name not in (target.name for target in targets)
    )
    return replace(schema, columns=tuple(columns))


def _task(table: Table, targets: tuple[Column, ...], inputs: Schema) -> Task:
    if len(targets) > 1 or targets[0].kind == "date":
        return "regression"
    if targets[0].kind != "number":
        return "classification"
    y = table.numbers(targets[0])
    rows = np.flatnonzero(~np.isnan(y))
    return task_of_numbers(y[rows], table.take(rows), inputs)


def _numbers(table: Table, targets: tuple[Column, ...]) -> tuple[np.ndarray, np.ndarray]:
    for target in targets:
        if target.kind == "date":
            raise InputError(
                f'"{target.name}" holds dates; give a number instead, such as the days from a start'
            )
    columns = [replace(target, kind="number") if target.kind == "category" else target for target in targets]
    y = np.column_stack([table.numbers(column) for column in columns])
    return y, ~np.isnan(y).any(axis=1)


def _labels(table: Table, targets: tuple[Column, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Each class in its commonest spelling; as integers if that is how they are all spelled."""
    if len(targets) > 1:
        raise InputError("several targets must all be numbers; train one model for each column of classes")
    codes, spellings = table.categories(targets[0])
    counts = np.bincount(codes[codes >= 0], minlength=len(spellings))
    by_rising_count = sorted(zip(counts, spellings, strict=True))
    usual = {_label_key(spelling): spelling for _, spelling in by_rising_count}
    labels = [usual[_label_key(spelling)] for spelling in spellings] or ["0"]
    integers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", label) for label in labels)
    return np.array(labels).astype(np.int64 if integers else object)[codes], codes >= 0


def _label_key(label: str) -> str:
    """Yes, yes and true are one class, and so are 1 and 1.0; 007 and 7 are not."""
    return re.sub(r"^(-?[0-9]+)[.,]0*$", r"\1", _BOOLEANS.get(fold(label), fold(label)))

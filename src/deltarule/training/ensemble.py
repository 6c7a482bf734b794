"""From a raw table to a model: several networks, each checked on other rows, trained side by side."""

import threading
import time
from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from deltarule.engine.threads import side_by_side, thread_count
from deltarule.history import History
from deltarule.limits import check_memory
from deltarule.model import Decoding, Model
from deltarule.perceptron import Perceptron
from deltarule.tables.schema import Schema
from deltarule.tables.table import Table
from deltarule.training import linear, rows
from deltarule.training.features import Inputs, choose_inputs
from deltarule.training.member import Task, squared_errors, train_member
from deltarule.training.recipe import Recipe, new_network
from deltarule.training.trainer import Data

_FEWEST_FOLDS, _MOST_CHECK_ROWS = 8, 4_000


class Examples(NamedTuple):
    """`targets` holds indices into the classes, or numbers of shape (rows, targets)."""

    table: Table
    targets: np.ndarray
    weights: np.ndarray


class Holding(NamedTuple):
    """How to hold out rows: the user's own, else the latest, else whole groups, else any."""

    validation: Examples | None = None
    times: np.ndarray | None = None
    groups: np.ndarray | None = None


class Run(NamedTuple):
    recipe: Recipe
    seed: int
    n_jobs: int | None
    report: Callable[[float], None]  # is told the share done


def fit_ensemble(examples: Examples, schema: Schema, decoding: Decoding, holding: Holding, run: Run) -> Model:
    """The result depends on the seed, but not on the number of cores or the order of the rows."""
    started, classes = time.monotonic(), 0 if decoding.classes is None else len(decoding.classes)
    extra = [*examples.targets.reshape(len(examples.table), -1).T, holding.times, holding.groups]
    hashes = rows.fingerprints(examples.table, schema, [part for part in extra if part is not None])
    distinct = rows.distinct_rows(hashes, examples.weights, rows.tells_copies(hashes, examples.table, schema))
    table, targets, count = (
        examples.table.take(distinct.rows),
        examples.targets[distinct.rows],
        len(distinct.rows),
    )
    weights = distinct.weights * distinct.repeats
    with_linear = (
        count <= linear.MOST_ROWS and classes <= linear.MOST_CLASSES and run.recipe.has_linear_member
    )
    inputs = choose_inputs(table, schema, with_linear)
    check_memory(4 * count * len(inputs.encoding.features), "this table", "train on a sample of its rows")

    X, row_weights = inputs.encoding.encode(table)[0], distinct.weights
    if holding.validation:
        X = np.concatenate([X, inputs.encoding.encode(holding.validation.table)[0]])
        targets = np.concatenate([targets, holding.validation.targets])
        weights, row_weights = (np.r_[part, holding.validation.weights] for part in (weights, row_weights))
    if not classes:
        decoding = _standardising(decoding, targets[:count], weights[:count])
        targets = ((targets - decoding.shift) / decoding.scale).astype(np.float32)
    data = Data(X, targets, None if (row_weights == 1).all() else row_weights.astype(np.float32))

    size, random = len(run.recipe.styles()), np.random.default_rng(run.seed)
    groups = None if holding.groups is None else holding.groups[distinct.rows]
    fold_count = max(_FEWEST_FOLDS, count // _MOST_CHECK_ROWS)
    folds = rows.folds(targets.reshape(len(X), -1)[:count, 0], groups, fold_count, random)
    if holding.validation:
        held = [np.arange(len(X)) >= count] * size
    elif holding.times is not None:
        held = [rows.latest(holding.times[distinct.rows], 1 / _FEWEST_FOLDS)] * size
    else:
        held = [folds == index % (folds.max() + 1) for index in range(size)]
    everything = np.repeat(np.arange(count), distinct.repeats)
    tasks = [
        Task(data, classes > 0, everything[~out[everything]], np.flatnonzero(out & (weights > 0)), weights)
        for out in held
    ]
    # With a single group, nothing can be held out.
    tasks = [
        task if len(task.train) else task._replace(train=everything, check=task.check[:0]) for task in tasks
    ]
    unseen_by_all = np.logical_and.reduce(held)[:count].any()
    team = _Team(inputs, classes or targets.shape[1], run, started, rounds=2 if unseen_by_all else 1)
    members, histories, stops = team.train(tasks)

    sharpness = _sharpness(members, tasks) if classes else 1.0
    shares = [1 / size] * size
    extra_member = []
    if with_linear:
        fitted = linear.fit_linear(inputs, X[:count], targets[:count], weights[:count], classes, folds)
        if share := _linear_share(fitted, members, tasks):
            extra_member, shares = [fitted.perceptron], [(1 - share) / size] * size + [share]
    if unseen_by_all:
        again = [
            task._replace(train=everything, check=task.check[:0], until=stop)
            for task, stop in zip(tasks, stops, strict=True)
        ]
        members = team.train(again)[0]
    for member in members:
        member.weights[-1] *= sharpness
        member.biases[-1] *= sharpness
    return Model("", members + extra_member, decoding, inputs.encoding, tuple(shares), histories=histories)


def _standardising(decoding: Decoding, targets: np.ndarray, weights: np.ndarray) -> Decoding:
    size = np.maximum(abs(targets).max(axis=0), 1e-300)  # so that no square overflows
    mean = np.average(targets / size, axis=0, weights=weights)
    spread = np.sqrt(np.average((targets / size - mean) ** 2, axis=0, weights=weights))
    return replace(decoding, shift=mean * size, scale=np.maximum(spread, 1e-15) * size)


def _sharpness(members: list[Perceptron], tasks: list[Task]) -> float:
    """The factor on the output layers that calibrates the members, if they are too timid.

    If they are too bold they stay so, because averaging them makes up for it.
    """
    checked, outputs = _held_out(members, tasks)
    logs, labels, weights = np.log(outputs + 1e-30), tasks[0].data.targets[checked], tasks[0].weights[checked]
    factors, losses = np.linspace(1, 1.6, 13), []
    for factor in factors:
        each = np.log(np.exp(factor * logs).sum(axis=1)) - factor * logs[np.arange(len(labels)), labels]
        losses.append((weights * each).sum() + 20 * np.log(factor) ** 2)  # a few rows move it little
    return float(factors[np.argmin(losses)])


def _held_out(members: list[Perceptron], tasks: list[Task]) -> tuple[np.ndarray, np.ndarray]:
    """The rows that each member was checked on, and its outputs there."""
    outputs = [
        member.predict(task.data.X[task.check], 1) for member, task in zip(members, tasks, strict=True)
    ]
    return np.concatenate([task.check for task in tasks]), np.concatenate(outputs)


def _linear_share(fitted: linear.Linear, members: list[Perceptron], tasks: list[Task]) -> float:
    """The blend that does best on the rows that the networks were checked on; under a tenth, none."""
    (X, targets, _), classes, _, _, weights, _ = tasks[0]
    checked, ours = _held_out(members, tasks)
    if not len(checked):
        return 0.0
    own_rows = checked.max() < len(fitted.held_out)
    theirs = fitted.held_out[checked] if own_rows else fitted.perceptron.predict(X[checked], 1)
    shares = np.linspace(0, 0.9, 10).tolist() + [0.99]
    errors = [
        weights[checked] @ squared_errors(ours + share * (theirs - ours), targets[checked], classes)
        for share in shares
    ]
    return float(shares[np.argmin(errors)])


class _Stopped(Exception):
    pass


class _Team:
    """Trains members on a core each, within the time limit, and stops them all if one is interrupted."""

    def __init__(self, inputs: Inputs, outputs: int, run: Run, started: float, rounds: int) -> None:
        self.inputs, self.outputs, self.run = inputs, outputs, run
        self.styles = run.recipe.styles()
        self.threads = min(thread_count(run.n_jobs), len(self.styles))
        self.progress = [0.0] * (rounds * len(self.styles))
        self.finished_rounds = 0
        self.deadline = started + (run.recipe.time_limit or np.inf)
        self.stopping = threading.Event()

    def train(self, tasks: list[Task]) -> tuple[list[Perceptron], list[History], list[float]]:
        results: dict[int, tuple[Perceptron, History, float]] = {}
        try:
            side_by_side(
                lambda index: results.update({index: self._member(index, tasks[index])}),
                len(tasks),
                self.threads,
            )
        except BaseException:
            self.stopping.set()
            raise
        self.finished_rounds += 1
        members, histories, stops = zip(*(results[index] for index in range(len(tasks))), strict=True)
        return list(members), list(histories), list(stops)

    def _member(self, index: int, task: Task) -> tuple[Perceptron, History, float]:
        recipe, style, slot = (
            self.run.recipe,
            self.styles[index],
            self.finished_rounds * len(self.styles) + index,
        )
        random = np.random.default_rng([self.run.seed, index])
        sample = task.data.X[task.train[random.integers(len(task.train), size=256)]]
        perceptron = new_network(
            self.inputs, style, recipe.layers(self.outputs, task.classes), sample, random
        )
        began = time.monotonic()
        turns = ceil((len(self.progress) - slot) / self.threads)
        allowed = max((self.deadline - began) / turns, 0.02)

        def clock(done: float) -> float:
            if self.stopping.is_set():
                raise _Stopped
            self.progress[slot] = max(done, (time.monotonic() - began) / allowed)
            self.run.report(sum(self.progress) / len(self.progress))
            return self.progress[slot]

        schedule = recipe.schedule(style, task.classes, len(task.train))
        history, stop = train_member(perceptron, task, schedule, random, clock)
        self.progress[slot] = 1.0
        return perceptron, history, stop

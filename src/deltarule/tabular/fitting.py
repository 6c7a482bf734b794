"""From a dataset to a finished model. The estimators, `train` and sweeps all come this way."""

import warnings
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_hexdigest

from deltarule.engine.simd.threads import thread_count
from deltarule.evaluation import metrics
from deltarule.evaluation.duplicates import fingerprints
from deltarule.evaluation.leaks import leaking_columns
from deltarule.evaluation.splits import Examples, SplitPlan
from deltarule.model.drift import ColumnProfile, is_numeric, usual_range
from deltarule.model.encoding import NumberReading
from deltarule.model.model import Model
from deltarule.support.progress import progress_bar
from deltarule.tables.table import Table
from deltarule.tabular import decisions
from deltarule.tabular.dataset import Dataset
from deltarule.tabular.ensemble.fit import FittedEnsemble, fit_ensemble
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.tabular.settings import Settings
from deltarule.tabular.streaming.others import OtherRows
from deltarule.tabular.streaming.workspace import Workspace

_SAMPLE, _CELLS_IN_SAMPLE = 2_000, 2_000_000
# Importances try this many rows for each column, and in all a few times as many as the table has.
_FEWEST_TRIALS, _MOST_TRIALS, _TRIALS_FOR_A_ROW = 16, 400, 4
_OF_THE_NETWORKS = "ensemble_size", "width", "epochs", "time_limit", "small", "loss", "max_size"


class Fitted(NamedTuple):
    model: Model  # has learned from all rows
    scoring_model: Model | None  # has not seen the plan's test rows
    full_size_model: Model | None  # nor has this, from which a small scoring model learned


def fit(
    data: Dataset,
    plan: SplitPlan,
    settings: Settings,
    workspace: Workspace | None = None,
    only_scored: bool = False,
) -> Fitted:
    """Train, settle the decision, add what explanations and notices need, and warn of what is amiss.

    Models that are `only_scored` need nothing after the decision.
    """
    settings.check_task(data.task)
    examples, classes = data.examples(data.decoding), data.decoding.classes
    weights = None if classes is None else decisions.given_weights(classes, examples, settings)
    with progress_bar(f"Training on {data.row_count:,} rows", bool(settings.verbose)) as report:
        rounds = Rounds(settings, workspace := workspace or Workspace(), report)
        if workspace.checkpoint:
            budget = workspace.memory if data.remainder else None
            workspace.checkpoint.claim(**_identity(data, plan, rounds), memory=budget)
        others = OtherRows(data, plan) if data.remainder else None
        fitted = fit_ensemble(examples, data.inputs, data.decoding, plan, rounds, others)
    actual, row_weights = _validated(examples, plan, fitted)
    if isinstance(settings.threshold, str):
        tuning = row_weights if plan.test is None else row_weights * ~plan.test[fitted.validation_rows]
        weights = decisions.tuned_weights(settings.threshold, actual, fitted.validation_answers, tuning)

    def named(model: Model) -> Model:
        return replace(
            model,
            face="TabularRegressor" if classes is None else "TabularClassifier",
            decoding=replace(model.decoding, decision_weights=weights),
            settings=settings.stored(data.task),
            exposure=data.roles.exposure,
        )

    scored = [each and named(each) for each in (fitted.scoring_model, fitted.unshrunk_model)]
    if only_scored:
        return Fitted(named(fitted.model), *scored)
    # Hashes put the distinct rows in a random order that does not depend on the table's.
    present = np.flatnonzero(examples.weights)
    shuffled = present[np.unique(np.asarray(plan.keys)[present], return_index=True)[1]]
    model = _with_profiles(named(fitted.model), examples.table.take(np.sort(shuffled)), plan)
    sample = examples.take(shuffled[:_SAMPLE])
    _add_explanations(model, sample.table, len(shuffled), settings.n_jobs)
    gain, error = _gain(fitted.validation_answers, actual, row_weights, settings.loss)
    notes = [*fitted.notes, *(_leaks(model, sample, plan) if gain > 0.5 else ())]
    if plan.test is None and gain <= min(2 * error, 0.05):
        notes.append("on validation rows, the model is not clearly better than a constant guess")
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return Fitted(model, *scored)


def _identity(data: Dataset, plan: SplitPlan, rounds: Rounds) -> dict[str, Any]:
    """All that the networks depend on, under the names by which a refusal tells what has changed."""

    def digest(*arrays: np.ndarray | None) -> str:
        return xxh3_64_hexdigest(b"".join(each.tobytes() for each in arrays if each is not None))

    own = plan.validation
    return {
        "rows": [digest(plan.keys, data.weights), data.remainder and data.remainder.spool.digest],
        "columns": xxh3_64_hexdigest(repr((data.inputs, data.task, data.roles)).encode()),
        "split": digest(plan.test, plan.times, plan.groups),
        "validation": own and digest(fingerprints(own.table, data.inputs), own.targets),
        "seed": rounds.seed,
    } | {name: getattr(rounds.settings, name) for name in _OF_THE_NETWORKS}


def _validated(examples: Examples, plan: SplitPlan, fitted: FittedEnsemble) -> tuple[np.ndarray, np.ndarray]:
    """The targets and weights of the validation rows."""
    parts = [examples, plan.validation] if plan.validation else [examples]
    targets, weights = (np.concatenate(each) for each in zip(*(part[1:] for part in parts), strict=True))
    return targets[fitted.validation_rows], weights[fitted.validation_rows]


def _with_profiles(model: Model, table: Table, plan: SplitPlan) -> Model:
    """What the columns were like, so that `predict` can tell when they are not."""
    assert model.encoding
    readings, profiles = dict(model.encoding.readings), {}
    for column in map(model.schema.__getitem__, model.encoding.by_column):
        moves_on = column.kind == "date" or column.name in plan.time_columns
        profiles[column.name] = ColumnProfile.of(table, column, moves_on)
        if isinstance(reading := readings[column.name], NumberReading):
            low, high = usual_range(table.numbers(column), moves_on)
            readings[column.name] = replace(reading, low=low, high=high)
    return replace(model, encoding=replace(model.encoding, readings=readings), profiles=profiles)


def _add_explanations(model: Model, sample: Table, row_count: int, n_jobs: int | None) -> None:
    """The background for contributions, and the importances."""
    assert model.encoding
    box, names = model.black_box(), list(model.encoding.by_column)
    count = np.clip(_CELLS_IN_SAMPLE // (model.encoding.width + model.output_count), 64, _SAMPLE)
    table = sample.slice(0, count)
    rows, _ = model.encoding.encode(table)
    keys = [
        table.numbers(model.schema[name]) if is_numeric(model.schema[name]) else rows[:, features[0]]
        for name, features in model.encoding.by_column.items()
    ]
    model.background = box.background(rows, np.column_stack(keys))
    trials = np.clip(_TRIALS_FOR_A_ROW * row_count // len(names), _FEWEST_TRIALS, _MOST_TRIALS)
    shares = dict(zip(names, box.importances(rows, trials, thread_count(n_jobs)), strict=True))
    model.importances = np.array([shares.get(name, 0.0) for name in model.schema.names])


def _gain(answers: np.ndarray, actual: np.ndarray, weights: np.ndarray, loss: str) -> tuple[float, float]:
    """The share of a constant guess's loss that the model saves, and its standard error."""
    if len(actual) < 2:
        return np.nan, np.nan
    if actual.ndim == 1:
        shares = np.bincount(actual, weights) / weights.sum()
        given = metrics.likelihoods(actual, answers), shares[actual]
        ours, constant = (-np.log(np.maximum(each, 1e-15)) for each in given)
    else:
        unit, power = np.maximum(np.ptp(actual, axis=0), 1e-300), 1 if loss == "absolute_error" else 2
        middle = np.median(actual, axis=0) if power == 1 else np.average(actual, axis=0, weights=weights)
        ours, constant = ((abs((guess - actual) / unit) ** power).sum(axis=1) for guess in (answers, middle))
    saved = weights * (constant - ours) / (np.mean(weights * constant) or np.nan)
    return float(saved.mean()), float(saved.std() / len(saved) ** 0.5)


def _leaks(model: Model, sample: Examples, plan: SplitPlan) -> list[str]:
    """A time foretells a smooth series, and a table's only input may well decide its target."""
    columns = [c for c in model.schema.used if c.kind != "date" and c.name not in plan.time_columns]
    if len(model.schema.used) < 2 or not (names := leaking_columns(sample, columns)):
        return []
    listed = ", ".join(f'"{name}"' for name in names[:5])
    subject = (
        f"column {listed} alone gives" if len(names) == 1 else f"each of the columns {listed} alone gives"
    )
    return [
        f"{subject} the target away; if it is not known at the time of a prediction, leave it out"
        f' (--kind "{names[0]}=unused")'
    ]

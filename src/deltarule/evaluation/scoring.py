"""A model's scores on rows whose answers are known, with their uncertainty and beside simple guesses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from deltarule.evaluation import metrics
from deltarule.evaluation.splits import Examples, SplitPlan
from deltarule.model.decoding import Decoding
from deltarule.model.drift import Watch
from deltarule.model.model import Model, Score

_PARTS, _PERIODS = 30, 10  # of the jackknife; errors that follow each other in time need long parts
_MOST_JACKKNIFE_ROWS = 30_000
_MOST_CLASSES_WITH_A_RARE_ONE = 20
TWEEDIE_POWER = 1.5  # halfway from Poisson to gamma, as is usual for claims
_DEVIANCE_POWERS = {"poisson": 1.0, "tweedie": TWEEDIE_POWER}
_SHARES = ("accuracy", "roc_auc", "precision", "recall", "average_precision")

Measures = dict[tuple[str, str], float]  # by the name of the measure, and of its target or class


class Predictions(NamedTuple):
    """What scores need to know of each row. Its size does not grow with the number of classes."""

    actual: np.ndarray
    weights: np.ndarray
    predicted: np.ndarray  # indices into the classes, or numbers of shape (rows, targets)
    likelihoods: np.ndarray = np.empty(0)  # the probability that was given to the actual class
    confidences: np.ndarray = np.empty(0)  # to the predicted class
    chances: np.ndarray = np.empty(0)  # and to the class of interest, or else the second
    of_interest: int | None = None  # a rare class, or the one that a threshold is for
    loss: str = ""

    def take(self, rows: np.ndarray) -> "Predictions":
        parts = self._asdict().items()
        return self._replace(**{name: x[rows] for name, x in parts if isinstance(x, np.ndarray) and len(x)})


def predictions(
    model: Model, examples: Examples, n_jobs: int | None = None, watch: Watch | None = None
) -> Predictions:
    """The model's predictions, worked out a block of rows at a time."""
    (table, actual, weights), decoding = examples, model.decoding
    blocks = model.watched(model.average, table, watch or Watch(model.schema, {}), n_jobs)
    if decoding.task != "classification":
        numbers = decoding.numbers(np.concatenate(list(blocks)))
        return Predictions(actual, weights, numbers, loss=model.settings.get("loss", ""))
    of_interest = rare_class(actual, weights, model.output_count)
    if of_interest is None and model.threshold_ not in (None, 0.5):
        of_interest = 1
    kept, start = np.empty((4, len(actual))), 0
    for outputs in blocks:
        rows, chosen = slice(start, start := start + len(outputs)), decoding.choices(outputs)
        given = [metrics.likelihoods(classes, outputs) for classes in (actual[rows], chosen)]
        kept[:, rows] = chosen, *given, outputs[:, 1 if of_interest is None else of_interest]
    return Predictions(actual, weights, kept[0].astype(int), kept[1], kept[2], kept[3], of_interest)


def rare_class(actual: np.ndarray, weights: np.ndarray, count: int) -> int | None:
    """The rarest of a few classes, if it has under half the rows that the others have on average."""
    totals = np.bincount(actual + 1, weights, count + 1)[1:]
    rarest = int(np.where(totals > 0, totals, np.inf).argmin())
    is_rare = 0 < totals[rarest] < (totals.sum() - totals[rarest]) / (count - 1) / 2
    return rarest if is_rare and count <= _MOST_CLASSES_WITH_A_RARE_ONE else None


def scores(
    decoding: Decoding,
    ours: Predictions,
    known: Examples,
    plan: SplitPlan | None = None,
    rivals: Mapping[str, Predictions] | None = None,
) -> tuple[Score, ...]:
    """The constant guess is the mean, or the shares of the classes, of the `known` rows.

    The `plan` of the scored rows tells which depend on each other, and `rivals` fill further fields.
    """
    measured = _measures(decoding, ours)
    constant = _measures(decoding, _constant_guess(decoding, ours, known))
    others = {name: _measures(decoding, rival) for name, rival in (rivals or {}).items()}
    margins = _margins(decoding, ours, plan, list(measured))
    return tuple(
        Score(key[0], value, constant[key], key[1], margin, **{name: x[key] for name, x in others.items()})
        for (key, value), margin in zip(measured.items(), margins, strict=True)
    )


def _constant_guess(decoding: Decoding, ours: Predictions, known: Examples) -> Predictions:
    if decoding.task != "classification" or decoding.classes is None:
        mean = np.average(known.targets, axis=0, weights=known.weights)
        return ours._replace(predicted=np.broadcast_to(mean, ours.actual.shape))
    totals = np.bincount(known.targets + 1, known.weights, len(decoding.classes) + 1)
    shares, same = np.append(totals[1:], 0) / totals.sum(), np.ones(len(ours.actual), int)
    return ours._replace(predicted=shares.argmax() * same, likelihoods=shares[ours.actual], chances=same)


def _measures(decoding: Decoding, rows: Predictions) -> Measures:
    actual, weights, predicted = rows.actual, rows.weights, rows.predicted
    found: Measures = {}
    if decoding.task != "classification" or decoding.classes is None:
        names = decoding.targets or [str(number + 1) for number in range(actual.shape[1])]
        for name, truth, guess in zip(names if len(names) > 1 else [""], actual.T, predicted.T, strict=True):
            for metric in (metrics.rmse, metrics.mae, metrics.r2):
                found[metric.__name__, name] = metric(truth, guess, weights)
            if (power := _DEVIANCE_POWERS.get(rows.loss)) and truth.min() >= 0:
                found["deviance", name] = metrics.tweedie_deviance(truth, guess, weights, power)
        return found
    found["accuracy", ""] = metrics.accuracy(actual, predicted, weights)
    found["log_loss", ""] = metrics.log_loss(rows.likelihoods, weights)
    positive = actual == (1 if rows.of_interest is None else rows.of_interest)
    if len(decoding.classes) == 2 and set(np.unique(actual[weights > 0])) == {0, 1}:
        found["roc_auc", ""] = metrics.roc_auc(positive, rows.chances, weights)
    if rows.of_interest is not None:
        label, said = str(decoding.classes[rows.of_interest]), predicted == rows.of_interest
        found["precision", label] = metrics.precision(positive, said, weights)
        found["recall", label] = metrics.recall(positive, said, weights)
        found["average_precision", label] = metrics.average_precision(positive, rows.chances, weights)
    return found


def _margins(
    decoding: Decoding, rows: Predictions, plan: SplitPlan | None, keys: list[tuple[str, str]]
) -> list[float | None]:
    """Half-widths of 95% confidence intervals, by a jackknife over parts of the rows."""
    count, random = len(rows.actual), np.random.default_rng(0)
    sample = random.permutation(count)[:_MOST_JACKKNIFE_ROWS]
    if plan and plan.times is not None:
        parts, scale = np.searchsorted(np.sort(plan.times), plan.times[sample]) * _PERIODS // count, 1.0
    elif plan and plan.groups is not None:
        parts, scale = np.unique(plan.groups[sample], return_inverse=True)[1] % _PARTS, 1.0
    if not plan or (plan.times is None and plan.groups is None) or len(np.unique(parts)) < 3:
        parts, scale = np.arange(len(sample)) % _PARTS, (len(sample) / count) ** 0.5
    rests = [rows.take(sample[parts != part]) for part in np.unique(parts)]
    trials = [_measures(decoding, rest) for rest in rests if rest.weights.any()]
    margins: list[float | None] = []
    for key in keys:
        values = np.array([trial.get(key, np.nan) for trial in trials])
        if len(values) < 3 or not np.isfinite(values).all():
            margins.append(None)
            continue
        error = metrics.rmse(values, values.mean(keepdims=True)) * (len(values) - 1) ** 0.5 * scale
        margin = error * (1.96 + 2.4 / (len(values) - 2))  # Student's t, nearly
        if margin == 0 and key[0] in _SHARES:  # no mistake in n cases still allows a rate of about 3/n
            classes = rows.predicted if key[0] == "precision" else rows.actual
            cases = count if key[0] == "accuracy" else np.count_nonzero(classes == (rows.of_interest or 0))
            margin = 3 / (int(cases) + 3)
        margins.append(margin)
    return margins

"""The loss, and the scale on which the networks learn the targets."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltarule.engine.losses import Loss
from deltarule.evaluation.scoring import TWEEDIE_POWER
from deltarule.evaluation.splits import Examples
from deltarule.model.decoding import Decoding
from deltarule.support.errors import InputError, counted
from deltarule.training.scaling import target_scaling

_LONG_TAIL = 1.2  # skewness, as of a log-normal whose upper decile is 2.6 times the lower
_MOST_LINEAR_TARGETS = 32  # the commonest classes, or the first targets, which the linear parts aim at


class Objective(NamedTuple):
    """Targets beyond `low` and `high` pull no harder than one there. What they add to the total comes back
    afterwards, spread over all rows, as an actuary loads large claims."""

    loss: Loss
    decoding: Decoding
    low: np.ndarray | float = -np.inf
    high: np.ndarray | float = np.inf

    @property
    def outputs(self) -> int:
        return len(self.decoding.scale if self.decoding.classes is None else self.decoding.classes)  # type: ignore[arg-type]

    def scaled(self, targets: np.ndarray) -> np.ndarray:
        """Class numbers as they are, and numbers at about unit size."""
        if self.loss.is_classification:
            return targets
        return (np.clip(targets, self.low, self.high) - self.decoding.shift) / self.decoding.scale

    def errors(self, answers: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Of probabilities, or of numbers in units of the decoding's scale."""
        if self.loss.is_classification:
            return answers - (targets[:, None] == np.arange(answers.shape[1]))
        return (answers - np.clip(targets, self.low, self.high)) / self.decoding.scale

    def linear_targets(self, targets: np.ndarray) -> np.ndarray:
        """A few columns for least squares, on the scale of the networks' net inputs for a regression."""
        if self.loss.is_classification:
            counts = np.bincount(targets)
            commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _MOST_LINEAR_TARGETS]
            return (targets[:, None] == commonest).astype(float)
        scaled = self.scaled(targets)
        return np.log(scaled + 0.2 * (scaled.min(axis=0) <= 0.01)) if self.decoding.log_link else scaled


def choose_objective(name: str, decoding: Decoding, targets: np.ndarray, weights: np.ndarray) -> Objective:
    """By default a long tail that is never negative is learned with a log link and Poisson's loss, which
    keeps totals right, and any other number by its squared error."""
    if decoding.classes is not None:
        return Objective(Loss("softmax_cross_entropy"), decoding)
    low, high = _bounds(targets)
    bounded, never_negative = np.clip(targets, low, high), targets.min(axis=0) >= 0
    if name == "auto":
        shift, scale = target_scaling(bounded, weights, Loss("squared_error"))
        skewness = np.average(((bounded - shift) / scale) ** 3, axis=0, weights=weights)
        name = "poisson" if (never_negative & (skewness > _LONG_TAIL)).all() else "squared_error"
    loss = Loss(name, TWEEDIE_POWER)
    log_link = loss.output == "exponential"
    if log_link and not never_negative.all():
        raise InputError(f'the loss "{name}" needs targets of zero or more, but one is {targets.min():g}')
    shift, scale = target_scaling(bounded, weights, loss)
    floor = np.where(never_negative, 0, -np.inf) if never_negative.any() else None
    return Objective(
        loss, replace(decoding, shift=shift, scale=scale, log_link=log_link, floor=floor), low, high
    )


def with_true_total(
    objective: Objective, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
) -> Decoding:
    """The decoding under which the `outputs` of a fair sample of rows have the mean of all the targets."""
    decoding, shares = objective.decoding, weights / weights.sum()
    if decoding.log_link:
        predicted = np.average(decoding.numbers(outputs), axis=0, weights=weights[: len(outputs)])
        return replace(decoding, scale=decoding.scale * (shares @ targets) / predicted)
    if objective.loss.is_classification or objective.loss.is_robust:
        return decoding
    return replace(
        decoding, shift=decoding.shift + shares @ (targets - targets.clip(objective.low, objective.high))
    )


def outlier_notes(objective: Objective, examples: Examples) -> list[str]:
    """Names the row of the farthest target beyond the bounds, in case it is a slip."""
    targets = examples.targets.reshape(len(examples.weights), -1)
    beyond = (
        np.maximum(targets - objective.high, objective.low - targets).clip(0)
        * (examples.weights > 0)[:, None]
    )
    if not (count := int(np.count_nonzero(beyond))):
        return []
    row, target = np.unravel_index(beyond.argmax(), beyond.shape)
    others = f" (and {counted(count - 1, 'other')} too)" if count > 1 else ""
    return [
        f"the target {targets[row, target]:g} in row {examples.table.row_number(int(row)):,} lies very far"
        f" from the rest{others}; it moves the average prediction, so correct it if it is a slip"
    ]


def _bounds(targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Infinite, unless a value lies beyond all but a few others by five times their whole range."""
    few = max(2, len(targets) // 500)
    if len(targets) < 15 * few:
        return np.full(targets.shape[1], -np.inf), np.full(targets.shape[1], np.inf)
    low, high = np.partition(targets, [few, -1 - few], axis=0)[[few, -1 - few]]
    reach = np.where(high > low, high - low, np.inf)
    return (
        np.where(targets.min(axis=0) < low - 5 * reach, low - reach, -np.inf),
        np.where(targets.max(axis=0) > high + 5 * reach, high + reach, np.inf),
    )

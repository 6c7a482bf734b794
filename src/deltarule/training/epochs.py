"""The epoch loop, and the rule that says when training stops and which weights it keeps."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from math import inf, isfinite
from time import monotonic
from typing import NamedTuple

import numpy as np

from deltarule.engine.backprop import KernelData
from deltarule.model.history import History
from deltarule.training.trainer import StepSettings, Trainer, shuffle


class StopReason(Enum):
    CONVERGED = auto()
    OUT_OF_ITERATIONS = auto()
    CANCELLED = auto()
    DIVERGED = auto()
    STUCK = auto()


@dataclass(eq=False)
class StoppingRule:
    """Training stops when the error has not improved by `tol` for more than `patience` epochs.

    The error is the training loss, unless a subclass measures another in `validate`. Then the weights that
    are kept are the last whose error was within one standard error of the best: the plain minimum is often
    an early fluke of a few rows, before the rate has come down. A single number has no standard error.
    """

    parameters: np.ndarray  # the network's flat vector, which training changes
    history: History
    patience: float = inf
    tol: float = 0.0
    averaged_epochs: float = 0.0  # judge and keep a running average of the weights over so many epochs
    row_weights: np.ndarray | None = None  # of the validation rows

    # With `history` and the trainer's state, these are all that a checkpoint needs.
    best: float = inf
    best_errors: np.ndarray | None = None
    stalls: float = 0
    position: float = 0  # in the schedule, in epochs
    average: np.ndarray | None = None
    kept: np.ndarray | None = None

    def validate(self) -> float | np.ndarray | None:
        """The present weights' validation error: a number, one for each row, or None to watch no rows."""
        return None

    def may_recover(self) -> bool:
        """Whether to go on although patience has run out."""
        return False

    def finish_epoch(self, loss: float, length: float = 1) -> StopReason | None:
        """Record an epoch that took up `length` epochs of the schedule, and tell if it is the last."""
        self.history.loss.append(loss)
        self.position += length
        errors = self._validate_average(length) if self.averaged_epochs else self.validate()
        error, margin = self._mean_and_margin(loss if errors is None else errors)
        if errors is None:
            self.kept, self.history.best_epoch = self.average, None
        elif error < self.best + margin:
            self.kept = (self.parameters if self.average is None else self.average).copy()
            self.history.best_epoch = len(self.history.loss) - 1
        self.stalls = 0 if error <= self.best + margin - self.tol else self.stalls + length
        if error < self.best:
            self.best, self.best_errors = error, errors if isinstance(errors, np.ndarray) else None
        return StopReason.CONVERGED if self.stalls > self.patience and not self.may_recover() else None

    def restore_kept(self) -> None:
        if self.kept is not None:
            self.parameters[:] = self.kept

    def _validate_average(self, length: float) -> float | np.ndarray | None:
        latest = self.parameters.copy()
        if self.average is None:
            self.average = latest.copy()
        self.average += (latest - self.average) * min(1, length / min(self.position, self.averaged_epochs))
        self.parameters[:] = self.average
        errors = self.validate()
        self.parameters[:] = latest
        return errors

    def _mean_and_margin(self, errors: float | np.ndarray) -> tuple[float, float]:
        """The margin is the standard error of the difference from the best epoch, row by row."""
        if not isinstance(errors, np.ndarray):
            return errors, 0.0
        if self.best_errors is None:
            return mean_and_error(errors, self.row_weights)[0], 0.0
        excess, margin = mean_and_error(errors - self.best_errors, self.row_weights)
        return self.best + excess, margin


def mean_and_error(values: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The weighted mean and its standard error."""
    shares = 1 / len(values) if weights is None else weights / weights.sum()
    mean = (shares * values).sum()
    return float(mean), float(np.sqrt((((values - mean) * shares) ** 2).sum()))


class EpochLoop(NamedTuple):
    """Shuffles and dropout follow from `seed` and the epoch's number, so a run can resume exactly."""

    trainer: Trainer
    examples: KernelData  # from `Trainer.examples(data, rows)`
    rows: np.ndarray | None  # those to train on, if not all; a row may repeat
    schedule: Callable[[float], StepSettings]  # the update, when a given share of the schedule is done
    epochs: int  # in the whole schedule
    seed: int  # below 2³²
    shuffled: bool = True
    time_limit: float = inf  # in seconds; the schedule is hurried so as to end by then

    def run(self, rule: StoppingRule) -> StopReason:
        """Train from the rule's position to the schedule's end, or until it says stop.

        An epoch that is interrupted or diverges is undone. The network is left with the rule's weights.
        """
        started, trainer = monotonic(), self.trainer

        def position(epochs_done: float) -> float:
            return max(epochs_done, self.epochs * (monotonic() - started) / self.time_limit)

        try:
            while rule.position < self.epochs:
                number, finite = len(rule.history.loss), False
                before = rule.parameters.copy(), trainer.moments.copy(), trainer.steps_taken
                try:
                    loss = self._epoch(number, position)
                    finite = isfinite(loss) and bool(np.isfinite(rule.parameters).all())
                finally:
                    if not finite:
                        rule.parameters[:], trainer.moments[:], trainer.steps_taken = before
                if not finite:
                    return StopReason.DIVERGED
                if reason := rule.finish_epoch(loss, position(number + 1) - rule.position):
                    return reason
            return StopReason.OUT_OF_ITERATIONS
        finally:
            rule.restore_kept()

    def _epoch(self, number: int, position: Callable[[float], float]) -> float:
        """One pass; gives the mean loss."""

        def step(within: float) -> StepSettings | None:
            done = position(number + within) / self.epochs
            return self.schedule(done) if done < 1 else None

        seed, order = self.seed << 30 | number, self.examples.order
        if self.shuffled and order.size > 1:
            shuffle(order, seed)
            if self.rows is not None:
                order[:] = self.rows[order]
        return self.trainer.epoch(self.examples, step, seed)

"""One run of an MLP estimator's solver: its settings, its rate schedules and what it records."""

from collections.abc import Callable
from math import cos, inf, nan, pi
from typing import NamedTuple

import numpy as np

from deltarule.engine.losses import Loss
from deltarule.evaluation.metrics import accuracy, r2
from deltarule.training.epochs import EpochLoop, StoppingRule, StopReason
from deltarule.training.state import TrainingState
from deltarule.training.trainer import Data, StepSettings

_SLOWDOWN, _SLOWEST_RATE = 5.0, 1e-6  # of the adaptive schedule, as in scikit-learn


class SolverSettings(NamedTuple):
    loss: Loss
    step: StepSettings  # at the first rate
    schedule: str
    power_t: float
    batch_size: int
    shuffle: bool
    max_iter: int
    max_fun: int
    tol: float
    patience: float
    n_jobs: int | None


class SolverData(NamedTuple):
    data: Data
    rows: np.ndarray | None = None  # those to train on, if not all
    validation: Data | None = None
    monitor: str | None = None  # stop on the validation "score" or "loss", and not on the training loss


class SolverRun(StoppingRule):
    """`on_epoch` is called after each epoch or iteration, and ends the run if it gives True."""

    on_epoch: Callable[["SolverRun"], bool] | None = None

    def __init__(self, state: TrainingState, settings: SolverSettings, given: SolverData) -> None:
        perceptron, progress = state.perceptron, state.progress
        super().__init__(perceptron.parameters, state.history, settings.patience, settings.tol)
        self.best, self.stalls = inf if progress.best is None else progress.best, progress.stalls
        self.position, self.epochs = len(state.history.loss), 0
        self.state, self.settings, self.progress = state, settings, progress
        self.data, self.rows, self.validation, self.monitor = given
        if self.monitor:
            self.kept = perceptron.parameters.copy()
        else:
            self.history.best_epoch = None

        self.count = self.data.X.shape[0] if self.rows is None else self.rows.size
        batch_size, sparse = min(settings.batch_size, self.count), not isinstance(self.data.X, np.ndarray)
        self.trainer = state.trainer(settings.loss, batch_size, settings.n_jobs, sparse)
        self.examples = self.trainer.examples(self.data, self.rows)
        self._validation_examples = self.validation and self.trainer.examples(self.validation)
        self.outputs = perceptron.architecture.sizes[-1] if settings.loss.is_averaged_over_outputs else 1
        if settings.step.optimiser != progress.optimiser:
            self.trainer.moments.fill(0)
            progress.optimiser, progress.steps = settings.step.optimiser, 0
        if settings.step.rate != progress.first_rate:
            progress.first_rate, progress.slowdowns = settings.step.rate, 0
        self.trainer.steps_taken = progress.steps

    def descend(self, epochs: int | None = None) -> StopReason:
        """Train with one of the engine's own optimisers, by default for `max_iter` epochs."""
        end = len(self.history.loss) + (epochs or self.settings.max_iter)
        seed, shuffle = self.progress.seed, self.settings.shuffle
        return EpochLoop(self.trainer, self.examples, self.rows, self._step, end, seed, shuffle).run(self)

    def finish_epoch(self, loss: float, length: float = 1) -> StopReason | None:
        reason, progress = super().finish_epoch(self.reported(loss), length), self.progress
        self.epochs += 1
        progress.rows_seen += self.count
        progress.steps, progress.stalls = self.trainer.steps_taken, self.stalls
        progress.best = None if self.best == inf else self.best
        return StopReason.CANCELLED if self.on_epoch and self.on_epoch(self) else reason

    def reported(self, loss: float) -> float:
        """The engine has just summed the errors of several targets, where users are told their mean."""
        if self.outputs == 1:
            return loss
        return loss - (1 - 1 / self.outputs) * float(self.examples.losses.sum(dtype=np.float64)) / self.count

    def validate(self) -> float | None:
        if not (self.validation and self._validation_examples):
            return None
        history = self.history
        outputs = self.state.perceptron.predict(self.validation.X, self.settings.n_jobs)
        loss = self.trainer.measure(self._validation_examples) / self.outputs
        scored = _score(outputs, self.validation, self.settings.loss)
        for curve, value in ((history.validation_loss, loss), (history.validation_score, scored)):
            curve += [nan] * (len(history.loss) - 1 - len(curve)) + [value]
        return {"loss": loss, "score": -scored, None: None}[self.monitor]

    def may_recover(self) -> bool:
        """The adaptive schedule tries a lower rate first."""
        if self.settings.schedule != "adaptive" or self._slowed_rate() <= _SLOWEST_RATE:
            return False
        self.progress.slowdowns, self.stalls = self.progress.slowdowns + 1, 0
        return True

    def _slowed_rate(self) -> float:
        return self.settings.step.rate / _SLOWDOWN**self.progress.slowdowns

    def _step(self, _done: float) -> StepSettings:
        """These schedules go by counters, since they carry on through warm starts and `partial_fit`."""
        settings, progress, first = self.settings, self.progress, self.settings.step
        if settings.schedule == "constant":
            return first
        if settings.schedule == "invscaling":
            rate = first.rate / (progress.rows_seen + 1) ** settings.power_t
        elif settings.schedule == "adaptive":
            rate = self._slowed_rate()
        else:
            epoch = len(self.history.loss)
            if epoch >= progress.cycle_stop:
                progress.cycle_start, progress.cycle_stop = epoch, epoch + settings.max_iter
            angle = pi * (epoch - progress.cycle_start) / (progress.cycle_stop - progress.cycle_start)
            rate = first.rate * (1 + cos(angle)) / 2
        return first._replace(rate=rate, decay=first.decay * rate / first.rate)


def _score(outputs: np.ndarray, data: Data, loss: Loss) -> float:
    """What the estimator's `score` would give."""
    if loss.takes_class_numbers:
        return accuracy(data.targets, outputs.argmax(axis=1), data.weights)
    targets = data.targets.reshape(len(outputs), -1)
    if loss.is_classification:
        return accuracy(targets, outputs[:, -targets.shape[1] :] > 0.5, data.weights)
    with np.errstate(all="ignore"):
        return r2(targets, outputs, data.weights)

"""Training one network of an ensemble, and keeping the weights of its best epoch."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from deltarule.history import History
from deltarule.perceptron import Perceptron
from deltarule.training.recipe import Schedule, paces
from deltarule.training.trainer import Batching, Data, Loss, Step, Trainer, shuffle

_AVERAGED_SHARE = 0.1  # of the run, over which the weights are averaged
_PATIENCE = 0.25  # of the run


class Task(NamedTuple):
    """`train` and `check` are rows of `data`. A row may be in `train` several times."""

    data: Data
    classes: bool
    train: np.ndarray
    check: np.ndarray
    weights: np.ndarray  # of each row of `data`, all its appearances together
    until: float = 1.0  # the share of the schedule to run


class Selection:
    """Keeps the latest weights that do as well as the best so far, to within one standard error.

    The plain minimum is often an early fluke of a few rows, before the rate has come down.
    """

    def __init__(self, weights: np.ndarray) -> None:
        self._shares = weights / weights.sum()
        self._best: np.ndarray | None = None

    def accepts(self, errors: np.ndarray) -> bool:
        excess = errors - (errors if self._best is None else self._best)
        mean = (self._shares * excess).sum()
        if mean <= 0:
            self._best = errors
        return bool(mean <= np.sqrt((((excess - mean) * self._shares) ** 2).sum()))


def squared_errors(outputs: np.ndarray, targets: np.ndarray, classes: bool) -> np.ndarray:
    """For each row, of the probabilities or of the standardised targets."""
    wanted = targets[:, None] == np.arange(outputs.shape[1]) if classes else targets
    return np.square(outputs - wanted, dtype=np.float64).sum(axis=1)


def train_member(
    perceptron: Perceptron,
    task: Task,
    schedule: Schedule,
    random: np.random.Generator,
    clock: Callable[[float], float],
) -> tuple[History, float]:
    """Gives the history, and how far into the schedule the kept weights were reached.

    `clock` is told the share of the epochs that is done, and gives the share of the schedule that is over.
    """
    loss = Loss("softmax_cross_entropy" if task.classes else "squared_error")
    trainer = Trainer(perceptron, loss, Batching(schedule.batch, paces=paces(perceptron), alone=True))
    examples, order = trainer.examples(task.data, task.train), np.empty(len(task.train), np.int64)
    inputs, targets, weights = (part[task.check] for part in (*task.data[:2], task.weights))
    history, selection = History(), Selection(weights)
    parameters = perceptron.parameters
    average, kept, kept_at, done = parameters.copy(), parameters.copy(), 0.0, 0.0

    def step(within: float) -> Step | None:
        now = clock((len(history.loss) + within) / schedule.epochs)
        return schedule.step(now) if now < 1 else None

    def is_acceptable() -> bool:
        if not len(inputs):
            return True
        current, parameters[:] = parameters.copy(), average
        outputs = perceptron.predict(inputs, 1)
        parameters[:] = current
        errors = squared_errors(outputs, targets, task.classes)
        losses = -np.log(outputs[np.arange(len(targets)), targets] + 1e-30) if task.classes else errors / 2
        history.validation_loss.append(float((losses * weights).sum() / weights.sum()))
        return selection.accepts(errors)

    while done < task.until and done - kept_at < _PATIENCE:
        shuffle(order, int(random.integers(2**62)))
        np.take(task.train, order, out=examples.order)
        history.loss.append(trainer.epoch(examples, step, int(random.integers(2**62))))
        before, done = done, clock(len(history.loss) / schedule.epochs)
        average += (parameters - average) * min(1, (done - before) / min(done, _AVERAGED_SHARE))
        if is_acceptable():
            kept[:], kept_at, history.best_epoch = average, done, len(history.loss) - 1
    parameters[:] = kept
    return history, kept_at

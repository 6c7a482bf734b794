"""Training one network for a table."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, inf
from statistics import fmean
from time import monotonic
from typing import NamedTuple

import numpy as np

from deltarule.engine.backprop import KernelData
from deltarule.engine.losses import Loss
from deltarule.engine.simd.vectors import VECTOR_BYTES
from deltarule.model.history import History
from deltarule.model.perceptron import Perceptron
from deltarule.support.errors import InputError
from deltarule.tabular.ensemble.network import architecture_of, cost_of_a_row, new_network, parameter_groups
from deltarule.tabular.ensemble.preparation import Layout
from deltarule.tabular.ensemble.recipe import LINEAR, RATE, RATE_OF_LOGARITHMS, VARIANTS, Design
from deltarule.tabular.streaming.checkpoint import State
from deltarule.tabular.streaming.chunks import ChunkFiles, KeyedRows
from deltarule.training.epochs import EpochLoop, StoppingRule, StopReason
from deltarule.training.trainer import Batching, Data, StepSettings, Trainer

_AVERAGED_SHARE = 0.1  # of the run, over which the weights are averaged
_PATIENCE = 0.25  # of the run
_RATE_CHANGES = 40  # in a run, at least
_SAMPLE_ROWS = 256
_SHORTEST_TURN = 0.02  # seconds
# What changes in a run, beside the parameters, the optimiser's memory and the curves.
_OWN_STATE = "turn", "turns", "seconds"
_RULE_STATE = "best", "best_errors", "stalls", "position", "average", "kept"


class Lesson(NamedTuple):
    """What a network is to learn. A row of `data` may be among the `rows` several times."""

    layout: Layout
    loss: Loss
    outputs: int
    data: Data
    rows: np.ndarray
    validation: Data | None = None  # on which to stop early
    others: ChunkFiles | None = None  # the rows of a table that is larger than memory, beyond `data`
    left_out: np.ndarray | None = None  # the keys of those that must not train

    @property
    def row_count(self) -> int:
        return len(self.rows) + (self.others.rows if self.others else 0)


class Job(NamedTuple):
    lesson: Lesson
    design: Design
    epochs: int

    @classmethod
    def of(cls, lesson: Lesson, design: Design) -> "Job":
        """The variants of a hard table take equally long, so that no core waits for the costliest."""
        effort = design.effort
        if effort.is_hard:
            usual = fmean(cost_of_a_row(lesson.layout, Design(effort, variant)) for variant in VARIANTS)
            effort = effort._replace(epochs=effort.epochs * usual / cost_of_a_row(lesson.layout, design))
        return cls(lesson, design, effort.epochs_for(lesson.row_count))

    @property
    def cost(self) -> float:
        """Roughly, in multiplications."""
        return self.epochs * self.lesson.row_count * cost_of_a_row(self.lesson.layout, self.design)


class Member(NamedTuple):
    perceptron: Perceptron
    history: History


@dataclass(eq=False)
class _MemberRule(StoppingRule):
    """Judges classes by the Brier score, which a few confident mistakes do not sway."""

    network: Perceptron | None = None
    lesson: Lesson | None = None

    def validate(self) -> np.ndarray | None:
        if not (self.network and self.lesson and self.lesson.validation):
            return None
        (inputs, targets, weights), loss = self.lesson.validation, self.lesson.loss
        outputs = self.network.predict(inputs, 1)
        errors = loss.of_rows(
            np.exp(outputs.clip(max=30)) if loss.output == "exponential" else outputs, targets
        )
        self.history.validation_loss.append(float(np.average(errors, weights=weights)))
        if loss.is_classification:
            return np.einsum("ij,ij->i", outputs, outputs) - 2.0 * np.exp(-errors) + 1
        return errors

    def may_recover(self) -> bool:
        """While dropout's noise keeps the training loss the higher one, the best may be yet to come."""
        return not self.history.validation_loss or self.history.validation_loss[-1] <= self.history.loss[-1]


class Learner:
    """A network in training. It takes a turn on each chunk in each epoch; the rows in memory are one chunk.

    A turn follows from the seed and the `state` before it, so it is the same on any machine and after any
    break. With a log link the network gives the logarithm, to which the trend is added.
    """

    def __init__(self, job: Job, seed: list[int], time_limit: float = inf) -> None:
        (lesson, design, epochs), random = job, np.random.default_rng(seed)
        self.job, self.time_limit = job, max(time_limit, _SHORTEST_TURN)
        self.network = network = _first_network(lesson, design, random)
        self._seed, self._chunks = (
            int(random.integers(2**32)),
            1 + (lesson.others.chunks if lesson.others else 0),
        )
        is_ready = design.effort == LINEAR and lesson.layout.linear_model
        self.turn, self.turns, self.seconds = 0, 0 if is_ready else epochs * self._chunks, 0.0
        self._losses: list[float] = []  # of this epoch's turns

        batch = design.effort.batch_for(lesson.row_count)
        steps = max(1, ceil(lesson.row_count / batch * epochs / _RATE_CHANGES))
        batching = Batching(batch, groups=parameter_groups(network), alone=True, steps_per_call=steps)
        self._trainer = Trainer(network, lesson.loss, batching)
        self._in_memory = self._trainer.examples(lesson.data, lesson.rows)
        self._rule = rule = _MemberRule(network.parameters, History(), inf, network=network, lesson=lesson)
        if lesson.validation:
            rule.patience, rule.averaged_epochs = _PATIENCE * epochs, _AVERAGED_SHARE * epochs
            rule.row_weights = lesson.validation.weights

    @property
    def done(self) -> float:
        """The share of the run."""
        return 1.0 if self.turn >= self.turns else self.turn / self.turns

    def file_for(self, turn: int) -> tuple[ChunkFiles, int] | None:
        """Where a turn's chunk lies, unless it is in memory."""
        files, place = self.job.lesson.others, turn % self._chunks
        return (files, place - 1) if files and place else None

    def take_turn(self, rows: KeyedRows | None = None, report: Callable[[float], None] | None = None) -> None:
        """`rows` are those of `file_for`, if they have been read already."""
        started, turn, (lesson, design, _) = monotonic(), self.turn, self.job

        def schedule(within: float) -> StepSettings:
            done = (turn + within) / self.turns
            if report:
                report(done)
            return design.effort.step(
                RATE_OF_LOGARITHMS if lesson.loss.output == "exponential" else RATE, done
            )

        (examples, kept), reason = self._chunk(rows), None
        if examples.order.size:
            allowed = max((self.time_limit - self.seconds) / (self.turns - turn), _SHORTEST_TURN)
            one_pass = StoppingRule(self.network.parameters, History())
            seed = (self._seed + turn) % 2**32
            reason = EpochLoop(self._trainer, examples, kept, schedule, 1, seed, True, allowed).run(one_pass)
            self._losses += one_pass.history.loss
        late = int(self.turns * (self.seconds + monotonic() - started) / self.time_limit)
        self.turn = min(max(turn + 1, late), self.turns)
        if (
            reason != StopReason.DIVERGED
            and self._losses
            and self.turn // self._chunks > turn // self._chunks
        ):
            length = self.turn / self._chunks - self._rule.position
            reason, self._losses = self._rule.finish_epoch(float(np.mean(self._losses)), length), []
        if reason in (StopReason.DIVERGED, StopReason.CONVERGED):
            self.turns = self.turn
        self.seconds += monotonic() - started

    def member(self) -> Member:
        self._rule.restore_kept()
        return Member(self.network, self._rule.history)

    def state(self) -> State:
        history, trainer = self._rule.history, self._trainer
        state = {name: getattr(self, name) for name in _OWN_STATE}
        state |= {name: getattr(self._rule, name) for name in _RULE_STATE}
        state |= vars(history) | {"losses": self._losses, "vector_bytes": VECTOR_BYTES}
        state |= {
            "parameters": self.network.parameters,
            "moments": trainer.moments,
            "steps": trainer.steps_taken,
        }
        return {name: np.array(value) for name, value in state.items() if value is not None}

    def resume(self, state: State) -> None:
        if (state["vector_bytes"], state["parameters"].shape) != (
            VECTOR_BYTES,
            self.network.parameters.shape,
        ):
            raise InputError(
                "a network was begun by another version of deltarule, or on a processor with vectors of"
                " another width; workers, and a run that resumes a checkpoint, need the same of both"
            )
        values = {name: value.copy() if value.ndim else value.item() for name, value in state.items()}
        for owner, names in ((self, _OWN_STATE), (self._rule, _RULE_STATE)):
            vars(owner).update({name: values.get(name) for name in names})
        curves = {name: state[name].tolist() for name in vars(self._rule.history) if name in state}
        self._rule.history, self._losses = History(**curves), state["losses"].tolist()
        self.network.parameters[:], self._trainer.moments[:] = state["parameters"], state["moments"]
        self._trainer.steps_taken = int(state["steps"])

    def _chunk(self, rows: KeyedRows | None) -> tuple[KernelData, np.ndarray | None]:
        if not (file := self.file_for(self.turn)):
            return self._in_memory, self.job.lesson.rows
        (data, keys), left_out = rows or ChunkFiles.read(*file), self.job.lesson.left_out
        kept = None if left_out is None else np.flatnonzero(~np.isin(keys, left_out))
        return self._trainer.examples(data, kept), kept


def _first_network(lesson: Lesson, design: Design, random: np.random.Generator) -> Perceptron:
    layout, loss, outputs, data, rows = lesson[:5]
    architecture = architecture_of(
        layout, design, outputs, "softmax" if loss.is_classification else "identity"
    )
    sample = rows[random.integers(len(rows), size=_SAMPLE_ROWS)]
    network = new_network(architecture, layout, design, data.X[sample], random)
    if design.effort == LINEAR and layout.linear_model:
        network.weights[0][: len(layout.numbers)] = layout.linear_model.weights
        network.biases[0][:] = layout.linear_model.biases
    elif loss.is_classification and data.targets.ndim == 1:
        shares = np.bincount(data.targets[rows].astype(np.int64), minlength=outputs) / len(rows)
        network.biases[-1][:] = np.log(shares + 0.1 / outputs)
    return network

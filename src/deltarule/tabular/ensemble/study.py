"""A table's rows, prepared for the networks and parted into lessons and held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltarule.evaluation.splits import Examples, Fold, SplitPlan
from deltarule.model.decoding import Decoding
from deltarule.model.perceptron import Perceptron
from deltarule.tables.schema import Schema
from deltarule.tabular.ensemble.member import Lesson
from deltarule.tabular.ensemble.preparation import EncodedRows, Preparation, Runner, in_turn, prepare
from deltarule.tabular.ensemble.targets import choose_objective
from deltarule.tabular.ensemble.trend import Future

_MOST_VALIDATION_ROWS, _MOST_VALIDATION_CELLS = 4_000, 500_000


class Study(NamedTuple):
    """Distinct rows, each with the times that it appears in an epoch."""

    examples: Examples
    repeats: np.ndarray
    schema: Schema
    decoding: Decoding
    loss: str
    plan: SplitPlan
    scale: float = 1  # the table's rows for each of these, if they are a sample

    def take(self, rows: np.ndarray) -> "Study":
        plan = replace(self.plan.take(rows), test=None)
        if plan.groups is not None and len(np.unique(plan.groups)) == len(rows):
            plan = replace(plan, groups=None)  # so that copies of a row count just as its weight would
        return self._replace(examples=self.examples.take(rows), repeats=self.repeats[rows], plan=plan)

    def examples_at(self, numbers: np.ndarray) -> Examples:
        """Weighted for all their appearances. The user's validation rows are numbered after the others."""
        if self.plan.validation and numbers.min() >= len(self.repeats):
            return self.plan.validation.take(numbers - len(self.repeats))
        rows = self.examples.take(numbers)
        return rows._replace(weights=rows.weights * self.repeats[numbers])

    def prepared(self, future: Future, run: Runner = in_turn) -> "Prepared":
        examples = self.examples._replace(weights=self.examples.weights * self.repeats)
        objective = choose_objective(self.loss, self.decoding, examples.targets, examples.weights)
        preparation, rows = prepare(examples, self.schema, objective, self.plan, future, self.scale, run)
        data = preparation.data(rows._replace(weights=self.examples.weights))
        everything = np.repeat(np.arange(len(self.repeats), dtype=np.int32), self.repeats)
        return Prepared(
            self,
            preparation,
            rows,
            Lesson(preparation.layout, objective.loss, objective.outputs, data, everything),
        )


class Trial(NamedTuple):
    """A lesson, and rows that it leaves out. These are `numbers` in the study."""

    preparation: Preparation
    lesson: Lesson
    held_out: EncodedRows
    numbers: np.ndarray

    def answers(self, network: Perceptron) -> np.ndarray:
        """Probabilities, or numbers in the units of the targets."""
        decoding, outputs = self.preparation.objective.decoding, network.predict(self.held_out.inputs, 1)
        outputs = outputs + self.held_out.offsets if self.held_out.offsets.size else outputs
        return decoding.numbers(outputs) if decoding.classes is None else outputs


class Prepared(NamedTuple):
    study: Study
    preparation: Preparation
    rows: EncodedRows
    lesson: Lesson

    def trial(self, fold: Fold) -> Trial:
        """On the user's validation rows, if there are any."""
        numbers, own = self._few(fold.validation), self.study.plan.validation
        trains = np.zeros(len(self.study.repeats), bool)
        trains[fold.training] = True
        lesson = self.lesson._replace(
            rows=self.lesson.rows[trains[self.lesson.rows]] if trains.any() else self.lesson.rows
        )
        held_out = self.preparation.rows(self.study.examples_at(numbers)) if own else self.rows.take(numbers)
        return Trial(self.preparation, lesson, held_out, numbers)

    def trial_on(self, study: Study, later: np.ndarray) -> Trial:
        """On rows of a larger study that had no part in the preparation."""
        numbers = self._few(later)
        return Trial(
            self.preparation, self.lesson, self.preparation.rows(study.examples_at(numbers)), numbers
        )

    def _few(self, rows: np.ndarray) -> np.ndarray:
        return rows[
            :: -(-len(rows) // min(_MOST_VALIDATION_ROWS, _MOST_VALIDATION_CELLS // self.lesson.outputs))
        ]


class HeldOut(NamedTuple):
    """The answers for some rows of the study, from networks that did not train on them."""

    numbers: np.ndarray
    answers: np.ndarray

"""Answering as the ensemble does with less: one student (Buciluă and others, 2006), or fewer members."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltarule.engine.losses import Loss
from deltarule.model.encoding import Encoding
from deltarule.model.model import Model
from deltarule.tables.table import Table
from deltarule.tabular.ensemble import recipe
from deltarule.tabular.ensemble.member import Job, Lesson
from deltarule.tabular.ensemble.preparation import Layout
from deltarule.tabular.ensemble.recipe import Design
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.training.trainer import Data

_MOST_CELLS = 20_000_000  # of inputs and outputs
# Too few to show a small loss. On more, a hard table's student falls 2 to 10% short, and a forecast's need
# not extrapolate as its teachers do.
FEW_ROWS = 400
_MOST_ROWS, _MADE_UP_ROWS = 10_000, 6_000
_HARMLESS = 0.003  # of the squared error. In trials, students this near were as accurate as their teachers.
_HARMLESS_ON_CROSSINGS = 0.012  # where networks differ more than on real rows; it cost 0.3% of the RMSE
_CANDIDATE_PARTNERS = 4
_HELD_OUT_SHARE = 1 / 8
_ROWS_TO_COMPARE = 2_000


class Student(NamedTuple):
    """A network to be taught, and what it reads."""

    encoding: Encoding
    layout: Layout
    design: Design


class Crossings(NamedTuple):
    """Made-up rows, each of which takes some columns from one real row and the others from a similar one."""

    first: np.ndarray
    second: np.ndarray
    from_second: dict[str, np.ndarray]

    def of(self, encoding: Encoding, features: np.ndarray) -> np.ndarray:
        crossed = features[self.first]
        for name, indices in encoding.by_column.items():
            rows = np.flatnonzero(self.from_second[name])[:, None]
            crossed[rows, indices] = features[self.second[rows], indices]
        return crossed


def teach(
    teacher: Model, layout: Layout, table: Table, students: list[Student], made_up: int, rounds: Rounds
) -> list[tuple[Model, float]]:
    """Each student as a model, with its mean squared distance from the teacher on rows that it was not shown.

    The distance is in probabilities, or in units of the decoding's scale. The table's rows are in no order.
    """
    assert teacher.encoding
    most = max(_MOST_CELLS // (teacher.encoding.width + teacher.output_count) // 2, 500)
    table = table.slice(0, min(len(table), most))
    real, _ = teacher.encoding.encode(table)
    unseen = int(np.ceil(_HELD_OUT_SHARE * len(real)))
    crossings = _crossings(teacher.encoding, real[:, layout.numbers.start :], min(made_up, most), rounds.seed)
    features = np.concatenate([real, crossings.of(teacher.encoding, real)])
    outputs = teacher.average(features, rounds.threads)
    wanted = outputs - teacher.encoding.trend(features) if teacher.encoding.trend else outputs
    decoding, rows = teacher.decoding, np.arange(unseen, len(features), dtype=np.int32)
    loss = Loss(
        "softmax_cross_entropy"
        if decoding.classes is not None
        else "poisson"
        if decoding.log_link
        else "squared_error"
    )

    jobs, tests = [], []
    for encoding, own_layout, design in students:
        own = real if encoding is teacher.encoding else encoding.encode(table)[0]
        crossed = features if own is real else np.concatenate([own, crossings.of(encoding, own)])
        targets = outputs if teacher.encoding.trend and not encoding.trend else wanted
        data = Data(encoding.network_inputs(crossed), np.exp(targets) if decoding.log_link else targets)
        jobs.append(Job.of(Lesson(own_layout, loss, teacher.output_count, data, rows), design))
        tests.append(own[:unseen])

    taught = []
    for student, member, test in zip(students, rounds.train(jobs, 0.7), tests, strict=True):
        model = replace(teacher, members=[member.perceptron], shares=(1.0,), encoding=student.encoding)
        misses = _answers(model, model.average(test, 1)) - _answers(model, outputs[:unseen])
        taught.append((model, float(np.square(misses).sum(axis=1).mean())))
    return taught


def distilled(ensemble: Model, layout: Layout, table: Table, errors: np.ndarray, rounds: Rounds) -> Model:
    """One network, or else fewer members, if that loses less than held-out rows could show.

    `errors` are such rows' squared errors, to which a student adds its distance from the teacher at worst.
    """
    assert ensemble.encoding
    is_small = len(table) < FEW_ROWS
    is_hard = any(
        size > recipe.MODEST.width for member in ensemble.members for size in member.architecture.sizes[1:-1]
    )
    rows = table.slice(0, _MOST_ROWS)
    if is_small or not is_hard:
        student = Student(ensemble.encoding, layout, Design(recipe.STUDENT, recipe.VERSATILE))
        made_up = min(_MADE_UP_ROWS, 30 * len(rows))
        [(model, distance)] = teach(ensemble, layout, rows, [student], made_up, rounds)
        if distance <= _HARMLESS * errors.mean() + is_small * errors.std() / len(errors) ** 0.5 / 2:
            return model
    return _fewer(ensemble, layout, rows, _HARMLESS_ON_CROSSINGS * errors.mean())


def _fewer(ensemble: Model, layout: Layout, table: Table, harmless: float) -> Model:
    """Members go while the rest stay near the whole. First goes the one that does least for its cost.

    They are compared on made-up rows, since on the rows that they have learned they agree too well.
    """
    encoding, members, shares = ensemble.encoding, ensemble.members, np.array(ensemble.shares)
    assert encoding
    count = min(_ROWS_TO_COMPARE, _MOST_CELLS // len(members) // (encoding.width + ensemble.output_count) + 1)
    real, _ = encoding.encode(table.slice(0, count))
    features = _crossings(encoding, real[:, layout.numbers.start :], count, 0).of(encoding, real)
    alone = (replace(ensemble, members=[member], shares=(1.0,)) for member in members)
    answers = np.array([_answers(each, each.average(features, 1)).ravel() for each in alone])
    answers -= shares @ answers
    products = answers @ answers.T / len(features)

    def distance(kept: list[int]) -> float:
        return float(shares[kept] @ products[np.ix_(kept, kept)] @ shares[kept] / shares[kept].sum() ** 2)

    kept = list(range(len(members)))
    while len(kept) > 2:  # two leave no row unlearned
        rests = {gone: [index for index in kept if index != gone] for gone in kept}
        gone = min(kept, key=lambda i: (distance(rests[i]) - distance(kept)) / members[i].cost_per_row)
        if distance(rests[gone]) > harmless:
            break
        kept = rests[gone]
    own = tuple((shares[kept] / shares[kept].sum()).tolist())
    return replace(ensemble, members=[members[index] for index in kept], shares=own)


def _answers(model: Model, outputs: np.ndarray) -> np.ndarray:
    """Probabilities, or numbers in units of the decoding's scale."""
    return outputs if model.decoding.scale is None else model.decoding.numbers(outputs) / model.decoding.scale


def _crossings(encoding: Encoding, numbers: np.ndarray, count: int, seed: int) -> Crossings:
    """The second row is the nearest of a few, by a sample of the `numbers`."""
    random = np.random.default_rng(seed)
    places = numbers[:, random.permutation(numbers.shape[1])[:16]]
    first, others = (
        random.integers(len(places), size=count),
        random.integers(len(places), size=(_CANDIDATE_PARTNERS, count)),
    )
    nearest = np.square(places[others] - places[first]).sum(axis=2).argmin(axis=0)
    shares = random.random(count) / 2
    from_second = {name: random.random(count) < shares for name in encoding.by_column}
    return Crossings(first, others[nearest, np.arange(count)], from_second)

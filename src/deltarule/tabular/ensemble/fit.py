"""From a raw table to a model: a search, an ensemble, perhaps one network in its place, and its ranges."""

from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from deltarule.evaluation.duplicates import distinct_rows, tells_copies
from deltarule.evaluation.splits import Examples, SplitPlan
from deltarule.model.decoding import Decoding
from deltarule.model.model import Model
from deltarule.tables.schema import Schema
from deltarule.tabular.ensemble.blending import inverse_temperature
from deltarule.tabular.ensemble.distillation import FEW_ROWS, distilled
from deltarule.tabular.ensemble.member import Job, Lesson, Member
from deltarule.tabular.ensemble.ranges import Answered, fit_quantiles
from deltarule.tabular.ensemble.recipe import THOROUGH, VARIANTS, Design
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.tabular.ensemble.search import Choice, search
from deltarule.tabular.ensemble.shrinking import shrunk
from deltarule.tabular.ensemble.study import HeldOut, Prepared, Study, Trial
from deltarule.tabular.ensemble.targets import outlier_notes, with_true_total
from deltarule.tabular.settings import Settings
from deltarule.tabular.streaming.others import Encoded, OtherRows
from deltarule.training.blas import one_blas_thread

_FEWEST_TO_HOLD_OUT = 4  # members; fewer would leave some rows unlearned
_FEWEST_FOLDS, _MOST_FOLD_ROWS = 8, 4_000
_MOST_HARD_FOLDS, _FEWEST_HARD_FOLD_ROWS = 40, 300
_TELLING_SAMPLE, _TELLING_ROWS_OF_A_LEVEL = 100_000, 100  # with which probes can judge for a larger table
_ROWS_FOR_THE_TOTAL = 20_000


class FittedEnsemble(NamedTuple):
    model: Model  # learned from all rows
    scoring_model: Model | None  # learned without the plan's test rows
    validation_rows: np.ndarray  # the user's own are numbered after the others
    validation_answers: np.ndarray  # out of fold: probabilities, or numbers of shape (rows, targets)
    notes: list[str]
    unshrunk_model: Model | None = None  # the ensemble that a small scoring model learned from


@one_blas_thread()
def fit_ensemble(
    examples: Examples,
    schema: Schema,
    decoding: Decoding,
    plan: SplitPlan,
    rounds: Rounds,
    others: OtherRows | None = None,
) -> FittedEnsemble:
    """The result depends on the seed, but not on the number of cores or the order of the rows or columns.

    Test rows take no part in the search, nor in the few members that make up the scoring model.
    Where there are `others`, the examples are a sample that makes the choices. All rows train the members.
    """
    assert plan.keys is not None
    settings, own = rounds.settings, np.arange(len(plan.validation.weights) if plan.validation else 0)
    distinct = distinct_rows(plan.keys, examples.weights, tells_copies(plan.keys, examples.table, schema))
    rows, count = examples.take(distinct.rows)._replace(weights=distinct.weights), len(distinct.rows)
    scale = others.sample.row_count / len(examples.weights) if others else 1
    whole = Study(rows, distinct.repeats, schema, decoding, settings.loss, plan.take(distinct.rows), scale)
    searched = np.arange(count) if plan.test is None else np.flatnonzero(~plan.test[distinct.rows])
    study = whole.take(searched)
    choice = search(study, rounds)
    is_forecast = choice.prepared is None

    final = tested = choice.prepared or study.prepared(choice.future, rounds.map)
    if plan.test is not None:
        final = whole.take(np.arange(count)).prepared(choice.future, rounds.map)
    encoded: list[Encoded | None] = [None]
    if others:
        choice = _bolder(choice, others.sample.row_count) if _is_thin(final) else choice
        preparations = [final.preparation] + [tested.preparation] * (final is not tested)
        encoded = [*others.encode(preparations, final.rows.weights.sum() / examples.weights.sum(), rounds)]
    trials, size = _trials(final, choice.designs), len(choice.designs)
    lessons = [_lesson(final, trial, encoded[0], whole.plan) for trial in trials]
    if final is not tested:  # fewer where they are costly, though the score is then a little pessimistic
        scored = min(size, 2 if choice.designs[0].effort.is_hard else 3)
        lessons += [_lesson(tested, None, encoded[-1], study.plan)] * scored
    jobs = [_job(lesson, design, settings) for lesson, design in zip(lessons, cycle(choice.designs))]
    members = rounds.train(jobs, 0.97 if others else 0.5 if settings.is_small else 0.8, on_cluster=True)

    probed = choice.held_out._replace(numbers=np.r_[searched, count + own][choice.held_out.numbers])
    held_out = _out_of_fold(trials, members) or probed
    known = final.study.examples_at(held_out.numbers)
    if decoding.classes is not None:
        _sharpen(members, inverse_temperature(held_out.answers, known.targets, known.weights))
    model = ensemble = _model(final, members[:size], choice.shares, encoded[0])
    scoring_model = _model(tested, members[size:], choice.shares, encoded[-1]) if members[size:] else None

    layout, unshrunk = final.preparation.layout, None
    if settings.is_small:
        model, layout = shrunk(ensemble, layout, final.study.examples.table, rounds)
        if unshrunk := scoring_model:
            scoring_model, _ = shrunk(unshrunk, tested.preparation.layout, study.examples.table, rounds)
    elif settings.ensemble_size is None and (count < FEW_ROWS or not is_forecast):
        errors = np.square(final.preparation.objective.errors(held_out.answers, known.targets)).sum(axis=1)
        model = distilled(ensemble, layout, final.study.examples.table, errors, rounds)
    if decoding.classes is None:
        answered = partial(_answered, model, ensemble, final)
        gain = choice.gain if size >= _FEWEST_TO_HOLD_OUT and not settings.is_small else 1
        later = answered(probed) if is_forecast else None
        model.quantiles = fit_quantiles(answered(held_out), later, gain, layout, rounds)
    numbers = np.r_[distinct.rows, len(plan.keys) + own][held_out.numbers]
    notes = outlier_notes(final.preparation.objective, examples)
    return FittedEnsemble(model, scoring_model, numbers, held_out.answers, notes, unshrunk)


def _is_thin(sample: Prepared) -> bool:
    """Whether the whole table may teach what its sample is too small to show."""
    levels = max((len(counts) for _, counts in sample.preparation.layout.codes), default=0)
    return len(sample.study.repeats) < max(_TELLING_SAMPLE, _TELLING_ROWS_OF_A_LEVEL * levels)


def _bolder(choice: Choice, rows: int) -> Choice:
    """Thorough networks in place of lesser ones. A forecast keeps its linear ones, which extrapolate best."""
    thorough = THOROUGH.suited_to(rows)
    designs = [
        design
        if design.effort.width > thorough.width or not (design.effort.depth or choice.prepared)
        else Design(thorough, VARIANTS[index % len(VARIANTS)])
        for index, design in enumerate(choice.designs)
    ]
    return choice._replace(
        designs=designs, shares=np.ones(len(designs)) if choice.prepared else choice.shares
    )


def _trials(prepared: Prepared, designs: list[Design]) -> list[Trial | None]:
    """Each member leaves out other rows. They are random even with times, so that the latest teach too."""
    plan, count = prepared.study.plan, len(prepared.study.repeats)
    size = len(designs)
    if size < _FEWEST_TO_HOLD_OUT and not plan.validation:
        return [None] * size
    parts = max(_FEWEST_FOLDS, size, count // _MOST_FOLD_ROWS)
    if any(design.effort.is_hard for design in designs):  # such a table misses each row that is held out
        parts = max(parts, 2 * _FEWEST_FOLDS, min(_MOST_HARD_FOLDS, count // _FEWEST_HARD_FOLD_ROWS))
    folds = replace(plan, times=None).folds(parts, size)
    trials = [prepared.trial(fold) for fold in folds]
    return [trials[index % len(trials)] for index in range(size)]


def _lesson(prepared: Prepared, trial: Trial | None, others: Encoded | None, plan: SplitPlan) -> Lesson:
    """The groups of the validation rows are left out of the other rows too."""
    lesson = prepared.lesson
    if trial:
        lesson = trial.lesson._replace(validation=prepared.preparation.data(trial.held_out))
        if others and plan.groups is not None and not plan.validation:
            lesson = lesson._replace(left_out=np.unique(plan.groups[trial.numbers].astype(np.uint64)))
    return lesson._replace(others=others.files) if others else lesson


def _job(lesson: Lesson, design: Design, settings: Settings) -> Job:
    if settings.width and design.effort.depth and not settings.is_small:
        design = design._replace(effort=design.effort._replace(width=settings.width))
    job = Job.of(lesson, design)
    return job._replace(epochs=settings.epochs or job.epochs)


def _out_of_fold(trials: list[Trial | None], members: list[Member]) -> HeldOut | None:
    """From the first member of each trial."""
    firsts: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for trial, member in zip(trials, members, strict=False):
        if trial and id(trial) not in firsts:
            firsts[id(trial)] = trial.numbers, trial.answers(member.perceptron)
    return HeldOut(*map(np.concatenate, zip(*firsts.values(), strict=True))) if firsts else None


def _sharpen(members: list[Member], factor: float) -> None:
    for member in members:
        member.perceptron.weights[-1] *= factor
        member.perceptron.biases[-1] *= factor


def _model(prepared: Prepared, members: list[Member], shares: np.ndarray, others: Encoded | None) -> Model:
    (encoding, objective, _), rows = prepared.preparation, prepared.rows
    networks, histories = map(list, zip(*members, strict=True))
    kept = tuple((shares[: len(members)] / shares[: len(members)].sum()).tolist())
    model = Model("", networks, objective.decoding, encoding, kept, histories=histories)
    count = 1 if not objective.decoding.log_link else len(rows.weights) if others else _ROWS_FOR_THE_TOTAL
    outputs, targets, weights = model.average(rows.inputs[:count, : len(encoding.features)]), *rows[1:3]
    if others:
        targets = np.concatenate([targets, *others.targets])
        weights = np.concatenate([weights, *others.weights])
    return replace(model, decoding=with_true_total(objective, outputs, targets, weights))


def _answered(model: Model, ensemble: Model, prepared: Prepared, held_out: HeldOut) -> Answered:
    """As the finished model would answer: with the total corrected, and with a small model's own errors."""
    assert model.encoding and ensemble.encoding
    rows = prepared.study.examples_at(held_out.numbers)
    plain, decoding = prepared.preparation.objective.decoding, model.decoding
    answers = (held_out.answers - plain.shift) / plain.scale * decoding.scale + decoding.shift
    features, _ = model.encoding.encode(rows.table)
    if model.encoding is not ensemble.encoding:
        theirs = ensemble.average(ensemble.encoding.encode(rows.table)[0])
        answers += decoding.numbers(model.average(features)) - decoding.numbers(theirs)
    return Answered(model.encoding.network_inputs(features), answers, rows.targets, rows.weights)

"""Finding out early, with small networks, how much network a table needs and what the future holds."""

from functools import partial
from itertools import pairwise, product
from math import ceil
from typing import NamedTuple

import numpy as np

from deltarule.evaluation.splits import Fold
from deltarule.support.errors import InputError
from deltarule.tabular.ensemble import recipe
from deltarule.tabular.ensemble.blending import apportion, blend
from deltarule.tabular.ensemble.features import read_source
from deltarule.tabular.ensemble.member import Job
from deltarule.tabular.ensemble.recipe import Design, Effort
from deltarule.tabular.ensemble.rounds import Rounds
from deltarule.tabular.ensemble.study import HeldOut, Prepared, Study, Trial
from deltarule.tabular.ensemble.trend import Future, clocks_among

_ENOUGH_VALIDATION_ROWS = 800
# Of the squared error: below the first more effort may pay, and below the second it is sure enough to.
_SOME_GAIN, _CLEAR_GAIN = 0.98, 0.92
_MOST_FOLDS = 3
_MOST_PROBE_ROWS = 100_000


class Choice(NamedTuple):
    future: Future
    designs: list[Design]  # of each member
    shares: np.ndarray
    held_out: HeldOut  # from the blend of the probes
    gain: float  # the blend's error over that of its probes alone
    prepared: Prepared | None  # the study, where the search has prepared it already


def search(study: Study, rounds: Rounds) -> Choice:
    """Probes climb from brief to thorough for as long as that pays. Their best blend shapes the ensemble."""
    plan, count = study.plan, len(study.repeats)
    sources = (read_source(study.examples.table, column).values for column in study.schema.used)
    if all(len(np.unique(values)) == 1 for values in sources) and not _has_text(study):
        raise InputError("no input column varies, so there is nothing to learn from")
    folds = plan.folds(8 if plan.times is not None else min(8, max(4, count // 1_000)))
    if plan.validation is None and plan.times is not None and _are_periods(folds, plan.times):
        (future, trials), prepared = _likeliest_future(study, folds, rounds), None
    else:
        future, prepared = Future(), study.prepared(Future(), rounds.map)
        needed = ceil(_ENOUGH_VALIDATION_ROWS / (len(folds[0].validation) * _informative_share(study)))
        trials = [prepared.trial(fold) for fold in folds[: min(needed, _MOST_FOLDS)]]

    answers: dict[Design, np.ndarray] = {}

    def probe(designs: list[Design], share: float) -> None:
        found = _answers([(trials, design) for design in designs], rounds, share / study.scale)
        answers.update(zip(designs, found, strict=True))

    def error(effort: Effort) -> float:
        blended = np.mean([answers[design] for design in _designs(effort)], axis=0)
        return float(np.square(_errors(trials, blended, blended)).sum())

    simplest = [Design(recipe.ADDITIVE, recipe.SMOOTH)]
    simplest += [Design(recipe.LINEAR, recipe.PLAIN)] if trials[0].lesson.layout.linear_model else []
    probe(simplest + _designs(recipe.BRIEF) + _designs(recipe.MODEST), 0.1)
    further = {}
    if error(recipe.MODEST) < _SOME_GAIN * error(recipe.BRIEF):
        probe(_designs(recipe.THOROUGH), 0.2)
        if error(recipe.THOROUGH) < _CLEAR_GAIN * error(recipe.MODEST):
            further = dict.fromkeys([recipe.BRIEF, recipe.MODEST, recipe.THOROUGH], recipe.GENEROUS)

    typical = np.mean(list(answers.values()), axis=0)
    errors = [_errors(trials, each, typical) for each in answers.values()]
    shares = blend(errors)
    alone = shares @ [abs(each).sum() for each in errors]
    gain = float(abs(np.tensordot(shares, errors, 1)).sum() / alone) if alone else 1.0
    count = round(count * study.scale)
    designs = [Design(further.get(effort, effort).suited_to(count), variant) for effort, variant in answers]
    size = rounds.settings.ensemble_size or (recipe.GENEROUS_MEMBERS if further else recipe.MEMBERS)
    chosen = apportion(shares, size)
    own = np.array([shares[index] / chosen.count(index) for index in chosen])
    numbers = np.concatenate([trial.numbers for trial in trials])
    held_out = HeldOut(numbers, np.tensordot(shares, list(answers.values()), 1))
    return Choice(future, [designs[index] for index in chosen], own / own.sum(), held_out, gain, prepared)


def _designs(effort: Effort) -> list[Design]:
    return [Design(effort, variant) for variant in recipe.VARIANTS]


def _informative_share(study: Study) -> float:
    """With a rare class, most rows say little about which model is the better."""
    if study.decoding.classes is None:
        return 1
    return min(1, 4 * (1 - np.bincount(study.examples.targets).max() / (len(study.repeats) + 1)))


def _has_text(study: Study) -> bool:
    return any(column.kind == "text" for column in study.schema.used)


def _are_periods(folds: list[Fold], times: np.ndarray) -> bool:
    """A plan falls back on random folds where periods would leave too little to learn from."""
    return bool(
        np.nanmin(times[folds[0].validation], initial=np.inf) >= np.nanquantile(times[folds[0].training], 0.9)
    )


def _likeliest_future(study: Study, periods: list[Fold], rounds: Rounds) -> tuple[Future, list[Trial]]:
    """Each period is predicted from the rows before it, with everything learned afresh from those."""
    columns = [column for column in study.schema.used if column.kind in ("number", "date")]
    futures = [Future()]
    if clocks_among([read_source(study.examples.table, column) for column in columns], study.plan):
        futures += [Future(keeps_level=False)] + [Future(trend=1)] * (study.decoding.classes is None)
    # A forecast reaches further than one period, so each is joined by the next.
    later = [
        np.union1d(own.validation, following.validation)
        for following, own in pairwise([periods[0], *periods])
    ]

    later = [rows[np.argsort(np.asarray(study.plan.times)[rows], kind="stable")] for rows in later]

    def trial(future: Future, index: int) -> Trial:
        return (
            study.take(periods[index].training[:_MOST_PROBE_ROWS])
            .prepared(future)
            .trial_on(study, later[index])
        )

    count = min(len(periods), _MOST_FOLDS)
    found = rounds.map([partial(trial, *each) for each in product(futures, range(count))])
    trials = {future: found[index * count : (index + 1) * count] for index, future in enumerate(futures)}
    if len(futures) == 1:
        return futures[0], found
    designs = [Design(recipe.MODEST, recipe.SMOOTH), Design(recipe.BRIEF, recipe.PERIODIC)]
    each = np.array(_answers(list(product(trials.values(), designs)), rounds, 0.1))
    answers = dict(zip(futures, (each[::2] + each[1::2]) / 2, strict=True))
    if Future(trend=1) in answers:
        answers[Future(trend=0.5)] = (answers[Future()] + answers[Future(trend=1)]) / 2

    def error(future: Future) -> float:
        """Each period counts alike, however hard it is."""
        squares = np.square(_errors(found[:count], answers[future], answers[future])).sum(axis=1)
        starts = np.cumsum([0] + [len(trial.numbers) for trial in found[: count - 1]])
        return float(np.log(np.add.reduceat(squares, starts) + 1e-300).sum())

    best = min(answers, key=error)
    return best, trials[best._replace(trend=ceil(best.trend))]


def _answers(probes: list[tuple[list[Trial], Design]], rounds: Rounds, share: float) -> list[np.ndarray]:
    """For each design, the answers for the held-out rows of all its trials."""
    pairs = [(trial, design) for trials, design in probes for trial in trials]
    jobs = []
    for trial, design in pairs:
        lesson = trial.lesson._replace(rows=trial.lesson.rows[:_MOST_PROBE_ROWS])
        job = Job.of(lesson, design._replace(effort=design.effort.suited_to(len(lesson.rows))))
        jobs.append(job._replace(epochs=min(job.epochs, rounds.settings.epochs or job.epochs)))
    trained = zip(pairs, rounds.train(jobs, share), strict=True)
    found = iter(rounds.map([partial(trial.answers, member.perceptron) for (trial, _), member in trained]))
    return [np.concatenate([next(found) for _ in trials]) for trials, _ in probes]


def _errors(trials: list[Trial], answers: np.ndarray, typical: np.ndarray) -> np.ndarray:
    """Such that their squares add up to the Brier score, the squared error or, near the `typical` answers,
    the absolute error."""
    objective = trials[0].preparation.objective
    targets, weights = (np.concatenate([trial.held_out[part] for trial in trials]) for part in (1, 2))
    errors = objective.errors(answers, targets)
    if objective.loss.is_robust:
        errors *= objective.loss.curvature(objective.errors(typical, targets), np.zeros(1)) ** 0.5
    return errors * np.sqrt(weights, dtype=errors.dtype)[:, None]

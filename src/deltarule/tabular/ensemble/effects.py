"""The effects of levels, codes, days and words, fitted to what the linear model leaves unexplained.

A network needs many passes to learn thousands of rare levels, and overfits them. Ridge regression needs one.
The training rows get effects from the other folds, so the networks learn how far to trust them.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from deltarule.model.encoding import UNKNOWN, Feature
from deltarule.model.linear import Vocabulary, term_entries, terms
from deltarule.model.steps import EncodingStep, Fill, Interpolate, Wrap
from deltarule.tables.table import Table
from deltarule.tabular.ensemble.features import (
    FEWEST_ROWS_OF_A_TERM,
    MOST_BINS,
    MOST_LEVELS,
    Input,
    RawColumn,
    Role,
    stairs,
)
from deltarule.tabular.times import DAY, YEAR
from deltarule.training.epochs import mean_and_error

_MOST_EFFECTS = 4  # targets or classes, past which a level's embedding has to do
_FEWEST_CODES = 12  # the networks' bins tell fewer values apart
MANY_LEVELS = 16  # from which the networks see a category's effect beside its embedding
_ROWS_FOR_AN_EMBEDDING = 20  # of a level, on average
PERIODS = 24  # into which a time is cut, to find the level in each
_MOMENTUM = 3  # periods
_PROOF = 3  # standard errors, by which a number's values as codes must lower the error
_LEVEL_PENALTIES = (0.3, 1.5, 5, 15, 50, 200)  # in rows
_TERM_PENALTIES = (0.3, 1, 3)
_MOST_TERMS = 30_000
_ITERATIONS = 20


class Residuals(NamedTuple):
    """What is still unexplained in each row, with its weight and fold. Effects are taken off in place."""

    values: np.ndarray
    weights: np.ndarray
    folds: np.ndarray

    def gain(self, effects: np.ndarray, beside: np.ndarray | float = 0) -> tuple[float, float]:
        """The fall in the mean squared error, and its standard error."""
        return mean_and_error((effects * (2 * (self.values - beside) - effects)).sum(axis=1), self.weights)


class Grouping(NamedTuple):
    """Rows with the same ⌊x / width⌋ are alike, where x is the column after the steps."""

    steps: tuple[EncodingStep, ...] = ()
    width: float = 1
    origin: float = 0
    lasts: bool = False  # the last group's effect stays in the future

    def keys(self, source: RawColumn) -> np.ndarray:
        x = source.values
        return np.floor((x % self.steps[0].period if self.steps else x - self.origin) / self.width)  # type: ignore[union-attr]

    def stairs(self, keys: np.ndarray, heights: np.ndarray) -> Interpolate:
        line = stairs(keys, heights, self.width)
        knots, values = np.add(line.knots, self.origin), np.array(line.values)
        if self.lasts:
            knots[-1], values[-1] = (
                knots[-2] + _MOMENTUM * self.width,
                heights[-1] + _momentum(heights),
            )
        return Interpolate.through(knots, values)


def fit_effects(
    sources: list[RawColumn],
    table: Table,
    residuals: Residuals,
    clocks: set[str],
    flagged: set[str],
    keeps_level: bool,
) -> tuple[list[Input], dict[str, Vocabulary]]:
    """The effects as inputs, and the vocabularies. `flagged` categories need none.

    Texts overlap too much to take turns, so each is fitted alone. Then come the categories, from few levels
    to many, and last the codes that need proof.
    """
    learned, vocabularies = [], {}
    for source in sources:
        name = source.column.name
        if source.column.kind == "text" and (
            words := _word_effects(name, *table.categories(source.column), residuals)
        ):
            vocabularies[name] = words[0]
            learned += words[1]
    for source in sorted(sources, key=lambda source: source.values.max() if source.is_category else np.inf):
        if not (source.is_category and source.column.name in flagged):
            learned += _level_effects(source, residuals, source.column.name in clocks, keeps_level)
    return learned, vocabularies


def periods(clock: RawColumn) -> list[np.ndarray]:
    """For each period of the time, true in its rows."""
    keys = _groupings(clock, True, False)[0].keys(clock)
    return [keys == key for key in np.unique(keys[~np.isnan(keys)])]


def without_rare_codes(inputs: list[Input], targets: int, scale: float) -> list[Input]:
    """An embedding would overfit many levels with few rows each. Their effects serve instead."""

    def is_rare(codes: np.ndarray) -> bool:
        return bool(codes.max() > MOST_BINS and scale * len(codes) < _ROWS_FOR_AN_EMBEDDING * codes.max())

    return [
        each
        for each in inputs
        if not (each.role == Role.CODE and targets <= _MOST_EFFECTS and is_rare(each.values))
    ]


def _level_effects(
    source: RawColumn, residuals: Residuals, is_time: bool, keeps_level: bool
) -> Iterator[Input]:
    """A category's effects; and those of a number's or date's very values, if held-out rows prove them.

    So ZIP codes are learned as codes, while prices stay quantities. A new code or day has no effect.
    """
    is_category = source.is_category
    for grouping in [Grouping()] if is_category else _groupings(source, is_time, keeps_level):
        keys, levels, counts = np.unique(grouping.keys(source), return_inverse=True, return_counts=True)
        kept = np.flatnonzero((counts > (not is_category)) & ~np.isnan(keys))
        kept = np.sort(kept[np.argsort(-counts[kept], kind="stable")[:MOST_LEVELS]])
        has_effects = residuals.values.shape[1] <= _MOST_EFFECTS
        has_codes = source.column.kind == "number" and not is_time and len(kept) > MOST_BINS
        if len(kept) < (3 if is_category or is_time else _FEWEST_CODES) or not (has_effects or has_codes):
            continue
        # A number's smooth curve is the networks' to find.
        curve = 0 if is_category or is_time or grouping.steps else _curve(levels, counts, residuals)
        effects, held_out = _shrunk_means(levels, len(keys), residuals, curve)
        gain, doubt = residuals.gain(held_out, curve)
        if gain <= (0 if is_category else _PROOF * doubt):
            continue
        residuals.values[:] -= held_out
        if has_effects:
            role = Role.LINEAR if is_category and len(kept) < MANY_LEVELS else Role.SMOOTH
            for own, values in zip(effects.T, held_out.T, strict=True):
                size = values.std() or 1
                steps = *grouping.steps, grouping.stairs(keys[kept], own[kept] / size), Fill(0.0)
                yield Input(Feature(source.column.name, steps), role, (values / size).astype(np.float32))
        if has_codes:
            yield source.input(Role.CODE, stairs(keys[kept], np.arange(len(kept)) + 1), Fill(UNKNOWN))


def _groupings(source: RawColumn, is_time: bool, keeps_level: bool) -> list[Grouping]:
    """From coarse to fine. A time's periods end with its last row."""
    x, found = source.known(), []
    if is_time and x[0] < x[-1]:
        width = (x[-1] - x[0]) / PERIODS
        found.append(Grouping(width=width, origin=x[-1] + width / 100, lasts=keeps_level))
    if source.column.kind == "date" and not source.column.time_only and len(x):
        found += [Grouping((Wrap(YEAR),), DAY)] if np.ptp(x) > 2 * YEAR else []
        found += [Grouping(width=28 * DAY), Grouping(width=DAY)]
        return found + [Grouping(width=DAY / 24)] * bool((x % DAY).any())
    return found + [Grouping()] * bool(len(x) and abs(x).max() < 2**52 and not (x % 1).any())


def _momentum(levels: np.ndarray) -> float:
    """How much further a level goes that has moved one way in each of the last periods, as a damped trend."""
    moves = np.diff(levels[-_MOMENTUM - 1 :])
    return float(moves.sum()) if len(moves) == _MOMENTUM and abs(np.sign(moves).sum()) == len(moves) else 0.0


def _curve(levels: np.ndarray, counts: np.ndarray, residuals: Residuals) -> np.ndarray:
    """Each row's mean residual in its range of the number: one of eight, each with as many levels."""
    ranges = levels * 8 // len(counts)
    totals = np.bincount(ranges, residuals.weights) + 1e-9
    means = [np.bincount(ranges, residuals.weights * each) / totals for each in residuals.values.T]
    return np.array(means).T[ranges]


def _shrunk_means(
    levels: np.ndarray, count: int, residuals: Residuals, curve: np.ndarray | float
) -> tuple[np.ndarray, np.ndarray]:
    """Each level's Σ residuals / (rows + penalty), and for each row the same from the other folds."""
    weights, folds = residuals.weights, int(residuals.folds.max()) + 1
    cells, wanted = levels * folds + residuals.folds, residuals.values - curve
    by_fold = np.array(
        [np.bincount(cells, part, count * folds) for part in (weights, *(weights * wanted.T))]
    ).T.reshape(count, folds, -1)
    whole = by_fold.sum(axis=1)
    others = whole[:, None] - by_fold

    def means(sums: np.ndarray, penalty: float) -> np.ndarray:
        return sums[..., 1:] / (sums[..., :1] + penalty)

    def error(penalty: float) -> float:
        guess = means(others, penalty)
        return float((guess * (guess * by_fold[..., :1] - 2 * by_fold[..., 1:])).sum())

    penalty = min(_LEVEL_PENALTIES, key=error)
    return means(whole, penalty), means(others, penalty).reshape(count * folds, -1)[cells]


def _word_effects(
    name: str, which: np.ndarray, texts: list[str], residuals: Residuals
) -> tuple[Vocabulary, list[Input]] | None:
    """Ridge regression on the tf-idf of words and pairs of words. Row r has the text `which[r]`."""
    from scipy.sparse import csr_array

    found, repeats = terms([*texts, ""]), np.bincount(which % (len(texts) + 1), minlength=len(texts) + 1)
    rows_with = Counter(chain.from_iterable(map(found.__getitem__, which.tolist())))
    common = sorted((-rows, term) for term, rows in rows_with.items() if rows >= FEWEST_ROWS_OF_A_TERM)
    known = sorted(term for _, term in common[:_MOST_TERMS])
    if not known:
        return None
    idf = 1 + np.log((1 + len(which)) / (1 + np.array([rows_with[term] for term in known], np.float32)))
    text, term = term_entries(found, {term: number for number, term in enumerate(known)})
    norms = np.sqrt(np.bincount(text, idf[term] ** 2, len(found)))
    design = csr_array(
        ((idf[term] / norms[text]).astype(np.float32), (text, term)), (len(repeats), len(known))
    )[which]

    def held_out(fold: int, penalty: float) -> np.ndarray:
        own = residuals.folds == fold
        return design[own] @ _ridge(design, residuals, ~own, penalty)

    first = residuals.values[residuals.folds == 0]
    penalty = min(_TERM_PENALTIES, key=lambda penalty: np.square(first - held_out(0, penalty)).sum())
    scores = np.empty_like(residuals.values)
    for fold in range(residuals.folds.max() + 1):
        scores[residuals.folds == fold] = held_out(fold, penalty)
    sizes = np.where(scores.any(axis=0), scores.std(axis=0), 1)
    weights = _ridge(design, residuals, residuals.folds >= 0, penalty) * idf[:, None] / sizes
    return Vocabulary(tuple(known), idf, weights.astype(np.float32)), [
        Input(Feature(name, score=index), Role.SMOOTH, values.astype(np.float32))
        for index, values in enumerate((scores / sizes).T)
    ]


def _ridge(design: Any, residuals: Residuals, rows: np.ndarray, penalty: float) -> np.ndarray:
    """Conjugate gradients, for all targets at once."""
    weights = (residuals.weights * rows).astype(np.float32)[:, None]
    gradient = design.T @ (weights * residuals.values.astype(np.float32))
    solution, direction = np.zeros_like(gradient), gradient.copy()
    size = np.square(gradient).sum(axis=0) + 1e-30
    for _ in range(_ITERATIONS):
        bent = design.T @ (weights * (design @ direction)) + penalty * direction
        step = size / ((direction * bent).sum(axis=0) + 1e-30)
        solution += step * direction
        gradient -= step * bent
        before, size = size, np.square(gradient).sum(axis=0) + 1e-30
        direction = gradient + size / before * direction
    return solution

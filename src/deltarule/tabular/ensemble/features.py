"""Choosing how each column of a table becomes features."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from deltarule.model.encoding import UNKNOWN, CategoryCodes, Feature, NumberReading, as_float32
from deltarule.model.steps import EncodingStep, Fill, Formula, Interpolate, Program, Wrap
from deltarule.support.errors import InputError
from deltarule.tables.schema import Column, fold
from deltarule.tables.table import Table
from deltarule.tabular.times import DAY, YEAR

MOST_LEVELS = 20_000
FEWEST_ROWS_OF_A_TERM = 3  # so that a model does not hold what one or two people wrote
_LINEAR_REACH = 2  # ranges of training, beyond which even a straight line levels off
_RANK_SHARE = 0.5  # ranks spread out crowded values, and scaling keeps true distances
_RANK_SPREAD = 2.5  # about that of the scaled numbers
_MOST_KNOTS, MOST_BINS = 49, 32
# Where the smooth clip is sampled, in interquartile ranges from the median.
_CLIP_KNOTS = np.array([-40, -14, -8, -5.5, -4, -3, -2, -1, 1, 2, 3, 4, 5.5, 8, 14, 40])


class Role(IntEnum):
    """How the networks read a feature. Features are ordered by this."""

    CODE = 0  # through a learned table
    LINEAR = 1  # not at all: only the projection or the trend does
    SMOOTH = 2  # as a number, with slow sines
    NUMBER = 3  # as a number, with the sines and bins of the network's variant


class Input(NamedTuple):
    """A feature, and its values in the training rows: out of fold, if it was fitted to the targets."""

    feature: Feature
    role: Role
    values: np.ndarray
    bins: int = 0  # of a number


class RawColumn(NamedTuple):
    """A column as its features receive it: its number, or its category's code, in each row."""

    column: Column
    reading: CategoryCodes | NumberReading
    values: np.ndarray

    def input(self, role: Role, *steps: EncodingStep, bins: int = 0) -> Input:
        values = Program([Formula(steps)])(self.values[None])[:, 0]
        return Input(Feature(self.column.name, steps), role, values, bins)

    @property
    def is_category(self) -> bool:
        return isinstance(self.reading, CategoryCodes)

    def known(self) -> np.ndarray:
        """The values that are not missing, sorted."""
        return np.sort(self.values[~np.isnan(self.values)])


def read_source(table: Table, column: Column) -> RawColumn:
    return (_levels if column.kind in ("category", "text") else _numbers)(table, column)


def inputs_of(source: RawColumn, is_clock: bool) -> list[Input]:
    """A column's features, as far as they follow from the column alone. A clock gives only its calendar."""
    if source.is_category:
        shares = np.bincount(source.values.astype(np.int64), minlength=3) / len(source.values)
        if len(shares) == 3 and shares[1:].all() and not shares[UNKNOWN]:
            return [source.input(Role.SMOOTH, Interpolate.through([0, 1, 2], [0, -shares[2], shares[1]]))]
        # Levels with one row share the unknown code's embedding, and so teach it.
        repeated = np.count_nonzero(shares[1:] > 1.5 / len(source.values))
        if np.count_nonzero(shares) > 8 and repeated < len(shares) - 1:
            line = Interpolate.through([0, repeated, repeated + 1], [0, repeated, UNKNOWN])
            return [source.input(Role.CODE, line)] if repeated else []
        return [source.input(Role.CODE)] if np.count_nonzero(shares) > 1 else []
    x, found = source.known(), []
    if 0 < len(x) < len(source.values):
        found.append(source.input(Role.SMOOTH, Interpolate((0, 1), (0, 0)), Fill(1.0)))
    if not len(x) or x[0] == x[-1]:
        return found
    if source.column.kind == "date":
        found += _calendar(source, x)
    if is_clock:
        return found
    if ((x == x[0]) | (x == x[-1])).all():
        upper = float((x == x[-1]).mean())
        line = Interpolate.through(x[[0, -1]], [-upper, 1 - upper])
        return [*found, source.input(Role.SMOOTH, line, Fill(0.0))]
    return [*found, _half_ranked(source, x)]


def straight(source: RawColumn, role: Role = Role.LINEAR, reach: float = _LINEAR_REACH) -> Input:
    """A number that varies as a straight line, which goes on for `reach` ranges beyond those of training."""
    x = source.known()
    ends = x[[0, -1]] + reach * (x[-1] - x[0]) * np.array([-1, 1])
    line = Interpolate.through(ends, (ends - x[len(x) // 2]) / (x[-1] - x[0]) * 3)
    return source.input(role, line, Fill(0.0))


def flags(source: RawColumn) -> list[Input]:
    """One for each of a category's levels."""
    return [source.input(Role.LINEAR, stairs(np.array([code]), [1])) for code in np.unique(source.values)]


def places(some: list[Input], inputs: list[Input]) -> list[int]:
    """The indices of `some` among all the inputs."""
    indices = {id(each): index for index, each in enumerate(inputs)}
    return [indices[id(each)] for each in some]


def has_light_tails(source: RawColumn) -> bool:
    x = source.known()
    return bool(len(x) and max(x[-1] - x[len(x) // 2], x[len(x) // 2] - x[0]) < 6 * _spread(x))


def _levels(table: Table, column: Column) -> RawColumn:
    """Codes go from the commonest level on. The rarest of very many, and rare texts, count as unknown."""
    which, spellings = table.categories(column)
    seen = np.bincount(np.where(which < 0, len(spellings), which), minlength=len(spellings) + 1)
    keys, key_of = np.unique(np.array([fold(text) for text in spellings], object), return_inverse=True)
    key_of = np.append(key_of, len(keys)).astype(np.int64)  # a missing value is one more level
    counts = np.bincount(key_of, seen)
    is_text = column.kind == "text"
    fewest = FEWEST_ROWS_OF_A_TERM if is_text else 1
    common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    common = common[counts[common] >= fewest]
    code_of = np.full(len(counts), UNKNOWN)
    code_of[common] = np.arange(1, len(common) + 1)
    *codes, missing = code_of[key_of].tolist()
    known = sorted((text, code) for text, code in zip(spellings, codes, strict=True) if code or not is_text)
    reading = CategoryCodes(tuple(text for text, _ in known), tuple(code for _, code in known), missing)
    return RawColumn(column, reading, code_of[key_of][which].astype(float))


def _numbers(table: Table, column: Column) -> RawColumn:
    values = table.numbers(column)
    x = np.sort(values[~np.isnan(values)])
    if not len(x):
        return RawColumn(column, NumberReading(-np.finfo(float).max, np.finfo(float).max), values)
    if max(-x[0], x[-1]) > 1e300:
        raise InputError(f'column "{column.name}" has values beyond 1e300; give it a larger unit')
    error = abs(as_float32(x) - x).max()
    # Rounding must not merge long codes either.
    precise = column.kind == "date" or bool(error > 1e-4 * _spread(x) or (error >= 1 and not (x % 1).any()))
    reading = NumberReading(float(x[0]), float(x[-1]), precise)
    return RawColumn(column, reading, values if precise else as_float32(values))


def _spread(x: np.ndarray) -> float:
    """The interquartile range of sorted values or, if most are alike, a typical distance of the others."""
    low, middle, high = x[[len(x) // 4, len(x) // 2, 3 * len(x) // 4]]
    others = np.sort(abs(x[x != middle] - middle), kind="stable")
    if not len(others):
        return float(abs(middle)) or 1.0
    typical = float(others[len(others) // 2])
    return float(high - low) if high - low > 0.1 * typical else 2 * typical


def _half_ranked(source: RawColumn, x: np.ndarray) -> Input:
    """The mean of the number's rank and of z / √(1 + (z/3)²), where z = (x − median) / spread.

    A tie takes half its usual room, so a column that is mostly zero leaves some for its other values.
    """
    firsts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    values, room = x[firsts], np.diff(firsts, append=len(x)) / len(x) + 1 / len(firsts)
    ranks = np.cumsum(room) - room / 2
    ranks = (ranks - ranks[0]) / (ranks[-1] - ranks[0])
    chosen = np.searchsorted(ranks, np.linspace(0, 1, min(max(len(x) // 12, 3), _MOST_KNOTS)) - 1e-9)
    median, spread = x[len(x) // 2], _spread(x)
    tails = median + spread * _CLIP_KNOTS
    inner = values[chosen[[min(1, len(chosen) - 1), -2]]]
    knots = np.r_[values[chosen], tails[(tails < inner[0]) | (tails > inner[1])]]
    z = (knots - median) / spread
    rank = np.interp(np.r_[median, knots], values[chosen], ranks[chosen])
    shaped = (1 - _RANK_SHARE) * 3 * z / np.hypot(3, z) + _RANK_SHARE * _RANK_SPREAD * (rank[1:] - rank[0])
    return source.input(
        Role.NUMBER, Interpolate.through(knots, shaped), Fill(0.0), bins=min(len(values), MOST_BINS)
    )


def _calendar(source: RawColumn, seconds: np.ndarray) -> list[Input]:
    """The position in the day and the year as points on a circle, and the day of the week as a category.

    A cycle counts only if the rows go round it.
    """
    span, turns = seconds[-1] - seconds[0], np.linspace(0, 1, 49)
    has_hours = source.column.time_only or (span > 2 * DAY and np.ptp(seconds % DAY) > 0)
    found = [
        source.input(Role.SMOOTH, Wrap(period), Interpolate.through(turns * period, wave), Fill(0.0))
        for period, goes_round in ((DAY, has_hours), (YEAR, span > 0.9 * YEAR))
        if goes_round
        for harmonic in (1, 2)
        for wave in (f(2 * np.pi * harmonic * turns) / harmonic for f in (np.sin, np.cos))
    ]
    if span > 14 * DAY and np.ptp(seconds // DAY % 7) > 0:
        weekdays = stairs(np.arange(7), np.arange(1, 8), DAY)
        found.append(source.input(Role.CODE, Wrap(7 * DAY), weekdays, Fill(UNKNOWN)))
    return found


def stairs(keys: np.ndarray, heights: Sequence[float] | np.ndarray, width: float = 1) -> Interpolate:
    """A height from each key·width up to the next multiple, and zero elsewhere. At width 1, a point."""
    starts, gap = keys * width, 1 if width == 1 else min(1e-3, 1e-4 * width)
    knots = np.r_[starts, starts + width - gap, starts - gap, starts + width]
    return Interpolate.through(knots, np.r_[heights, heights, np.zeros(2 * len(keys))])

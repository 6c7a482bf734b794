"""The steps that turn a column's number or code into a feature, and the kernel that runs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np

from deltarule.engine.simd.compiling import Doubles, Integers, Kernel, Reals

_ROWS_AT_A_TIME = 256  # so that a block of features stays in the cache
_SINGLE = np.dtype(np.float32)


@dataclass(frozen=True)
class Wrap:
    """x − period·⌊x / period⌋: the position in a day, a week or a year."""

    period: float


@dataclass(frozen=True)
class Interpolate:
    """Straight lines through two or more points whose knots rise, and level beyond the ends. NaN stays."""

    knots: tuple[float, ...]
    values: tuple[float, ...]

    def __post_init__(self) -> None:
        if not 2 <= len(self.knots) == len(self.values):
            raise ValueError("an interpolation needs two or more points")

    @classmethod
    def through(cls, knots: Any, values: Any) -> "Interpolate":
        """The knots may come in any order. Those so close that they round to one number are merged."""
        distinct, first = np.unique(np.asarray(knots, float), return_index=True)
        return cls(tuple(distinct.tolist()), tuple(np.asarray(values, float)[first].tolist()))

    @cached_property
    def _points(self) -> np.ndarray:
        return np.array([self.knots, self.values])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.interp(x, *self._points)


@dataclass(frozen=True)
class Fill:
    """The value for NaN."""

    value: float


EncodingStep = Wrap | Interpolate | Fill

_WRAP, _INTERPOLATE, _FILL, _LOOK_UP = range(4)
# The points of an interpolation or a table lie from `first` to `last`; the other steps have one `number`.
_STEP = np.dtype([("kind", np.int64), ("first", np.int64), ("last", np.int64), ("number", float)])
_FEATURE = np.dtype([(name, np.int64) for name in ("source", "rounded", "first_step", "last_step")])


class Formula(NamedTuple):
    """How a feature follows from one of the sources."""

    steps: Sequence[EncodingStep]
    source: int = 0
    rounded: bool = False  # to float32, first of all
    codes: int = 0  # if the source is a whole number below this


class Program:
    """The steps of many features, packed so that one call runs them all."""

    def __init__(self, features: Sequence[Formula]) -> None:
        records: list[tuple[int, ...]] = []
        steps: list[tuple[float, ...]] = []
        knots: list[float] = []
        values: list[float] = []
        for own, source, rounded, codes in features:
            records.append((source, rounded, len(steps), len(steps) + len(own)))
            for place, step in enumerate(own):
                if isinstance(step, Interpolate):
                    is_table = codes and not place  # a point for each code needs no search
                    at = range(codes) if is_table else step.knots
                    kind = _LOOK_UP if is_table else _INTERPOLATE
                    steps.append((kind, len(knots), len(knots) + len(at) - 1, 0))
                    knots += at
                    values += step(np.arange(codes)).tolist() if is_table else step.values
                else:
                    steps.append(
                        (_WRAP, 0, 0, step.period) if isinstance(step, Wrap) else (_FILL, 0, 0, step.value)
                    )
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(np.diff(values, append=0) / np.diff(knots, append=np.inf))
        points = np.column_stack([knots, values, slopes]).ravel()
        self._tables = np.array(records, _FEATURE), np.array(steps, _STEP), points

    def __call__(self, sources: np.ndarray) -> np.ndarray:
        """From a row of doubles for each source to float32 features of shape (rows, features)."""
        out = np.empty((sources.shape[1], len(self._tables[0])), np.float32)
        x, places = np.empty(_ROWS_AT_A_TIME), np.empty(_ROWS_AT_A_TIME, np.int64)
        _run[_SINGLE](*self._tables, sources.ravel(), len(out), out.ravel(), x, places)
        return out


@Kernel
def _run(
    features: Annotated[np.ndarray, _FEATURE],
    steps: Annotated[np.ndarray, _STEP],
    points: Doubles,  # a knot, its value and the slope after it, in turn
    sources: Doubles,
    rows: int,
    out: Reals,
    x: Doubles,
    places: Integers,
) -> None:
    for start in range(0, rows, x.size):
        count = min(x.size, rows - start)
        for index in range(features.size):
            feature = features[index]
            source = sources[feature.source * rows + start :]
            for row in range(count):
                x[row] = np.float32(source[row]) if feature.rounded else source[row]
            for step in steps[feature.first_step : feature.last_step]:
                number = step.number
                if step.kind == _WRAP:
                    for row in range(count):
                        x[row] -= number * np.floor(x[row] / number)
                elif step.kind == _FILL:
                    for row in range(count):
                        x[row] = number if np.isnan(x[row]) else x[row]
                elif step.kind == _LOOK_UP:
                    for row in range(count):
                        x[row] = points[np.uint64(3 * (step.first + np.int64(x[row])) + 1)]
                else:
                    # A binary search without branches, a step at a time for all the rows.
                    places[:count] = 3 * step.first
                    left = step.last - step.first + 1
                    while left > 1:
                        jump = 3 * (left >> 1)
                        for row in range(count):
                            places[row] += jump * (x[row] >= points[np.uint64(places[row] + jump)])
                        left -= left >> 1
                    low, high = points[3 * step.first], points[3 * step.last]
                    for row in range(count):
                        at, inside = places[row], low if x[row] < low else high if x[row] > high else x[row]
                        beyond = inside - points[np.uint64(at)]
                        x[row] = points[np.uint64(at + 2)] * beyond + points[np.uint64(at + 1)]
            for row in range(count):
                out[np.uint64((start + row) * features.size + index)] = x[row]

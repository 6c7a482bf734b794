"""Noticing rows to predict that are unlike those of training: a broken column, or values far outside."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from deltarule.model.encoding import Novelty
from deltarule.support.errors import counted
from deltarule.tables.schema import Column, Schema
from deltarule.tables.table import Table

_FEWEST_ROWS, _SAMPLE = 10, 200  # fewer rows prove nothing about a column, and more only take time
_NEARLY_ALL = 0.95
_LARGEST = float(np.finfo(float).max)


class ExtrapolationWarning(UserWarning):
    """Some rows lie far outside the values of training."""


class BrokenInputWarning(UserWarning):
    """A whole column is empty, unknown or on another scale than in training."""


@dataclass(frozen=True)
class ColumnProfile:
    """What a column was like in training."""

    missing: float  # the share of its cells
    unique: float = 0.0  # the share of rows whose category no other row has
    # The typical size of its values that are not zero lies well between these.
    smallest: float = 0.0
    largest: float = _LARGEST

    @classmethod
    def of(cls, table: Table, column: Column, is_time: bool) -> "ColumnProfile":
        if not is_numeric(column):
            codes = table.categories(column)[0]
            return cls(float(np.mean(codes < 0)), float(np.sum(np.bincount(codes + 1) == 1) / len(codes)))
        x = table.numbers(column)
        missing, sizes = float(np.isnan(x).mean()), np.sort(abs(x[abs(x) > 0]))
        if is_time or len(sizes) < _FEWEST_ROWS:
            return cls(missing)
        least, low, high, most = sizes[[0, len(sizes) // 20, -1 - len(sizes) // 20, -1]].tolist()
        margin = (most - least) / 4 or most / 2
        return cls(missing, 0.0, max(low / 4, least - margin), min(4 * high, most + margin))


def is_numeric(column: Column) -> bool:
    return column.kind in ("number", "boolean", "date")


def usual_range(x: np.ndarray, is_time: bool) -> tuple[float, float]:
    """Where new values from the same source as `x` will lie. A long tail gets more room than a sharp edge."""
    x = np.sort(x[~np.isnan(x)])
    if not len(x) or x[0] == x[-1]:
        return -_LARGEST, _LARGEST
    least, middle, most = x[[0, len(x) // 2, -1]].tolist()
    if is_time:  # it may move on for as long again
        return least - 1.1 * (most - least), most + 1.1 * (most - least)

    def reach(distances: np.ndarray) -> float:
        if len(distances) < _FEWEST_ROWS:  # too few to show a tail
            return (most - least) * (100 if len(distances) else 1)
        farthest, typical = float(distances[-1]), float(distances[len(distances) // 2])
        return farthest * max(2, farthest / typical) * (1 + 30 / len(distances))

    return middle - reach(middle - x[x < middle][::-1]), middle + reach(x[x > middle] - middle)


class Watch:
    """Gathers evidence from batches of rows, so that each column draws one notice at most."""

    def __init__(self, schema: Schema, profiles: Mapping[str, ColumnProfile]) -> None:
        self._schema, self._profiles = schema, profiles
        self._rows = self._sampled = self._far_rows = self._unknown_rows = 0
        self._far: dict[str, int] = {}
        self._unknown: dict[str, int] = {}
        self._cells: dict[str, np.ndarray] = {}  # in the samples: missing, not zero, too small, too large

    def count(self, novelty: Novelty | None) -> None:
        if novelty is None:
            return
        self._rows += len(novelty.far)
        if novelty.far_columns:
            self._far_rows += int(np.count_nonzero(novelty.far))
            self._far = Counter(self._far) + novelty.far_columns
        if novelty.unknown_columns:
            self._unknown_rows += int(np.count_nonzero(novelty.unknown))
            self._unknown = Counter(self._unknown) + novelty.unknown_columns

    def sample(self, table: Table) -> None:
        if len(table) < _FEWEST_ROWS:
            return
        if len(table) > _SAMPLE:
            table = table.take(np.sort(np.random.default_rng(0).integers(len(table), size=_SAMPLE)))
        self._sampled += len(table)
        for name, usual in self._profiles.items():
            if is_numeric(column := self._schema[name]):
                size = abs(table.numbers(column))
                cells = [np.isnan(size), size > 0, (size > 0) & (size < usual.smallest), size > usual.largest]
            else:
                cells = [table.categories(column)[0] < 0, *np.zeros((3, len(table)), bool)]
            self._cells[name] = self._cells.get(name, 0) + np.sum(cells, axis=1)

    def add(self, other: "Watch") -> None:
        """Take in the evidence from other rows."""
        for name in ("_rows", "_sampled", "_far_rows", "_unknown_rows"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self._far = Counter(self._far) + Counter(other._far)
        self._unknown = Counter(self._unknown) + Counter(other._unknown)
        self._cells |= {name: self._cells.get(name, 0) + cells for name, cells in other._cells.items()}

    def warnings(self) -> list[Warning]:
        broken = self._broken()
        found: list[Warning] = []
        if broken:
            faults = "; ".join(f'column "{name}" {fault}' for name, fault in list(broken.items())[:10])
            more = f"; and so on for {len(broken) - 10:,} more" if len(broken) > 10 else ""
            found.append(BrokenInputWarning(f"the predictions may be wrong: {faults}{more}"))
        if far := {name: count for name, count in self._far.items() if name not in broken}:
            rows = min(self._far_rows, sum(far.values()))
            found.append(
                ExtrapolationWarning(
                    f"{counted(rows, 'row')} {'lies' if rows == 1 else 'lie'} far outside the values of"
                    f" training (in {_commonest(far)}), where the model has no evidence to go on"
                )
            )
        return found

    def unknown_note(self) -> str:
        """How many rows had a new category, in columns that draw no warning. A few such rows are ordinary."""
        broken = self._broken()
        unknown = {name: count for name, count in self._unknown.items() if name not in broken}
        rows = counted(min(self._unknown_rows, sum(unknown.values())), "row")
        return (
            f"{rows} had a category that training did not see (in {_commonest(unknown)})" if unknown else ""
        )

    def _broken(self) -> dict[str, str]:
        broken = {}
        for name, (missing, present, small, large) in self._cells.items():
            usual, filled = self._profiles[name], 1 - missing / self._sampled
            if filled < 1 - _NEARLY_ALL and usual.missing < 0.8 and usual.missing**missing < 1e-6:
                broken[name] = "is empty" if filled == 0 else "is nearly empty"
            elif self._unknown.get(name, 0) > _NEARLY_ALL * filled * self._rows > 0 and usual.unique < 0.4:
                broken[name] = "holds categories that training did not see in nearly every row"
            elif present >= _FEWEST_ROWS and max(small, large) > present / 2 + present**0.5:
                size = "smaller" if small > large else "larger"
                broken[name] = f"has much {size} values than in training, as if in other units"
        return broken


def _commonest(counts: dict[str, int]) -> str:
    return ", ".join(f'"{name}"' for name, _ in Counter(counts).most_common(5))

"""From the columns of a table to a network's inputs. An encoding is data, which exporters translate."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltarule.model.linear import Affine, Trend, Vocabulary
from deltarule.model.steps import EncodingStep, Formula, Program
from deltarule.tables.schema import Column, Schema, fold
from deltarule.tables.table import Table

UNKNOWN = 0
# In standard deviations. An odd row can lie very far out along a direction in which training hardly varied.
PROJECTION_BOUND = 6


@dataclass(frozen=True)
class CategoryCodes:
    """Text to a code. Spellings match under `fold`; any other text is `UNKNOWN`."""

    spellings: tuple[str, ...]
    codes: tuple[int, ...]
    missing: int

    @cached_property
    def count(self) -> int:
        """The number of codes, or 0 unless they run from 0 with few gaps."""
        codes = (*self.codes, self.missing)
        return max(codes) + 1 if min(codes) >= 0 and max(codes) <= len(codes) else 0

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {fold(spelling): code for spelling, code in zip(self.spellings, self.codes, strict=True)}

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return dict(zip(self.spellings, self.codes, strict=True))

    def codes_of(self, spellings: list[str]) -> np.ndarray:
        """−1 for a spelling that training did not see, and last the code for a missing value."""
        exact, folded = self._by_spelling, self._by_key
        return np.array(
            [exact.get(text) or folded.get(fold(text), -1) for text in spellings] + [self.missing]
        )


@dataclass(frozen=True)
class Feature:
    """One input of the network: a column's number or code, put through the steps in double precision."""

    column: str
    steps: tuple[EncodingStep, ...] = ()
    score: int | None = None  # for text: start from this score of the column's vocabulary, not from its code


@dataclass(frozen=True)
class NumberReading:
    """How a column of numbers, booleans or dates enters.

    Values outside `low` to `high` lie far from those of training. Unless it needs to be `precise`, a value is
    first rounded to float32, so that an export with float inputs computes with the very same number.
    """

    low: float
    high: float
    precise: bool = False


class Novelty(NamedTuple):
    """What the rows hold that training did not: for each row, and as counts by column."""

    far: np.ndarray
    unknown: np.ndarray
    far_columns: Counter[str]
    unknown_columns: Counter[str]

    @classmethod
    def joined(cls, parts: list["Novelty"]) -> "Novelty":
        far, unknown, *counts = zip(*parts, strict=True)
        return cls(np.concatenate(far), np.concatenate(unknown), *(sum(each, Counter()) for each in counts))


@dataclass(frozen=True)
class Encoding:
    """`readings` has an entry for each column of the schema that is used.

    Each feature depends on one column. The networks read the features and then their `projection`.
    """

    schema: Schema
    readings: Mapping[str, CategoryCodes | NumberReading]
    features: tuple[Feature, ...]
    vocabularies: Mapping[str, Vocabulary] = field(default_factory=dict)
    projection: Affine | None = None
    trend: Trend | None = None

    def __post_init__(self) -> None:
        if not {(feature.column, feature.score) for feature in self.features} <= self._sources.keys():
            raise ValueError("a feature reads a column that the schema lacks")
        for column in self.schema.used:
            if isinstance(self.readings[column.name], CategoryCodes) != (column.kind in ("category", "text")):
                raise ValueError(f"{column.name} is not read as its kind says")

    @property
    def width(self) -> int:
        """The number of the networks' inputs."""
        return len(self.features) + (len(self.projection.biases) if self.projection else 0)

    @cached_property
    def by_column(self) -> dict[str, list[int]]:
        """The indices of each column's features."""
        indices: dict[str, list[int]] = {}
        for index, feature in enumerate(self.features):
            indices.setdefault(feature.column, []).append(index)
        return indices

    def encode(self, table: Table) -> tuple[np.ndarray, Novelty]:
        """The float32 features of a table that has been matched to the schema."""
        numbers, low, high = self._numbers
        sources = np.empty((len(self._sources), len(table)))
        sources[: len(numbers)] = values = table.matrix(numbers).T
        far = (values < low) | (values > high)
        novelty = Novelty(np.logical_or.reduce(far), np.zeros(len(table), np.int64), Counter(), Counter())
        for index in np.flatnonzero(far.any(axis=1)) if novelty.far.any() else ():
            novelty.far_columns[numbers[index].name] = int(np.count_nonzero(far[index]))
        for column, levels in self._levels:
            which, spellings = table.categories(column)
            codes, source = levels.codes_of(spellings), self._sources[column.name, None]
            if vocabulary := self.vocabularies.get(column.name):
                scores = vocabulary.scores([*spellings, ""])
                sources[source + 1 : source + 1 + len(scores)] = scores[:, which]
            if -1 in codes.tolist():
                unknown = (codes < 0)[which] & (column.kind == "category")
                np.add(novelty.unknown, unknown, out=novelty.unknown)
                novelty.unknown_columns.update(+Counter({column.name: int(unknown.sum())}))
                codes = np.maximum(codes, UNKNOWN)
            sources[source] = codes[which]
        return self._program(sources), novelty

    def network_inputs(self, features: np.ndarray) -> np.ndarray:
        """The features, and then their projection."""
        if self.projection is None:
            return features
        projected = np.minimum(np.maximum(self.projection(features), -PROJECTION_BOUND), PROJECTION_BOUND)
        return np.concatenate([features, projected], axis=1, dtype=np.float32)

    @cached_property
    def _numbers(self) -> tuple[list[Column], np.ndarray, np.ndarray]:
        """The columns of numbers that features read, and the bounds of their usual values."""
        readings = {name: r for name in self.by_column if isinstance(r := self.readings[name], NumberReading)}
        low, high = np.reshape([(each.low, each.high) for each in readings.values()], (-1, 2)).T[:, :, None]
        return [self.schema[name] for name in readings], low, high

    @cached_property
    def _levels(self) -> list[tuple[Column, CategoryCodes]]:
        return [
            (self.schema[name], r)
            for name in self.by_column
            if isinstance(r := self.readings[name], CategoryCodes)
        ]

    @cached_property
    def _sources(self) -> dict[tuple[str, int | None], int]:
        """Numbers the values that features start from: all numbers, then each code with its text's scores."""
        keys: list[tuple[str, int | None]] = [(column.name, None) for column in self._numbers[0]]
        for column, _ in self._levels:
            vocabulary = self.vocabularies.get(column.name)
            keys += [
                (column.name, score)
                for score in (None, *range(vocabulary.weights.shape[1] if vocabulary else 0))
            ]
        return {key: number for number, key in enumerate(keys)}

    @cached_property
    def _program(self) -> Program:
        def formula(feature: Feature) -> Formula:
            source, reading = self._sources[feature.column, feature.score], self.readings[feature.column]
            if isinstance(reading, NumberReading):
                return Formula(feature.steps, source, not reading.precise)
            return Formula(feature.steps, source, codes=reading.count if feature.score is None else 0)

        return Program([formula(feature) for feature in self.features])


def as_float32(x: np.ndarray) -> np.ndarray:
    """Doubles rounded to float32. A value beyond its range becomes infinite, and interpolation levels it."""
    with np.errstate(over="ignore"):
        return x.astype(np.float32).astype(np.float64)

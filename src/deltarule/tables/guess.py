"""The one place that decides what kind each column is."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import compress
from math import isnan
from statistics import mode

import numpy as np

from deltarule.support.errors import InputError
from deltarule.tables import cells, vectors
from deltarule.tables.options import ReadOptions
from deltarule.tables.schema import Column, Kind, Schema, fold, require
from deltarule.tables.table import Table, unmarked
from deltarule.tables.vectors import Levels

_STRAY_SHARE = 0.05  # of the cells of a number or date column
_DISTINCT_SHARE = 0.9  # above it, text names its rows instead of grouping them
_FEW = 20  # rows that prove nothing by being distinct; levels that lose nothing by being categories
_SAMPLE = 5_000
_KIND_OF_ARRAY: dict[str, Kind] = {"M": "date", "b": "boolean"}
_CODE = re.compile(r"0\d+|\d{16,}")  # a float would round more digits
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff]{2}")  # Thai, Chinese...
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uid|uuid|guid|key)$|^id[\W_]|^unnamed\b)|[a-z](Id|ID)$")
_COUNTER_NAME = re.compile(r"(?i)(row|record|serial|sr|s)?[\W_]*(number|num|nr|no|#|index|idx|row)\.?")
_TIME_NAME = re.compile(r"(?i)year|month|week|day|hour|time|age|period|step|^[tx]$")


def guess_schema(
    table: Table,
    kinds: Mapping[str, Kind] | None = None,
    targets: Iterable[str] = (),
    options: ReadOptions | None = None,
    likely_decimal: str | None = ".",
) -> Schema:
    """Each column's kind. `kinds` overrules the guesses, and `targets` are never left out."""
    kinds, kept = kinds or {}, set(require(targets, table.names).values())
    asked = {found: kinds[name] for name, found in require(kinds, table.names).items()}
    guesser, found = _Guesser(options or ReadOptions(), likely_decimal), {}
    for name in table.names:
        with suppress(InputError):  # the table's other dates may yet settle the question
            found[name] = guesser.column(table, name, asked.get(name), name in kept)
    if len(orders := {column.day_first for column in found.values()} - {None}) == 1:
        guesser.likely_day_first = orders.pop()
    columns = [found.get(n) or guesser.column(table, n, asked.get(n), n in kept) for n in table.names]
    if not any(column.kind != "unused" and column.name not in kept for column in columns):
        columns = [replace(c, kind="number", reason="") if c.reason == "row number" else c for c in columns]
    return Schema(tuple(columns), table.named, len(columns))


class _Guesser:
    """What is known of how a table's text is written. `likely_decimal` settles cells such as 1,234."""

    def __init__(self, options: ReadOptions, likely_decimal: str | None) -> None:
        self.options, self.likely_decimal, self.likely_day_first = options, likely_decimal, options.day_first

    def column(self, table: Table, name: str, asked: Kind | None, target: bool) -> Column:
        column = Column(name, asked or "number", "", self.likely_decimal or ".", missing=self.options.missing)
        if asked == "unused":
            return replace(column, reason="as asked")
        if len(table) > 10 * _SAMPLE and not (target or asked) and (sure := self._by_sample(table, name)):
            return sure
        values = vectors.as_array(table.vector(name), column.decimal == ".")
        if values is None or _may_be_long_codes(values, name):
            column, reason = self._of_text(table, column, bool(asked), target)
        else:
            kind = asked or _KIND_OF_ARRAY.get(values.dtype.kind, "number")
            column = replace(column, kind=kind, thousands=_are_whole(values[:100]))
            reason = _useless_values(unmarked(values, column), column, table.named)
        if column.kind != "date" and re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name):
            reason = "index"
        return replace(column, kind="unused", reason=reason) if reason and not (target or asked) else column

    def _by_sample(self, table: Table, name: str) -> Column | None:
        """The verdict on a long column, if its type or rows drawn from all over it leave no doubt."""
        column, head = Column(name, "category"), table.slice(0, 100)
        if str(head.vector(name).dtype) != "object" and vectors.as_array(head.vector(name)) is not None:
            guess = self.column(head, name, None, False)
            return guess if guess.kind in ("number", "date") else None
        if any(map(cells.resembles_value, head.slice(0, 20).categories(column).spellings)):
            return None
        sample = table.take(np.sort(np.random.default_rng(0).choice(len(table), _SAMPLE, replace=False)))
        guess, distinct = self.column(sample, name, None, False), sample.categories(column).spellings
        words = guess.kind in ("category", "text") and len(distinct) > 2
        return guess if words or len(distinct) == _SAMPLE else None

    def _of_text(self, table: Table, column: Column, asked: bool, target: bool) -> tuple[Column, str]:
        """The column as its text reads, and why it is of no use, or ""."""
        if target:
            column = replace(column, not_missing=self.options.not_missing or _marker_classes(table, column))
        levels = table.categories(column)
        if asked:
            return self._written(column, levels.spellings), ""
        if vectors.is_categorical(table.vector(column.name)):
            return replace(column, kind="category"), _useless_levels(levels)
        column = self._read_as(table, levels, column, target)
        if column.kind == "category" and not target and _are_phrases(levels.spellings):
            return replace(column, kind="text"), ""
        if column.kind == "category":
            return column, _useless_levels(levels) or _names_rows(levels, column.name)
        values = np.append(cells.parse(levels.spellings, column), np.nan)[levels.codes]
        return column, _useless_values(values, column, table.named)

    def _read_as(self, table: Table, levels: Levels, column: Column, target: bool) -> Column:
        """The kind that reads all of the text but a few words; failing that, category."""
        spellings, category = levels.spellings, replace(column, kind="category")
        if _are_booleans(spellings):
            return replace(column, kind="boolean")
        sample = spellings[:: len(spellings) // 200 + 1]
        values = list(filter(cells.resembles_value, sample))
        dated = sum(map(cells.is_date, values)) >= sum(map(cells.is_number, values))
        if len(values) < max(1, len(sample) / 4) or (not dated and _are_labels(spellings)):
            return category
        column = self._written(replace(column, kind="date" if dated else "number"), spellings)
        read, counts = ~np.isnan(cells.parse(spellings, column)), np.bincount(levels.codes + 1)[1:]
        stray = ~read & np.array([text not in cells.MISSING_VALUE for text in spellings])
        few_cells = counts[stray].sum() <= max(_STRAY_SHARE * counts.sum(), min(2, counts[read].sum() / 2))
        few_strays = few_cells or (stray.sum() <= 5 and read.sum() >= 10 + 2 * stray.sum())
        odd = {at: spellings[at] for at in np.flatnonzero(stray) if cells.resembles_value(spellings[at])}
        if odd and (few_strays or len(values) >= 0.9 * len(sample)):
            # A few levels in several units lose nothing as categories; a second scale or order is a fault.
            many = len(spellings) > (min if target or read.mean() > 0.5 else max)(_FEW, len(table) / 2)
            if many or any(cells.is_value(text) and cells.unit_of(text) in "%" for text in odd.values()):
                raise InputError(
                    f'column "{column.name}" holds numbers or dates, but no one reading fits them all: '
                    f"{table.show(column, np.isin(levels.codes, list(odd)))}; write them with one unit or in "
                    f'one order, name such cells with --missing, or give --kind "{column.name}=category"'
                )
            return category
        words = stray | np.isin(spellings, ("None", "none"))
        rare_class = target and read.sum() <= _FEW and (counts[words] > 1).any()
        strays = tuple(sorted(compress(spellings, stray)))
        return replace(column, strays=strays) if few_strays and not rare_class else category

    def _written(self, column: Column, spellings: list[str]) -> Column:
        """The column with the way in which its cells write numbers or dates."""
        if column.kind == "date":
            if 2 * sum(not isnan(cells.clock(text)) for text in spellings[:100]) > len(spellings[:100]):
                return replace(column, time_only=True)
            told = self.options.day_first is not None
            return cells.with_date_order(column, spellings, self.likely_day_first, told)
        if column.kind != "number":
            return column
        if not self.options.decimal:
            column = cells.with_decimal(column, spellings, self.likely_decimal)
        unit = mode(map(cells.unit_of, spellings[:20] or [""]))
        return replace(column, unit=unit, thousands=set("".join(spellings)) & set(".,") != {column.decimal})


def _marker_classes(table: Table, target: Column) -> tuple[str, ...]:
    """Among codes in capitals, such as EU and APAC, NA is one more."""
    labels = table.categories(target).spellings
    capitals = all(re.fullmatch("[A-Z]{2,}", text) and text.lower() not in cells.BOOLEANS for text in labels)
    return ("NA",) if labels and capitals else ()


def _are_booleans(spellings: list[str]) -> bool:
    words = {text.lower() for text in spellings[:50]}
    return set(map(cells.BOOLEANS.get, words)) == {0, 1} and (len(words) == 2 or words.isdisjoint("tf"))


def _are_labels(spellings: list[str]) -> bool:
    """Codes such as 007, or a few bands such as <30 and >30. Among fractions, 05 is only a padded number."""
    bands = len(spellings) <= _FEW / 2 and any(text[0] in cells.BOUNDS for text in spellings)
    return bands or (any(map(_CODE.fullmatch, spellings)) and not cells.shown_decimal(spellings))


def _are_phrases(spellings: list[str]) -> bool:
    """Many different cells, a third of them of several words. Short ones that all have digits are codes."""
    sample = spellings[:: len(spellings) // 200 + 1]
    tokens = [re.split(r"[\s,;|]", _UNSPACED.sub(" word ", text)) for text in sample]
    words = np.array([sum(len(each) > 1 and not re.search(r"\d", each) for each in cell) for cell in tokens])
    codes = all(re.search(r"\d", text) for text in sample) and (words < 4).all()
    return len(spellings) >= _FEW and (words > 1).mean() >= 1 / 3 and not codes


def _may_be_long_codes(values: np.ndarray, name: str) -> bool:
    large = values.dtype.kind in "iuf" and (values[:100].astype(float) >= 2**53).any()
    return bool(large) and not re.search("(?i)time|date|^ts$", name)  # nanoseconds since 1970 are a quantity


def _useless_values(values: np.ndarray, column: Column, named: bool) -> str:
    """Why a column of numbers or dates is left out, or ""."""
    head = values[:100]
    if not (head[1:] > head[:-1]).any():
        if np.isnan(values).all():
            return "empty"
        if len(values) > 1 and (values == values[0]).all():
            return "constant"
    if not (named and column.kind == "number" and len(values) >= 3 and _are_distinct_integers(head)):
        return ""
    if _ID_NAME.search(column.name) and _are_distinct_integers(values):
        return "ID"
    named_so = _COUNTER_NAME.fullmatch(column.name) and (np.diff(values) > 0).all()
    counts_up = len(values) >= _FEW and not _TIME_NAME.search(column.name) and (np.diff(values) == 1).all()
    return "row number" if head[0] in (0, 1) and (named_so or counts_up) else ""


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or not (np.floor(values) < values).any()


def _are_distinct_integers(values: np.ndarray) -> bool:
    return bool(_are_whole(values) and (np.diff(np.sort(values)) > 0).all())


def _useless_levels(levels: Levels) -> str:
    if not levels.spellings:
        return "empty"
    one_level = all(fold(text) == fold(levels.spellings[0]) for text in levels.spellings)
    return "constant" if one_level and len(levels.codes) > 1 and levels.codes.min() >= 0 else ""


def _names_rows(levels: Levels, name: str) -> str:
    """Why text that is nearly all distinct is left out, or ""."""
    rows, distinct = np.count_nonzero(levels.codes >= 0), len(levels.spellings)
    many = rows >= _FEW and distinct > _DISTINCT_SHARE * rows
    return "ID" if many or (distinct == rows > 2 and _ID_NAME.search(name)) else ""

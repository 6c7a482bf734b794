"""From a frame of raw cells to one whose types are the schema's kinds."""

from math import isfinite
from typing import Any

import polars as pl

from deltarule.engine.simd.threads import in_parallel, thread_count
from deltarule.tables import cells, vectors
from deltarule.tables.io.source import Scan
from deltarule.tables.schema import Column, Schema, require
from deltarule.tables.table import Table

_LONG = 100_000  # rows


def converted(frame: pl.DataFrame, schema: Schema, scan: Scan, first_row: Any = 1) -> pl.DataFrame:
    """Float64, Boolean, Datetime, Time or String columns, with null for every missing cell."""
    one_mark = len({column.decimal for column in schema.used if column.kind == "number"}) == 1
    table = Table(frame, first_row, scan.decimal if one_mark and scan.schema else None)
    as_text = set(require(scan.as_text, frame.columns).values())

    def convert(raw: pl.Series) -> pl.Series:
        column = schema.by_name.get(raw.name) or Column(raw.name, "unused", missing=scan.options.missing)
        if raw.name not in as_text and column.kind in ("number", "boolean", "date"):
            return _values(raw, table, column)
        is_read = raw.name in as_text or column.kind != "unused" or raw.dtype == pl.String
        return _text(raw, table, column) if is_read else raw

    return pl.DataFrame(in_parallel(convert, list(frame), thread_count(None) if len(frame) > _LONG else 1))


def _text(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    if raw.dtype != pl.String and not raw.dtype.is_integer():
        codes, spellings = table.categories(column)
        return pl.Series(raw.name, [None, *spellings], pl.String).gather(codes + 1)
    text, markers = raw.cast(pl.String), list(cells.missing_in(column))
    # Most long columns are tidy, and to look costs less than to strip.
    if len(text) < _LONG or (text.str.starts_with(" ") | text.str.ends_with(" ")).any():
        text = text.str.strip_chars()
    return text.set(missing, None) if (missing := text.is_in(markers)).any() else text


def _values(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    plain = column.kind == "number" and raw.dtype.is_numeric()
    if plain and column.unit == "%":  # as text, a bare number is refused for its unknown scale
        table = Table({raw.name: list(map(vectors.spell, raw))})
    elif plain and not column.missing and isfinite(raw.sum()):
        return raw if isinstance(raw.dtype, pl.Float64) else raw.cast(pl.Float64)
    elif column.kind == "date" and raw.dtype in (pl.Date, pl.Datetime) and not column.time_only:
        return raw.cast(pl.Datetime("us"))
    values = pl.Series(raw.name, table.numbers(column), nan_to_null=True)
    if column.kind != "date":
        return values.cast(pl.Boolean) if column.kind == "boolean" else values
    moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return moments.dt.time() if column.time_only else moments

"""From a frame of raw cells to one whose types are the schema's kinds."""

from math import isfinite

import polars as pl

from deltarule.tables import cells, vectors
from deltarule.tables.options import Job
from deltarule.tables.schema import Column, Schema, require
from deltarule.tables.table import Table


def typed_frame(frame: pl.DataFrame, schema: Schema, job: Job, first_row: int = 1) -> pl.DataFrame:
    """Float64, Boolean, Datetime, Time or String columns, with null for every missing cell."""
    table, as_text = Table(frame, first_row), set(require(job.as_text, frame.columns).values())
    known = {column.name: column for column in schema.columns}
    columns, markers = [], {}
    for raw in frame:
        column = known.get(raw.name) or Column(raw.name, "unused", missing=job.options.missing)
        if raw.name in as_text or column.kind == "category":
            columns.append(_text(raw, table, column))
        elif column.kind == "unused":
            columns.append(vectors.plainly_typed(raw, column.decimal) if raw.dtype == pl.String else raw)
        else:
            columns.append(_values(raw, table, column))
        if columns[-1].dtype == pl.String:
            markers[len(columns) - 1] = [*cells.MISSING, *column.missing]
    # By position, since Polars takes some names for patterns; in one query, which uses every core.
    stripped = {at: pl.nth(at).str.strip_chars() for at in markers}
    tidy = (pl.when(~text.is_in(markers[at])).then(text) for at, text in stripped.items())
    return pl.DataFrame(columns).with_columns(tidy)


def _text(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    if raw.dtype == pl.String or raw.dtype.is_integer():
        return raw.cast(pl.String)
    codes, spellings = table.categories(column)
    return pl.Series(raw.name, [None, *spellings], pl.String).gather(codes + 1)


def _values(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    if column.kind == "number" and raw.dtype.is_numeric() and not column.missing:
        numbers = raw.cast(pl.Float64)
        if isfinite(numbers.sum()):
            return numbers
    if (
        column.kind == "date"
        and raw.dtype in (pl.Date, pl.Datetime)
        and not (column.time_only or column.missing)
    ):
        return raw.cast(pl.Datetime("us"))
    values = pl.Series(raw.name, table.numbers(column), nan_to_null=True)
    if column.kind != "date":
        return values.cast(pl.Boolean) if column.kind == "boolean" else values
    moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return moments.dt.time() if column.time_only else moments

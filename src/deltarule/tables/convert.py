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
            markers[raw.name] = [*cells.MISSING, *column.missing]
    return _tidied(pl.DataFrame(columns), markers)


def _tidied(frame: pl.DataFrame, markers: dict[str, list[str]]) -> pl.DataFrame:
    """The text columns named in `markers`, without outer spaces and with null for their markers."""
    if frame.height > 100_000 and markers:  # most long columns are tidy, and to look costs less than to strip
        untidy = frame.select(_looks_untidy(pl.col(name), markers[name]) for name in markers)
        markers = {name: markers[name] for name in markers if untidy[0, name]}
    stripped = {name: pl.col(name).str.strip_chars() for name in markers}
    return frame.with_columns(
        pl.when(~text.is_in(markers[name])).then(text) for name, text in stripped.items()
    )


def _looks_untidy(text: pl.Expr, markers: list[str]) -> pl.Expr:
    anywhere = text.is_in(markers) | text.str.starts_with(" ") | text.str.ends_with(" ")
    return anywhere.any() | (text.head(1000).str.strip_chars() != text.head(1000)).any()


def _text(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    if raw.dtype == pl.String or raw.dtype.is_integer():
        return raw.cast(pl.String)
    codes, spellings = table.categories(column)
    return pl.Series(raw.name, [None, *spellings], pl.String).gather(codes + 1)


def _values(raw: pl.Series, table: Table, column: Column) -> pl.Series:
    if not column.missing:  # what is already of its kind need not pass through NumPy
        if column.kind == "boolean" and raw.dtype == pl.String:
            raw = vectors.plainly_boolean(raw)
        if column.kind == "boolean" and raw.dtype == pl.Boolean:
            return raw
        if column.kind == "date" and raw.dtype in (pl.Date, pl.Datetime) and not column.time_only:
            return raw.cast(pl.Datetime("us"))
        if (
            column.kind == "number"
            and raw.dtype.is_numeric()
            and isfinite((raw := raw.cast(pl.Float64)).sum())
        ):
            return raw
    values = pl.Series(raw.name, table.numbers(column), nan_to_null=True)
    if column.kind != "date":
        return values.cast(pl.Boolean) if column.kind == "boolean" else values
    moments = (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us"))
    return moments.dt.time() if column.time_only else moments

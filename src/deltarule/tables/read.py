"""From a file to a typed frame: whole for training, or a batch at a time for prediction."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import filterfalse, takewhile
from math import isfinite
from os import PathLike
from typing import IO, Any, NamedTuple

import polars as pl

from deltarule.engine.simd.threads import in_parallel
from deltarule.support.errors import InputError
from deltarule.support.files import FilePath
from deltarule.tables import cells, vectors
from deltarule.tables.guess import guess_schema
from deltarule.tables.io.formats import raw_frames
from deltarule.tables.io.layout import UNNAMED
from deltarule.tables.io.rows import joined, rows_equal
from deltarule.tables.io.source import Scan
from deltarule.tables.options import ReadOptions
from deltarule.tables.schema import Column, Schema, locate, require
from deltarule.tables.table import Table

Source = FilePath | IO[bytes] | pl.LazyFrame
_LONG = 100_000  # rows


class Reading(NamedTuple):
    frame: pl.DataFrame
    schema: Schema
    notes: list[str]  # what was skipped or counted as missing


def read_table(
    source: Source, *, schema: Schema | None = None, as_text: Iterable[str] = (), **options: Any
) -> pl.DataFrame:
    r"""Read a table as it was saved: delimited text, Parquet, Feather, ARFF, JSON Lines or a workbook.

    Parameters
    ----------
    source : path, binary stream or polars.LazyFrame
        A file, which may be compressed; a folder of Parquet files; or "-" for standard input.
    schema : Schema, optional
        A model's ``schema``, to read the file as its training file was read.
    as_text : iterable of str
        Columns to return as they are spelled.
    **options
        Each overrules a guess: ``separator`` (a character, "tab" or "space"), ``decimal`` ("." or ","),
        ``encoding``, ``header`` (bool), ``quotes`` (bool), ``skip_rows``, ``sheet`` (a name, or a number
        from 1), ``missing`` and ``not_missing`` (markers), ``day_first`` (bool), and ``kinds`` (a mapping
        from names to "number", "category", "text", "boolean", "date" or "unused").

    Returns
    -------
    polars.DataFrame
        Typed columns, with null for missing cells. A warning names whatever was skipped.

    Raises
    ------
    InputError
        If the file is no table, or can be read in two ways. The message names the option that settles it.

    Examples
    --------
    >>> import io
    >>> read_table(io.BytesIO(b"price;code\n1.250,5;007\n980;120\n")).rows()
    [(1250.5, '007'), (980.0, '120')]
    """
    reading = read_with_schema(source, ReadOptions(**options), schema, as_text=as_text)
    for note in reading.notes:
        warnings.warn(note, stacklevel=2)
    return reading.frame


def read_with_schema(
    source: Source,
    options: ReadOptions,
    schema: Schema | None = None,
    targets: Iterable[str] = (),
    as_text: Iterable[str] = (),
) -> Reading:
    """The whole table, what its columns are, and notes for the user.

    Columns that are named in `targets` or `as_text` and that a given `schema` lacks are guessed and added.
    """
    scan = Scan(name_of(source), options, schema, tuple(as_text), whole=True)
    return reading_of(joined(list(raw_frames(source, scan)), scan), scan, tuple(targets))


def reading_of(frame: pl.DataFrame, scan: Scan, targets: tuple[str, ...], first_row: Any = 1) -> Reading:
    """From raw cells. `first_row` numbers the rows, as for a `Table`."""
    options = scan.options
    # Spreadsheets put semicolons between cells where the comma is the decimal mark, but not only there.
    likely = scan.decimal or (None if scan.separator == ";" else ".")
    if scan.schema is None:
        frame = _without_margins(frame, scan)
        schema = guess_schema(Table(frame, first_row), options.kinds, targets, options, likely)
        schema = replace(schema, header=scan.heading != [], code_page=scan.code_page)
    else:
        frame = _renamed(frame, scan.schema)
        named = require([*targets, *scan.as_text], frame.columns).values()
        extra = frame.select(name for name in dict.fromkeys(named) if name not in scan.schema.by_name)
        guessed = guess_schema(Table(extra), None, extra.columns, options, likely)
        schema = replace(scan.schema, columns=scan.schema.columns + guessed.columns)
    for name in (c.name for c in schema.used if c.name in scan.respelled and c.kind in ("category", "text")):
        raise InputError(f'column "{name}" has numbers and, far down, text; give --kind "{name}=category"')
    remarks = list(_remarks(frame, schema, targets, first_row))
    return Reading(converted(frame, schema, scan, first_row), schema, scan.all_notes() + remarks)


def read_batches(
    source: Source,
    options: ReadOptions,
    schema: Schema,
    as_text: Iterable[str] = (),
    tell: Callable[[str], None] = warnings.warn,
    first_row: int = 1,
) -> Iterator[pl.DataFrame]:
    """The schema's used columns and those in `as_text`, one row for each row of the table.

    At the end, `tell` hears what was skipped.
    """
    scan = Scan(name_of(source), options, schema, tuple(as_text), whole=False)
    for raw in raw_frames(source, scan):
        frame = _renamed(raw, schema)
        wanted = schema.used_names.union(require(scan.as_text, frame.columns).values())
        frame = frame[[name for name in frame.columns if name in wanted]]
        yield converted(frame, scan.schema or schema, scan, first_row)
        first_row += frame.height
    for note in scan.all_notes():
        tell(note)


def name_of(source: Source) -> str:
    name = str(source) if isinstance(source, str | PathLike) else "the input"
    return "standard input" if name == "-" else name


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

    return pl.DataFrame(in_parallel(convert, list(frame), pl.thread_pool_size() if len(frame) > _LONG else 1))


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


def _renamed(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The frame with the schema's spelling of the names."""
    require([column.name for column in schema.used], frame.columns)
    found = locate(schema.names, frame.columns)
    return frame.rename({spelling: name for name, spelling in found.items() if spelling != name})


def _without_margins(frame: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """Leave out columns that have neither a name nor a value. Without a header, only those at the end."""
    unnamed = frame.columns[:0:-1] if scan.heading == [] else [n for n in frame.columns if UNNAMED in n]
    select = takewhile if scan.heading == [] else filter
    empty = list(select(lambda name: rows_equal(frame[[name]], [""]).all(), unnamed))
    scan.tally["skipped {} without a name", "empty column"] += len(empty)
    return frame.drop(empty)


def _remarks(frame: pl.DataFrame, schema: Schema, targets: tuple[str, ...], first_row: Any) -> Iterator[str]:
    """The cells that were not read as they stand, or that kept their column from being numbers."""
    texts, labels = frame.select(pl.col(pl.String)), locate(targets, frame.columns).values()
    table = Table(texts, first_row)
    for text in texts:
        column, found = schema.by_name.get(text.name, Column(text.name, "unused")), {}
        if column.kind != "unused" and column.strays:
            found["count as missing"] = text.str.strip_chars().is_in(column.strays)
        if column.kind == "number":
            found["count as their bounds"] = text.str.contains(f"^ *[{cells.BOUNDS}]")
        if column.kind == "category" and text.name in labels:
            markers = cells.missing_in(column) - {"", *column.missing}
            found["count as missing, unless named with --not-missing"] = text.is_in(markers)
        elif column.kind == "category" or column.reason == "ID":
            spellings = table.slice(0, 1000).categories(column).spellings[:100]
            if 0 < len(words := list(filterfalse(cells.is_value, spellings))) < len(spellings) / 2:
                found["make it text, unless named with --missing"] = text.is_in(words)
        for effect, where in found.items():
            if where.any():
                shown = table.show(column, where.fill_null(False).to_numpy())
                yield f"in column {text.name!r} these cells {effect}: {shown}"

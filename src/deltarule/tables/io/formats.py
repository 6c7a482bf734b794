"""Any supported file as frames of raw cells, told apart by content rather than by name."""

import io
import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from deltarule.support import limits
from deltarule.support.errors import InputError
from deltarule.tables.io import records, rows
from deltarule.tables.io.delimited import read_delimited
from deltarule.tables.io.source import Scan, blocks, opened
from deltarule.tables.io.workbook import read_workbook
from deltarule.tables.schema import distinct_names
from deltarule.tables.table import check_width

_CELLS_IN_BATCH = 2_000_000
_NO_TABLES = {
    rb"(?s).{257}ustar": "a tar archive",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF document or a picture",
    rb"SQLite f|\x93NUMPY|\x80[\x02-\x05]|\x89HDF": "an SQLite, NumPy, pickle or HDF5 file",
    rb"<stata_dta>|\$FL[23]|HEADER RECORD\*|RD[XA]\d\n|X\n\0": "a Stata, SPSS, SAS or R file",
    rb"(?i)\s*(<(!doctype|!--|\?xml|html|head|meta|body|table|div|style)|MIME-Version)": "HTML or XML",
    rb"\s*\[\s*\[": "a JSON array of arrays",
    rb"(?:[^\x01-\x08\x0e-\x19]*+[\x01-\x08\x0e-\x19]){20}": "binary data",
}


def raw_frames(source: Any, scan: Scan) -> Iterator[pl.DataFrame]:
    """The file's rows of data, a frame at a time."""
    # Without this, Polars panics at a zone such as +05:30. Its moments are in UTC whatever the zone.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    is_folder, frame = isinstance(source, str | os.PathLike) and Path(source).is_dir(), None
    source, files = parts_in(Path(source)) if is_folder else (source, 0)
    try:
        frames = _columnar(source, scan, files) if hasattr(source, "collect") else _by_content(source, scan)
        for frame in filter(len, frames):
            yield frame
    except UnicodeError as error:
        encoding = getattr(error, "encoding", scan.options.encoding)
        raise InputError(f"{scan.name} is not {encoding} text throughout; give --encoding") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        fault = "is damaged" if isinstance(error, pl.exceptions.ComputeError) else "cannot be read"
        raise InputError(f"{scan.name} {fault}: {str(error).splitlines()[0]}") from error
    if frame is None:
        raise InputError(f"{scan.name} has no rows of data")


def _by_content(source: Any, scan: Scan) -> Iterator[pl.DataFrame]:
    with opened(source, scan.name) as stream:
        start = stream.peek(2000)[:2000]
        if start.startswith((b"PAR1", b"ARROW1")):
            lazy, files = (pl.scan_parquet, 1) if start.startswith(b"PAR1") else (pl.scan_ipc, 0)
            place = stream.name if stream.seekable() else stream.read()
            yield from _columnar(lazy(place, glob=False), scan, files)
        elif start.startswith(b"\xff\xff\xff\xff"):
            yield from _columnar(pl.read_ipc_stream(stream.read()).lazy(), scan)
        elif start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            yield from rows.of_data([read_workbook(stream.read(), scan)], scan)
        else:
            yield from _text(stream, start.removeprefix(b"\xef\xbb\xbf"), scan)


def _text(stream: io.BufferedReader, start: bytes, scan: Scan) -> Iterator[pl.DataFrame]:
    start = start.decode("utf-16", "ignore").encode() if start[:2] in (b"\xff\xfe", b"\xfe\xff") else start
    for what in (what for pattern, what in _NO_TABLES.items() if re.match(pattern, start)):
        raise InputError(f"{scan.name} is {what}, and is not CSV or any other table that can be read")
    size, text = os.fstat(stream.fileno()).st_size if stream.seekable() else 0, blocks(stream, scan)
    text = chain([first := next(text, b"")], text)
    scan.whole |= bool(records.ARFF.match(first) or records.JSON.match(first))
    _check_fits(2 * size, scan)
    if records.ARFF.match(first):
        yield records.read_arff(b"".join(text).decode(), scan)
    elif records.JSON.match(first):
        yield rows.typed(records.read_json(b"".join(text).decode(), scan), scan)
    else:
        for frame in rows.of_data(read_delimited(text, scan), scan):
            _check_fits(16 * int(frame.estimated_size()) * (not size), scan)  # as it comes
            yield frame


def _check_fits(size: int, scan: Scan) -> None:
    limits.check_memory(size * scan.whole, f"reading {scan.name}", "use fewer rows or columns")


def parts_in(folder: Path) -> tuple[pl.LazyFrame, int]:
    """The Parquet files in a folder, part 2 before part 10. Subfolders such as year=2026 add a column."""
    found = [path for path in folder.rglob("*") if path.suffix.lower() in (".parquet", ".parq", ".pq")]
    parts = [path for path in found if not re.search(r"(^|/)[._]", path.relative_to(folder).as_posix())]
    if not parts or (folder / "_delta_log").exists():  # a Delta table's files hold its deleted rows too
        raise InputError(f"{folder} is a folder, but not of plain Parquet files; give the name of a file")
    parts.sort(key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)))
    nested = any("=" in str(path.parent.relative_to(folder)) for path in parts)
    return pl.scan_parquet(parts, glob=False, hive_partitioning=nested), len(parts)


def _columnar(lazy: pl.LazyFrame, scan: Scan, files: int = 0) -> Iterator[pl.DataFrame]:
    types = lazy.collect_schema()
    check_width(len(types))
    if periods := [name for name, dtype in types.items() if "pandas.period" in str(dtype)]:
        raise InputError(f'column "{periods[0]}" holds pandas periods; save them with .dt.to_timestamp()')
    lazy = lazy.with_columns(pl.selectors.datetime().cast(pl.Datetime("us")))
    count = lazy.select(pl.len()).collect().item() if scan.whole or (files and not scan.schema) else 0
    _check_fits(8 * len(types) * count, scan)
    step = count + 1 if scan.whole else _CELLS_IN_BATCH // max(1, len(types))
    # Streaming would hold several row groups, which in long Parquet files can be large. A slice holds none.
    slices = (lazy.slice(start, 4 * step).collect().iter_slices(step) for start in range(0, count, 4 * step))
    by_slices = scan.whole or count > step * max(files - 1, 0)
    for frame in chain.from_iterable(slices) if by_slices else lazy.collect_batches(chunk_size=step):
        frame.columns = distinct_names(frame.columns)
        yield frame

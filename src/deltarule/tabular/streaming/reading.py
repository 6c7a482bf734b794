"""Reading a table once: all of it if it fits, and else a sample, while every row goes to scratch files."""

import sys
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from time import monotonic

import numpy as np
import polars as pl
from xxhash import xxh3_64

from deltarule.support.progress import SECONDS_BETWEEN_LINES
from deltarule.tables.guess import guess_schema
from deltarule.tables.io.formats import raw_frames
from deltarule.tables.io.rows import joined
from deltarule.tables.io.source import Scan
from deltarule.tables.options import ReadOptions
from deltarule.tables.read import Reading, Source, converted, name_of, reading_of
from deltarule.tables.schema import Schema, locate
from deltarule.tables.table import Table
from deltarule.tabular.streaming.sampling import Sample, Sampler
from deltarule.tabular.streaming.workspace import Workspace

# At the peak of a fit in memory, beside the table itself.
_BYTES_OF_A_CELL, _BYTES_OF_A_ROW = 36, 400
_FEWEST_SAMPLE_ROWS = 1 << 10
_MOST_SAMPLE_ROWS = 1 << 19  # more would only lengthen the part of a fit that runs on one core


@dataclass
class Spool:
    """A whole table as it was read, with a file for each batch."""

    sample: Sample
    schema: Schema
    scan: Scan
    files: list[tuple[Path, range]]  # with the places of their rows
    digest: str

    @property
    def rows(self) -> int:
        return self.files[-1][1].stop

    def take(self, batch: int) -> tuple[pl.DataFrame, np.ndarray]:
        """A batch in the schema's kinds, and the places of its rows. Its file is deleted."""
        path, places = self.files[batch]
        raw = pl.read_ipc(path.read_bytes(), columns=self.schema.names)
        path.unlink()
        return converted(raw, self.schema, self.scan, places.start + 1), np.arange(places.start, places.stop)


def read_within(
    workspace: Workspace, source: Source, options: ReadOptions, named: tuple[str, ...], as_text: Sequence[str]
) -> tuple[Reading, Spool | None]:
    """As `read_with_schema`. The first of the `named` columns is the target."""
    scan = Scan(name_of(source), options, None, tuple(as_text), whole=False)
    frames, held, size = raw_frames(source, scan), deque[pl.DataFrame](), 0
    for frame in frames:
        held.append(frame)
        size += int(frame.estimated_size()) + len(frame) * (_BYTES_OF_A_CELL * frame.width + _BYTES_OF_A_ROW)
        if not workspace.holds(size) and (rows := sum(map(len, held))) > 2 * _FEWEST_SAMPLE_ROWS:
            break
    else:
        return reading_of(joined(list(held), scan), scan, named), None

    # A power of two, so that a little more or less of free memory seldom changes the model.
    fitting = max(int(rows * workspace.memory_for_rows / size / 1.5), _FEWEST_SAMPLE_ROWS)
    categories = [name for name, kind in options.kinds.items() if kind == "category"]
    sampler = Sampler(
        min(1 << fitting.bit_length() - 1, _MOST_SAMPLE_ROWS),
        scan,
        *(locate(names, frame.columns).values() for names in (named[:1], categories)),
    )
    earlier = (held.popleft() for _ in range(len(held)))
    files, digest = _spooled(chain(earlier, frames), sampler, workspace)
    sample = sampler.sample()
    reading = reading_of(sample.frame, scan, named, sample.places + 1)
    schema = _without_counters(reading.schema, sample, [*named, *options.kinds])
    spool = Spool(sample._replace(frame=reading.frame), schema, scan, files, digest)
    return reading._replace(schema=schema), spool


def _spooled(
    frames: Iterator[pl.DataFrame], sampler: Sampler, workspace: Workspace
) -> tuple[list[tuple[Path, range]], str]:
    files: list[tuple[Path, range]] = []
    digest, told = xxh3_64(), monotonic()
    for frame in frames:
        workspace.check_room(frame.estimated_size())
        path = workspace.scratch / f"read-{len(files)}.arrow"
        files.append((path, range(sampler.rows, sampler.rows + len(frame))))
        frame.write_ipc(path, compression="lz4")
        sampler.add(frame)
        plain = frame.select(~pl.selectors.nested()).with_columns(pl.selectors.categorical().cast(pl.String))
        digest.update(plain.hash_rows().to_numpy().tobytes())
        if workspace.verbose and monotonic() - told > SECONDS_BETWEEN_LINES:
            print(f"Reading: {sampler.rows:,} rows so far", file=sys.stderr, flush=True)
            told = monotonic()
    return files, digest.hexdigest()


def _without_counters(schema: Schema, sample: Sample, kept: Sequence[str]) -> Schema:
    """A column that counts the table's rows does not count the sample's, so it has passed for a number."""
    kept, counters = list(locate(kept, schema.names).values()), {}
    for column in schema.used:
        values = sample.frame[column.name]
        if column.name not in kept and column.kind == "number" and values.dtype.is_numeric():
            firsts = values.to_numpy() - sample.places
            if (firsts == firsts[0]).all():
                counters[column.name] = firsts[0] + np.arange(100)
    if not counters or len(counters) == len(schema.used) - 1:
        return schema
    guessed = {c.name: c for c in guess_schema(Table(counters | {"other": np.arange(100) / 3})).columns}
    return replace(
        schema, columns=tuple(guessed[c.name] if c.name in counters else c for c in schema.columns)
    )

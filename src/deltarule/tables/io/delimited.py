"""Text with commas, semicolons, tabs, bars or spaces between its cells."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from statistics import multimode
from typing import Any

import numpy as np
import polars as pl

from deltarule.engine.simd.threads import one_ahead
from deltarule.support.errors import InputError, counted
from deltarule.tables import cells
from deltarule.tables.io.layout import BLANK, SAMPLE_ROWS, Row, find_layout, is_word
from deltarule.tables.io.rows import plain_columns
from deltarule.tables.io.source import Scan, count

_SPACE, _GAP = " ", "  "  # any run of spaces and tabs; a run of two or more, where cells hold single ones
_ONE_COLUMN = "\x1f"
_DELIMITERS = "\t;|,"  # in order of preference: the later ones also stand inside cells


def read_delimited(blocks: Iterator[bytes], scan: Scan) -> Iterator[pl.DataFrame]:
    """A frame for each block: in `scan.types` if they fit it, and else all text."""
    lines, skipped = list(io.StringIO(next(blocks, b"").decode(), newline="")), scan.options.skip_rows or 0
    scan.separator = scan.options.separator or _find_separator(lines[skipped : skipped + SAMPLE_ROWS], scan)
    sample = list(islice(_split(lines, scan.separator, scan), skipped + SAMPLE_ROWS))
    names, start = find_layout([row or lines[span[0]].split(scan.separator) for span, row in sample], scan)
    numbers = [column.name for column in scan.schema.used if column.kind == "number"] if scan.schema else []
    parser = _BlockParser(names, scan, sample[start - 1][0].stop if start else 0)
    scan.types = parser.text | dict.fromkeys(plain_columns(names, scan).intersection(numbers), pl.Float64())
    blocks = chain(["".join(lines[parser.line :]).encode()], blocks)
    jobs = (partial(parser.by_polars, block, {**scan.types}) for block in blocks)
    for block, frame, line_count in one_ahead(jobs, pl.thread_pool_size()):
        yield frame if line_count else parser.by_python(block)
        parser.line += line_count


def _find_separator(lines: list[str], scan: Scan) -> str:
    """The separator that gives the most rows the same number of cells."""
    lines = [line for line in lines if line.strip("\r\n ")] or [""]
    if told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return told[1]
    agreement = {}
    for mark in (*_DELIMITERS, _SPACE, _GAP):
        widths = [len(row or lines[span[0]].split(mark)) for span, row in _split(lines, mark, scan)]
        usual = max(multimode(widths[len(widths) // 2 :]))
        agreement[mark] = widths.count(usual) / len(widths) if usual > 1 else 0
    delimiter, spaces = (max(marks, key=agreement.__getitem__) for marks in (_DELIMITERS, (_SPACE, _GAP)))
    below = [text for line in lines[1:] if (text := line.strip()) not in cells.MISSING]
    one_value = below and not set(lines[0]) & set(_DELIMITERS) and all(map(cells.is_value, below))
    if one_value and (agreement[_SPACE] < 1 or cells.is_date(below[-1])):  # as 1,5 or 3 May 2020
        return _ONE_COLUMN
    body = re.sub('".*?"', "", "".join(lines[len(lines) // 2 :]))
    if not agreement[delimiter]:
        numeric = any(map(cells.is_value, lines[-1].split())) and len(lines[0].split()) > 1
        return spaces if agreement[spaces] >= (0.6 if numeric else 1) else _ONE_COLUMN
    aligned = delimiter == "\t" and all(re.search(r"[\d.?]  +[-\d?]", line) for line in body.splitlines())
    only_decimals = not re.search(r"[;|\t]|(?<!\d),|,(?!\d)", body)
    lead = agreement[spaces] - agreement[delimiter]
    return spaces if (only_decimals and lead > 0) or (aligned and lead >= 0) else delimiter


def _split(lines: list[str], separator: str, scan: Scan) -> Iterator[tuple[range, Row | None]]:
    """The lines that each row takes up, and its cells. A line whose quote is never closed gives None."""
    if separator in (_SPACE, _GAP):
        gap, separator = (r"\s\s+", "\t") if separator == _GAP else ("\t", " ")
        lines = [re.sub(gap, separator, line.strip()) + "\n" for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 28))
    quote, at = None if scan.options.quotes is False else '"', 0
    read = partial(csv.reader, delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    while at < len(lines):
        start, reader, mended = at, read(map(lines.__getitem__, range(at, len(lines)))), None
        try:
            for row in reader:
                yield range(at, at := start + reader.line_num), row
        except csv.Error:
            with suppress(csv.Error):
                mended = next(read([_with_proper_quotes(lines[at], re.escape(separator))]))
            yield range(at, at := at + 1), mended


def _with_proper_quotes(line: str, mark: str) -> str:
    r"""Mends "say \"hi\"", spaces after a closing quote, and a cell that only starts with a quotation."""
    line = re.sub(r'\\(["\\])', lambda match: match[1].replace('"', '""'), line)
    line = re.sub(rf'" +(?={mark}|\r?$)', '"', line)
    loose = rf'(?:^|(?<={mark}))"[^"{mark}]*"[^"{mark}\r\n][^{mark}\r\n]*'
    return re.sub(loose, lambda match: '"' + match[0].replace('"', '""') + '"', line)


def _has_padded_number(block: bytes, separator: str) -> bool:
    """Whether a cell may start with 0 and another digit. It looks at pieces that fit in the cache."""
    text, (mark, quote, zero, colon) = np.frombuffer(block, np.uint8), f'{separator}"0:'.encode()
    for piece in (text[start : start + (1 << 17) + 3] for start in range(0, len(text), 1 << 17)):
        begins = ((piece[:-3] <= quote) | (piece[:-3] == mark)) & (piece[1:-2] == zero)
        if (begins & (piece[2:-1] - zero < 10) & (piece[3:] != colon)).any():
            return True
    return bool(re.match(rb"0\d", block) or re.fullmatch(rb"[^\d.]0\d", block[-3:]))


class _BlockParser:
    """Polars parses a block if its rows plainly account for all its lines. Else the standard library does."""

    def __init__(self, names: list[str], scan: Scan, line: int) -> None:
        self.scan, self.separator, self.line, self.first_short = scan, scan.separator, line, 0
        self.text: dict[str, pl.DataType] = dict.fromkeys(names, pl.String())

    def by_polars(self, block: bytes, known: dict[str, pl.DataType]) -> tuple[bytes, pl.DataFrame, int]:
        quoted = self.scan.options.quotes is not False and b'"' in block
        spaced = quoted and f'{self.separator} "'.encode() in block[:100_000]
        loose = spaced or (quoted and (count(block, '"') % 2 or (b"\\" in block and b'\\"' in block)))
        if pl.Int64 in known.values() and _has_padded_number(block, self.separator):  # 007 may be a code
            known = {name: pl.String() if dtype == pl.Int64 else dtype for name, dtype in known.items()}
        # With decimal commas Polars would take the thousands point of 1.234 for a decimal one.
        attempts = [self.text] if self.scan.decimal == "," and b"." in block else [known, self.text]
        for types in () if loose or self.separator in (_SPACE, _GAP) else attempts:
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                comma = self.scan.decimal == "," and self.separator != ","
                dialect: Any = {"separator": self.separator, "quote_char": '"' if quoted else None}
                frame = pl.read_csv(block, has_header=False, schema=types, decimal_comma=comma, **dialect)
                return block, frame, self._lines_accounted_for(block, frame, quoted)
        return block, pl.DataFrame(), 0

    def _lines_accounted_for(self, block: bytes, frame: pl.DataFrame, quoted: bool) -> int:
        """0 if Polars has padded a short row or a blank line, or if a cell may hold whole rows."""
        gaps, texts = frame.width - 1, frame.select(pl.col(pl.String)) if quoted else ()
        if frame[:, -1].has_nulls():
            inside = sum(text.str.count_matches(self.separator, literal=True).sum() for text in texts)
            if count(block, self.separator) - inside != frame.height * gaps:
                return 0
        lines = count(block, "\n") + (block[-1:] != b"\n") if quoted else frame.height
        for text in texts if lines > frame.height else ():
            breaks, marks = (text.str.count_matches(mark, literal=True) for mark in ("\n", self.separator))
            if ((breaks > 0) & (marks == breaks * gaps)).any():
                return 0
        return lines

    def by_python(self, block: bytes) -> pl.DataFrame:
        lines, rows, width = list(io.StringIO(block.decode(), newline="")), [], len(self.text)
        for span, row in _split(lines, self.separator, self.scan):
            line = self.line + span.start + 1
            if row is None or (len(span) > 1 and self._are_rows(lines[span.start : span.stop])):
                fault = f"takes in the next {counted(len(span) - 1, 'row')}" if row else "never closes"
                raise InputError(
                    f"a quote opens on line {line:,} of {self.scan.name} and {fault}; give --no-quotes if "
                    "quotes are plain text in this file" + (", or else --quotes" if row else "")
                )
            if len(row) == width:
                rows.append(row)
            elif len(row) > 1 or "".join(row).strip() or width == 1:
                rows.append(self._fitted(row, line))
            else:
                self.scan.tally["skipped {}", "blank line"] += 1
        self.line += len(lines)
        return pl.DataFrame(rows, self.text, orient="row")

    def _are_rows(self, lines: list[str]) -> bool:
        """Whether the lines that a quoted cell runs over would each be a row of the table."""
        rows, values = [line.split(self.separator) for line in lines], self.scan.value_columns
        if self.scan.options.quotes or any(len(row) != len(self.text) or len(row) == 1 for row in rows):
            return False
        words = any(is_word(row[at].strip(BLANK + '"'), self.scan) for row in rows for at in values)
        return not words and bool(values or len(rows) > 2 or self.separator == "\t")

    def _fitted(self, row: Row, line: int) -> Row:
        width = len(self.text)
        if "".join(row[width:]).strip(BLANK) or self.separator in (_SPACE, _GAP):
            raise InputError(
                f"line {line:,} of {self.scan.name} has {counted(len(row), 'cell')} where the table has "
                f"{counted(width, 'column')}; put quotes round text that holds the separator, or give "
                "--separator or --skip-rows"
            )
        if len(row) < width and any(row):
            self.first_short = self.first_short or line
            note = f"{{}} had too few cells, first on line {self.first_short:,}; the rest count as missing"
            self.scan.tally[note, "row"] += 1
        return (row + [""] * width)[:width]

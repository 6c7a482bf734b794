"""Where the table starts among a file's first rows, and what its columns are called."""

import re
from itertools import pairwise, zip_longest
from statistics import median_high, mode

from deltarule.support.errors import InputError, counted
from deltarule.tables import cells
from deltarule.tables.io.source import Scan
from deltarule.tables.schema import distinct_names, fold
from deltarule.tables.table import check_width

Row = list[str]

SAMPLE_ROWS = 200
UNNAMED = "unnamed "
BLANK = cells.PADDING + ",;"  # a spreadsheet that saves a file again pads it with its own separator
_COLUMNS_JUDGED = 300
_UNIT = re.compile(
    r"[(\[].*[)\]]|[-–—]+|.{0,8}[%$€£¥°µμ²³/^].{0,8}|[kMGmcdnu]?([gmslLWVAJNKtB]|Hz|Pa|Wh|bar|mol|cal)[23]?"
    r"|(?i:(year|month|week|day|hour|minute|second|unit|count|degree|met[er]+|mile|lb|yr|hr|min|sec|pc)s?)"
    r"|(?i:h|[CF]|deg ?[CF]?|ft|in|oz|mph|mpg|rpm|ppm|ppb|psi|hp|dB|mmHg|bpm|percent|USD|EUR|GBP|y+-m+-d+)"
)


def find_layout(rows: list[Row], scan: Scan) -> tuple[list[str], int]:
    """The columns' names and the first row of data. `scan` learns what else the first rows show."""
    check_width(max(map(len, rows), default=0))
    rows = [[cell.strip(BLANK) and cell.strip(cells.PADDING) for cell in row] for row in rows]
    filled = [at for at in range(scan.options.skip_rows or 0, len(rows)) if any(rows[at])]
    if not filled:
        raise InputError(f"{scan.name} is empty" + " below the skipped rows" * bool(scan.options.skip_rows))
    lower = [rows[at][:_COLUMNS_JUDGED] for at in filled[max(1, (len(filled) + 1) // 2) :][-9:]]
    scan.value_columns = [
        at
        for at, column in enumerate(zip_longest(*lower, fillvalue=""))
        if sum(map(_is_value, column)) > sum(is_word(cell, scan) for cell in column)
    ]
    top, header = _find_top(rows, filled, scan)
    if above := [at for at in filled if at < top]:
        title = " ".join(filter(None, rows[above[0]]))[:40]
        scan.notes.append(f"skipped {counted(len(above), 'row')} above the table, starting {title!r}")
    start = top + header
    if header and _holds_units(rows[start:], scan):
        scan.notes.append(f"skipped a row of units below the header: {' '.join(rows[start]).strip()[:40]!r}")
        start += 1
    scan.heading, data = rows[top:start], [row for row in rows[start:] if any(row)]
    judged = [cell for row in data for cell in row[:_COLUMNS_JUDGED]]
    scan.decimal = scan.decimal or cells.shown_decimal(judged)
    return _names(rows[top], data, scan) if header else _numbered(data, scan), start


def is_word(cell: str, scan: Scan) -> bool:
    absent = cell in cells.MISSING or cell in cells.MISSING_VALUE or cell in scan.options.missing
    return not (absent or _is_value(cell))


def _is_value(cell: str) -> bool:
    return cells.is_value(cell) or cell.lower() in ("true", "false", "yes", "no")


def _words_and_values(row: Row, scan: Scan) -> tuple[int, int]:
    """How many of each the row has in the columns of values. A word there is a name, or at least no value."""
    found = [row[at] for at in scan.value_columns if at < len(row)]
    return sum(is_word(cell, scan) for cell in found), sum(map(_is_value, found))


def _find_top(rows: list[Row], filled: list[int], scan: Scan) -> tuple[int, bool]:
    """The table's first row, and whether it is a header. No row below a full row of data can be."""
    header = scan.schema.header if scan.options.header is None and scan.schema else scan.options.header
    candidates = filled[:1] if scan.options.skip_rows is not None else filled
    if header and scan.schema:
        wanted = {fold(name) for name in scan.schema.names}
        matches = {at: len(wanted.intersection(map(fold, rows[at]))) for at in candidates[:50]}
        if any(matches.values()):
            return max(matches, key=matches.__getitem__), True
    usual = median_high(sum(map(bool, rows[at])) for at in filled[len(filled) // 2 :])
    ranks, gaps = {}, 0
    for above, at in pairwise([-1, *candidates]):
        (words, values), gaps = _words_and_values(rows[at], scan), gaps + (at > above + 1)
        names = len({rows[at][0], *filter(None, rows[at])})  # the corner above row names may be blank
        if names > usual / 2 and (words >= max(1, values) or not scan.value_columns):
            ranks[at] = (names, gaps)
        if sum(map(bool, rows[at])) >= usual and (values > 0 or not scan.value_columns):
            break
    top = max(ranks, key=ranks.__getitem__, default=at)
    if header is None:
        header = _is_header(rows[top], [rows[at] for at in filled if at > top], scan)
    for at in () if header else candidates:  # without a header, skip only what cannot be a row
        words, values = _words_and_values(rows[at], scan)
        short, lone = len(rows[at]) < len(rows[top]), sum(map(bool, rows[at])) == 1
        if at == top or not (words >= values if short else lone and words > values):
            return at, False
    return top, header


def _is_header(row: Row, below: list[Row], scan: Scan) -> bool:
    if not below:
        return not any(map(_is_value, row))
    words, values = _words_and_values(row, scan)
    if not words and not values:  # all text: names are not repeated in their columns
        columns = zip_longest(*below, fillvalue="")
        return sum(name in column for name, column in zip(row, columns, strict=False) if name) <= len(row) / 2
    if words >= values or (_counts_up(row, scan) and not any(_counts_up(other, scan) for other in below[:5])):
        return True
    if words:
        raise InputError(
            f"the first row of {scan.name} has both words and numbers above columns of numbers, so it may "
            "be names or data; say which with --header or --no-header"
        )
    return False


def _counts_up(row: Row, scan: Scan) -> bool:
    """Whether the row names its columns of numbers 0, 1, 2... or by years."""
    found = [row[at] for at in scan.value_columns if at < len(row) and not row[at][:1].isalpha()]
    if len(found) < 3 or not all(cell.isdecimal() and len(cell) < 6 for cell in found):
        return False
    first, steps = int(found[0]), {int(b) - int(a) for a, b in pairwise(found)}
    among_names = len(found) < len(scan.value_columns)
    return steps == {1} and (1900 < first < 2100 or among_names or (first == 0 and len(found) > 3))


def _holds_units(rows: list[Row], scan: Scan) -> bool:
    """Whether the first row has no value and little else than units, which the rows below do not repeat."""
    if len(rows) < 2 or len(rows[0]) < 2 or any(map(_is_value, rows[0])):
        return False
    found, below = {at: cell for at, cell in enumerate(rows[0]) if cell}, [r for r in rows if r != rows[0]]
    others = {at for at, cell in found.items() if not _UNIT.fullmatch(cell) or cell in cells.MISSING}
    repeated = any(row[at : at + 1] == [cell] for row in below for at, cell in found.items())
    values = set(scan.value_columns)
    return len(others) <= len(found) / 2 and others <= values and not (repeated or values.isdisjoint(found))


def _names(header: Row, data: list[Row], scan: Scan) -> list[str]:
    if data and all(len(row) == len(header) + 1 for row in data) and any(row[-1] for row in data):
        scan.notes.append("the header is one name short, so the first column is taken for row names")
        header = ["", *header]
    if data and not any(cell for row in data for cell in row[len(header) :]):
        header = header + [""] * (mode(map(len, data)) - len(header))
    given = [name or f"{UNNAMED}{at}" for at, name in enumerate(header, 1)]
    names = distinct_names(given)
    if renamed := sorted(set(names) - set(given)):
        scan.notes.append(f"renamed columns whose names clash to {', '.join(map(repr, renamed[:10]))}")
    return names


def _numbered(data: list[Row], scan: Scan) -> list[str]:
    """Columns are called 1, 2, 3..., unless they can only be a model's columns in order."""
    names, schema = [str(at + 1) for at in range(max(map(len, data)))], scan.schema
    if schema is None:
        scan.notes.append(f"found no header, so the columns are called 1 to {len(names)}")
        return names
    filled = max(at for row in data for at, cell in enumerate(row, 1) if cell)
    if set(schema.names) <= set(names) and filled <= (schema.width or filled):
        return names
    if filled <= len(schema.columns) <= len(names):
        return distinct_names(schema.names + [UNNAMED] * (len(names) - len(schema.columns)))
    raise InputError(
        f"{scan.name} has {counted(len(names), 'column')} and no header, and the model expects "
        f"{len(schema.columns):,}; give it the same columns as in training"
    )

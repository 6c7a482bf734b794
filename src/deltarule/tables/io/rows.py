"""Which rows of a text file or a sheet are data. A row is skipped only on evidence that it cannot be."""

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np
import polars as pl

from deltarule.tables import cells, vectors
from deltarule.tables.io.layout import BLANK, is_word
from deltarule.tables.io.source import Scan
from deltarule.tables.schema import locate

_FOOTER_ROWS = 12
_COLUMNS_SUMMED = 30
_TOTAL = re.compile(r"(?i)total|totaal|gesamt|\b(sum|summe|suma|somme|all|итого)\b|[合总總][計计]")
_MEAN = re.compile(r"(?i)\b(averages?|avg|mean|mittelwert|durchschnitt|moyenne|media|promedio)\b|平均")
_REMARK = re.compile(r"(?i)(sources?|notes?):|# ")


def of_data(frames: Iterable[pl.DataFrame], scan: Scan) -> Iterator[pl.DataFrame]:
    """The frames without empty rows, repeats of the header and footers, and with plain numbers typed."""
    held, earlier = pl.DataFrame(), []  # the frames, or their sums where they are not kept anyway
    for frame in _without_filler(frames, scan):
        if held.height and frame.height < _FOOTER_ROWS:  # a footer may start in the frame before
            frame = joined([held, frame], scan)
        elif held.height:
            yield (held := typed(held, scan))
            earlier.append(held if scan.whole else _sums_and_counts(held, scan))
        held = frame
    for end in range(max(held.height - _FOOTER_ROWS, 1), held.height):
        below = range(end, held.height)
        reasons = list(takewhile(bool, (_why_no_data(held, end, at, earlier, scan) for at in below)))
        if len(reasons) == len(below):
            scan.notes += [f"skipped a row below the table: {reason}" for reason in reasons]
            held = held.head(end)
            break
    yield typed(held, scan)


def _without_filler(frames: Iterable[pl.DataFrame], scan: Scan) -> Iterator[pl.DataFrame]:
    """Prediction keeps the empty rows that have data below them, so that its output lines up."""
    waiting = 0
    for frame in frames:
        for heading in scan.heading or () if frame.width > 1 else ():  # joined files bring theirs along
            if (repeats := rows_equal(frame, heading)).any():
                scan.tally["skipped {} of the header", "repeat"] += int(repeats.sum())
                frame = frame.filter(~repeats)
        empty = rows_equal(frame, [""] * frame.width)
        if empty.all() or scan.schema is None:
            waiting += int(empty.sum())
            yield from [] if empty.all() else [frame.filter(~empty) if empty.any() else frame]
        else:
            below = int(empty[::-1].argmin())
            scan.tally["kept {} above other rows", "empty row"] += waiting + int(empty.sum()) - below
            yield pl.concat([frame.clear(waiting)] * bool(waiting) + [frame.head(frame.height - below)])
            waiting = below
    scan.tally["skipped {}", "empty row"] += waiting


def rows_equal(frame: pl.DataFrame, wanted: list[str]) -> np.ndarray:
    """For each row, whether it has the wanted cells. "" stands for an empty one."""
    equal, pairs = np.ones(frame.height, bool), zip(frame.dtypes, range(frame.width), wanted, strict=False)
    for dtype, at, cell in sorted(pairs, key=lambda pair: isinstance(pair[0], pl.String)):  # cheapest first
        if dtype == pl.String:
            equal &= (frame[:, at].str.strip_chars(BLANK).fill_null("") == cell).to_numpy()
        else:
            equal &= not cell and frame[:, at].has_nulls() and frame[:, at].is_null().to_numpy()
        if not equal.any():
            break
    return equal


def _why_no_data(frame: pl.DataFrame, end: int, at: int, earlier: list, scan: Scan) -> str:
    """The evidence that row `at` is no data if the table stops at `end`, or ""."""
    row = {place: text for place, text in enumerate(map(vectors.spell, frame.row(at))) if text}
    place, label = next(((place, text) for place, text in row.items() if is_word(text, scan)), (0, ""))
    opening = remark[0] if (remark := _REMARK.match(label)) else label
    if label and frame[:end, place].cast(pl.String).str.starts_with(opening).any():
        label = ""  # the rows above have its like
    if not row or (label and len(row) == 1):
        no_value = place in scan.value_columns and frame.width > 1 and (remark or label.count(" ") > 1)
        apart = label in ("", "```") or (remark and (frame.width > 2 or at > end))
        return repr(label[:40]) if no_value or apart else ""
    unnamed = at == frame.height - 1 and (label or len(row) < frame.width)
    if not (unnamed or _TOTAL.search(label) or _MEAN.search(label)):
        return ""
    values, filled = _sums_and_counts(frame.slice(at, 1), scan)
    earlier[:] = [each if isinstance(each, np.ndarray) else _sums_and_counts(each, scan) for each in earlier]
    sums, counts = sum(earlier, _sums_and_counts(frame.head(end), scan))
    rounding = np.where(counts < 5, 1e-9, 1e-3)  # many rounded cells may miss their rounded sum
    are_sums = (filled * counts > 1) & (abs(values - sums) < rounding * abs(sums))
    are_means = (filled * counts > 1) & np.isclose(values * counts, sums, rtol=0.02, atol=0)
    no_accidents = np.count_nonzero(are_sums & (counts >= 5) & (abs(sums) >= 20))
    most = 2 * np.count_nonzero(are_sums | are_means) + bool(no_accidents) > filled.sum()
    if most and are_sums.any() and (_TOTAL.search(label) or no_accidents >= min(2, filled.sum())):
        return f"{label[:40]!r} holds the sums of the columns"
    return f"{label[:40]!r} holds the means of the columns" if most and _MEAN.search(label) else ""


def _sums_and_counts(frame: pl.DataFrame, scan: Scan) -> np.ndarray:
    """Of each of the first columns of values, whatever unit its numbers are written with."""
    mark, totals = scan.decimal or ".", []
    for column in [frame[:, at] for at in scan.value_columns[:_COLUMNS_SUMMED] if at < frame.width]:
        if column.dtype == pl.String and any(cells.is_number(text or "") for text in column.head(20)):
            column = vectors.plainly_typed(column, mark)
            if column.dtype == pl.String:
                digits = column.str.replace_all(f"[^0-9{mark}-]", "").str.replace(",", ".")
                column = digits.cast(float, strict=False)
        totals.append((column.sum(), column.count()) if column.dtype.is_numeric() else (0, 0))
    return np.array(totals, float).reshape(-1, 2).T


def plain_columns(names: list[str], scan: Scan) -> set[str]:
    """The columns in which Polars' plain numbers and dates mean what they would mean to the model."""
    used, mark = scan.schema.used if scan.schema else (), scan.decimal or "."
    kinds = {column.name: column.kind for column in used} or scan.options.kinds
    others = [name for name, kind in kinds.items() if kind not in ("number", "date")]
    others += [each.name for each in used if each.unit == "%" or (scan.separator and each.decimal != mark)]
    return set(names).difference(locate([*scan.as_text, *others], names).values())


def typed(frame: pl.DataFrame, scan: Scan) -> pl.DataFrame:
    """Text as numbers and dates where it is in their plainest spelling. Later rows are parsed so at once."""
    plain, columns = plain_columns(frame.columns, scan), frame.get_columns()
    for at, text in enumerate(columns):
        if text.name in plain and isinstance(text.dtype, pl.String):
            columns[at] = column = vectors.plainly_typed(text, (scan.separator and scan.decimal) or ".")
            direct = column.dtype.is_numeric() and column.null_count() == text.null_count()
            scan.types[text.name] = column.dtype if direct else pl.String()
    return pl.DataFrame(columns)


def joined(frames: list[pl.DataFrame], scan: Scan) -> pl.DataFrame:
    """One frame, in which a column whose parts differ in kind is text throughout."""
    for name, *types in zip(frames[0].columns, *(frame.dtypes for frame in frames), strict=True):
        if len(set(types)) > 1 and not all(dtype.is_numeric() for dtype in types):
            scan.respelled.update(name for dtype in types if dtype in (pl.Float64, pl.Datetime))
            text = pl.col(name).cast(pl.String).str.replace(".", scan.decimal or ".", literal=True)
            frames = [part if part[name].dtype == pl.String else part.with_columns(text) for part in frames]
    return pl.concat(frames, how="vertical_relaxed", rechunk=False)

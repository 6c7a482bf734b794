"""Splitting lines into cells, and finding the separator that does so."""

import csv
import re
from collections import Counter
from collections.abc import Iterator

from deltarule.tables import cells

SPACE = " "  # any run of spaces and tabs
GAP = "  "  # a run of two or more, where cells hold single ones
ONE_COLUMN = "\x1f"
_DELIMITERS = "\t;|,"  # in order of preference: the later ones also stand inside cells


def split_rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row, after the number of the line on which it ends."""
    if separator == GAP:
        lines = [re.sub(r"\s\s+", "\t", line.strip()) + "\n" for line in lines]
    elif separator == SPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 28))
    reader = csv.reader(lines, delimiter="\t" if separator == GAP else separator, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def find_separator(lines: list[str]) -> str:
    """The separator that gives the most rows the same number of cells."""
    lines = [line for line in lines if line.strip("\r\n ")]
    if not lines:
        return ONE_COLUMN
    if told := re.fullmatch(r'"?sep=(.)"?\s*', lines[0]):
        return told[1]
    agreement = {mark: _agreement(lines, mark) for mark in (*_DELIMITERS, SPACE, GAP)}
    delimiter = max(_DELIMITERS, key=agreement.__getitem__)
    spaces = max(SPACE, GAP, key=agreement.__getitem__)
    body = [re.sub('".*?"', "", line).strip("\r\n ") for line in lines[len(lines) // 2 :]]
    if _is_one_column(lines, body[-1], agreement[SPACE]):
        return ONE_COLUMN
    if agreement[delimiter]:
        aligned = delimiter == "\t" and all(re.search(r"[\d.?]  +[-\d?]", line) for line in body)
        only_decimals = not any(re.search(r"[;|\t]|(?<!\d),|,(?!\d)", line) for line in body)
        better = agreement[spaces] > agreement[delimiter] and only_decimals
        return spaces if better or (aligned and agreement[spaces] >= agreement[delimiter]) else delimiter
    numeric = any(map(cells.is_value, lines[-1].split())) and len(lines[0].split()) > 1
    return spaces if agreement[spaces] >= (0.6 if numeric else 1) else ONE_COLUMN


def _is_one_column(lines: list[str], last: str, spaced: float) -> bool:
    """Whether each line below a name is one value, however it might be split: 1,5 or 3 May 2020."""
    below = [line.strip() for line in lines[1:]]
    if any(mark in lines[0] for mark in _DELIMITERS) or (spaced == 1 and not cells.is_date(last)):
        return False
    return any(map(cells.is_value, below)) and all(cells.is_value(s) or cells.is_missing(s) for s in below)


def _agreement(lines: list[str], separator: str) -> float:
    """The share of rows that have the usual number of cells, or 0 if most of the later ones are not split."""
    widths = [len(row) for _, row in split_rows(lines, separator)]
    later = widths[len(widths) // 2 :]
    if later.count(1) > len(later) / 2:
        return 0
    return max(Counter(width for width in widths if width > 1).values(), default=0) / len(widths)

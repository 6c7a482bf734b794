"""Results go to standard output, notes and progress to standard error. Users' text stays text."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Report as JSON.")]

_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def harmless(text: str) -> str:
    """Characters that would steer a terminal, spelled out."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def say(text: str = "") -> None:
    print(harmless(text), flush=True)


def note(text: str) -> None:
    print(harmless(text), file=sys.stderr, flush=True)


def say_json(report: Any) -> None:
    """NaN and infinity, which JSON lacks, become null."""
    print(json.dumps(json.loads(json.dumps(report), parse_constant=lambda _: None), indent=2))


def aligned(rows: Iterable[Sequence[Any]]) -> str:
    """Cells in columns, indented."""
    cells = [[harmless(str(cell)).replace("\n", "\\n") for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def listed(groups: Mapping[str, Sequence[str]]) -> str:
    """Each heading with its entries beside it, wrapped."""
    width = max(map(len, groups), default=0) + 4
    return "\n".join(
        textwrap.fill(
            harmless(", ".join(entries)),
            100,
            initial_indent=f"  {heading}".ljust(width),
            subsequent_indent=" " * width,
            break_on_hyphens=False,
            break_long_words=False,
        )
        for heading, entries in groups.items()
    )

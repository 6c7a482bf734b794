"""What the user says about a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from deltarule.support.errors import InputError
from deltarule.tables.schema import Kind


@dataclass(frozen=True)
class ReadOptions:
    """Each option overrules a guess; None leaves the guess to the reader."""

    separator: str | None = None  # one character, "tab" or "space"
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    sheet: str | int | None = None  # a name, or a number from 1
    missing: tuple[str, ...] = ()
    day_first: bool | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    quotes: bool | None = None  # whether they enclose cells; False makes them plain text
    not_missing: tuple[str, ...] = ()  # classes of a target that are spelled like a missing value

    def __post_init__(self) -> None:
        words: dict[str | None, str] = {"tab": "\t", "\\t": "\t", "space": " "}
        separator = words.get(self.separator, self.separator)
        object.__setattr__(self, "separator", separator)
        for name in ("missing", "not_missing"):
            given = getattr(self, name)
            markers = [given] if isinstance(given, str | int | float) else given or ()
            object.__setattr__(self, name, tuple(str(marker).strip() for marker in markers))
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise InputError(f'a separator must be one ASCII character, "tab" or "space", not "{separator}"')
        if self.decimal not in (None, ".", ","):
            raise InputError(f'the decimal mark must be "." or ",", not "{self.decimal}"')
        if (self.skip_rows or 0) < 0:
            raise InputError(f"the number of rows to skip cannot be negative ({self.skip_rows})")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f'"{self.encoding}" is no known encoding; try utf-8, utf-16 or cp1252') from None

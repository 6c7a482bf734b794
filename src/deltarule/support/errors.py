"""What the library raises when the cause lies in the user's input, and phrases for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data, settings or files. The message names the thing, the cause and the way out."""


def counted(number: int, thing: str) -> str:
    return f"{number:,} {thing}" + ("" if number == 1 else "s")


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the first few."""
    names = {name.casefold(): name for name in known}
    if close := get_close_matches(wrong.casefold(), names, n=1):
        return f'did you mean "{names[close[0]]}"?'
    listed = ", ".join(f'"{name}"' for name in list(names.values())[:12])
    more = f" and {len(names) - 12:,} more" if len(names) > 12 else ""
    return f"there is only {listed}" if len(names) == 1 else f"there are {listed}{more}"

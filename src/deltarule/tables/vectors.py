"""One column of NumPy, pandas or Polars, as a plain array or as coded text.

Only a Polars column goes through Polars, whose thread pool does not survive a fork.
"""

from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from deltarule.tables.cells import BOOLEANS, CODE, MISSING, PADDING

if TYPE_CHECKING:
    import polars as pl

Vector = Any  # a 1-D NumPy array, a pandas Series or a Polars Series


class Text(NamedTuple):
    """Row i holds `spellings[codes[i]]`, or nothing if its code is -1."""

    codes: np.ndarray
    spellings: list[str]

    def counts(self) -> np.ndarray:
        return np.bincount(self.codes + 1, minlength=len(self.spellings) + 1)[1:]


def library(data: Any) -> str:
    """Which of pandas and Polars the object comes from, or "", without importing either."""
    return _library_of(data.__class__)


@cache
def _library_of(kind: type) -> str:
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in ("pandas", "polars")), "")


def pick(vector: Vector, rows: range | np.ndarray) -> Vector:
    index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
    return vector.iloc[index] if library(vector) == "pandas" else vector[index]


def is_categorical(vector: Vector) -> bool:
    return type(vector.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def as_array(vector: Vector, decimal: str = ".") -> np.ndarray | None:
    """Numbers, booleans or datetime64, if the column holds them in a form that needs no judging."""
    if library(vector) == "polars":
        return _polars_array(vector, decimal)
    if not isinstance(vector.dtype, np.dtype):
        if getattr(vector.dtype, "tz", None):
            return vector.dt.tz_convert(None).to_numpy()
        return vector.to_numpy(np.float64, na_value=np.nan) if vector.dtype.kind in "iuf" else None
    array = vector if isinstance(vector, np.ndarray) else vector.to_numpy()
    if array.dtype.kind == "O":
        types = set(map(type, array)) - {type(None)}
        numeric = all(issubclass(kind, float | int | Decimal | np.number) for kind in types)
        return array.astype(np.float64) if numeric and bool not in types else None
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return array if array.dtype.kind in "biufM" else None


def _polars_array(series: "pl.Series", decimal: str) -> np.ndarray | None:
    import polars as pl

    if series.dtype == pl.String:
        series = plainly_typed(series, decimal)
    if series.dtype == pl.String:
        series = plainly_boolean(series)
    if series.dtype == pl.Boolean:
        return None if series.has_nulls() else series.to_numpy()
    if series.dtype in (pl.Decimal, pl.Int128):
        series = series.cast(pl.Float64)
    if series.dtype.is_numeric() or series.dtype in (pl.Date, pl.Datetime, pl.Duration):
        return as_array(series.to_numpy())
    return None


def plainly_typed(text: "pl.Series", decimal: str) -> "pl.Series":
    """Text as numbers or dates if every cell is one in the plainest spelling, else unchanged.

    This is a short cut: the parsers in `cells` would give the same values.
    """
    import polars as pl

    first = next((cell for cell in text.head(100) if cell and cell not in MISSING), "")
    if not first.lstrip("+-.,")[:1].isdigit():
        return text
    if first[4:5] == first[7:8] == "-":
        clock = f"{first[10]}%H:%M:%S%.f" if first[10:11] in ("T", " ") else ""
        typed = text.str.strptime(pl.Datetime("us") if clock else pl.Date, "%Y-%m-%d" + clock, strict=False)
    elif decimal == "," and text.str.contains(".", literal=True).any():
        return text
    else:
        typed = text.cast(pl.Int64, strict=False) if first.lstrip("-").isdigit() else text.clear(len(text))
        if typed.null_count() > text.null_count():
            pointed = text.str.replace(",", ".", literal=True) if decimal == "," else text
            floats = pointed.cast(pl.Float64, strict=False)
            typed = floats if floats.null_count() < typed.null_count() else typed
        if text.str.contains(CODE).any():
            return text
    if typed.null_count() > text.null_count():
        unread = text.filter(typed.is_null()).drop_nulls()
        return typed if unread.is_in(MISSING).all() else text
    return typed


def plainly_boolean(text: "pl.Series") -> "pl.Series":
    """Text as booleans if it holds one word for false and one for true, else unchanged."""
    words = {BOOLEANS.get(word.lower()): word for word in text.head(100) if word}
    if words.keys() != {0, 1}:
        return text
    true = text == words[1]
    return true if (true | (text == words[0])).all() else text


def as_text(vector: Vector, missing: tuple[str, ...] = ()) -> Text:
    """The column's distinct spellings without outer spaces, and which one each row holds."""
    codes, values = _factorise(vector)
    index: dict[str, int] = {}
    recode = [
        -1 if text in MISSING or text in missing else index.setdefault(text, len(index))
        for text in map(spell, values)
    ]
    return Text(np.array([*recode, -1], np.intp)[codes], list(index))


def _factorise(vector: Vector) -> tuple[np.ndarray, Any]:
    if library(vector) == "polars":
        import polars as pl

        if vector.dtype.is_nested() or vector.dtype in (pl.Object, pl.Binary):
            return _factorise_objects(vector.to_list())
        if not (vector.dtype.is_float() or vector.dtype in (pl.Datetime, pl.Duration)):
            text = vector.cast(pl.String)
            levels = text.unique(maintain_order=True).drop_nulls()
            codes = text.cast(pl.Enum(levels)).to_physical().cast(pl.Int64).fill_null(-1)
            return codes.to_numpy(), levels.to_list()
        vector = vector.to_numpy()
    elif library(vector) == "pandas":
        if not isinstance(vector.dtype, np.dtype) and len(vector) > 100:
            codes, levels = vector.factorize()
            return codes, levels.to_numpy(object)
        vector = vector.to_numpy(None if isinstance(vector.dtype, np.dtype) else object)
    if vector.dtype.kind in "OUST":
        return _factorise_objects(vector.tolist())
    levels, codes = np.unique(vector, return_inverse=True)
    return codes, levels


def _factorise_objects(items: list[Any]) -> tuple[np.ndarray, Any]:
    try:
        index = {item: code for code, item in enumerate(dict.fromkeys(items))}
    except TypeError:  # lists or dicts as cells
        return _factorise_objects(list(map(spell, items)))
    return np.fromiter(map(index.__getitem__, items), np.intp, len(items)), index


def spell(value: object) -> str:
    """The one spelling of a value: 3.0 is "3", True is "true", and nothing is ""."""
    if isinstance(value, str):
        return str(value).strip(PADDING)
    if isinstance(value, bytes):
        return spell(value.decode(errors="replace"))
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime | date | time):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)

"""One column of NumPy, pandas or Polars, as a plain array or as coded text.

Only a Polars column goes through Polars, whose thread pool does not survive a fork.
"""

from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np

from deltarule.support.errors import InputError
from deltarule.tables.cells import MISSING, PADDING

if TYPE_CHECKING:
    import polars as pl

Vector = Any  # a 1-D NumPy array, a pandas extension array or a Polars Series

SECOND = np.timedelta64(1, "s")
_FEW = 64  # rows, for which Python is quicker than a call into a library
_ABSENT = MISSING | {None}
_NUMERIC = (float, int, Decimal, np.integer, np.floating, type(None))


class Levels(NamedTuple):
    """Row i holds `spellings[codes[i]]`, or nothing if its code is -1."""

    codes: np.ndarray
    spellings: list[str]


@cache
def library(kind: type) -> str:
    """Which of pandas and Polars a class comes from, or "", without importing either."""
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    return next((package for package in packages if package in ("pandas", "polars")), "")


def other_columns(data: Any) -> dict[str, Vector]:
    """The columns of an Arrow table, batch or stream, or of any other frame that narwhals knows."""
    import narwhals as nw

    frame = nw.from_native(data, eager_only=True, pass_through=True)
    frame = frame if isinstance(frame, nw.DataFrame) else nw.from_arrow(data, backend="pyarrow")
    text = (nw.String, nw.Categorical)  # Polars would panic at some of the other types
    return {c.name: c.to_polars() if c.dtype in text else c.to_numpy() for c in frame.iter_columns()}


def as_vector(values: Any) -> Vector:
    """One column of a dict; a lone value is a column of one row."""
    if isinstance(values, float | int):
        return np.array([values])
    if isinstance(values, list | tuple | str):
        return np.fromiter([values] if isinstance(values, str) else values, object)
    if library(values.__class__) and not isinstance(getattr(values, "dtype", SECOND.dtype), np.dtype):
        return getattr(values, "array", values)
    if (array := np.atleast_1d(unmasked(values))).ndim > 1:
        raise InputError(f"a column must have one dimension, not the shape {array.shape}")
    return array


def unmasked(data: Any) -> np.ndarray:
    """A plain array, in which the masked cells of a masked array are missing."""
    if isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return np.where(data.mask, np.nan if data.dtype.kind in "iuf" else np.array(None), data)
    return np.asarray(data)


def is_categorical(vector: Vector) -> bool:
    arrow_dictionary = hasattr(getattr(vector.dtype, "pyarrow_dtype", None), "index_type")
    return arrow_dictionary or type(vector.dtype).__name__ in ("CategoricalDtype", "Categorical", "Enum")


def as_array(vector: Vector, plain_text: bool = False) -> np.ndarray | None:
    """Numbers, booleans or datetime64, if the column holds them in a form that needs no judging.

    With `plain_text`, so does Polars text that is all plain numbers with a decimal point, or ISO dates.
    """
    if not isinstance(vector, np.ndarray):
        from_polars = library(vector.__class__) == "polars"
        vector = _polars_array(vector, plain_text) if from_polars else _pandas_array(vector)
    if vector is None or (kind := vector.dtype.kind) in "fibuM":
        return vector
    if kind == "m":
        return vector / SECOND
    if kind == "c":
        raise InputError("Complex data not supported: a table must hold real numbers")
    if kind != "O" or isinstance(next(iter(vector), ""), str):
        return None
    types = set(map(type, vector))
    return vector.astype(float) if bool not in types and all(issubclass(t, _NUMERIC) for t in types) else None


def _pandas_array(array: Vector) -> np.ndarray | None:
    array = array.to_timestamp() if hasattr(array, "to_timestamp") else array  # periods
    if array.dtype.kind in "Mm":
        unit = "datetime64[us]" if array.dtype.kind == "M" else "timedelta64[us]"
        return array.to_numpy(unit, na_value=np.array("NaT", unit)[()])
    return array.to_numpy(np.float64, na_value=np.nan) if array.dtype.kind in "iuf" else None


def _polars_array(series: "pl.Series", plain_text: bool) -> np.ndarray | None:
    import polars as pl

    if isinstance(dtype := series.dtype, pl.String) and plain_text and len(series) > _FEW:
        dtype = (series := plainly_typed(series, ".")).dtype
    if isinstance(dtype, pl.Decimal | pl.Int128):
        return series.cast(pl.Float64).to_numpy()
    plain = dtype.is_numeric() or isinstance(dtype, pl.Boolean | pl.Date | pl.Datetime | pl.Duration)
    return series.to_numpy() if plain else None


def plainly_typed(text: "pl.Series", decimal: str) -> "pl.Series":
    """Text as numbers or dates if every cell is one in the plainest spelling, else unchanged.

    This is a short cut: the parsers in `cells` would give the same values.
    """
    import polars as pl

    first = next((cell for cell in map(text.item, range(min(100, len(text)))) if cell not in _ABSENT), "")
    if not first.lstrip("+-.,")[:1].isdigit():
        return text

    def fits(typed: "pl.Series") -> bool:
        return typed.null_count() == text.null_count() or text.filter(typed.is_null()).is_in(MISSING).all()

    if first[4:5] == first[7:8] == "-":
        clock = f"{first[10]}%H:%M:%S" if first[10:11] in ("T", " ") else ""
        parse = partial(text.str.strptime, pl.Datetime("us") if clock else pl.Date, strict=False)
        if not fits(dates := parse("%Y-%m-%d" + clock, cache=not clock)) and clock:
            dates = parse(f"%Y-%m-%d{clock}%.f")  # which takes seven times as long
        return dates if fits(dates) and dates.min().year >= 1000 else text  # type: ignore[union-attr]
    if first.lstrip("+-").isdigit() and fits(whole := text.cast(pl.Int64, strict=False)):
        return whole if (whole.cast(pl.String) == text).all() else text  # 007 may be a code
    pointed = text.str.replace_many([".", ","], ["_", "."]) if decimal == "," else text  # 1.234 must not fit
    floats = pointed.cast(pl.Float64, strict=False)
    return floats if fits(floats) and cast(float, floats.max()) < 2**53 else text  # and so may 20 digits


def as_list(vector: Vector) -> list[Any]:
    if hasattr(vector, "_pa_array"):  # pandas' text
        return vector.__arrow_array__().to_pylist()
    if library(vector.__class__) == "polars":
        return list(vector.to_numpy()) if vector.dtype.is_float() else vector.to_list()
    return vector.tolist() if vector.dtype.kind in "OUST" else list(vector)


def as_levels(vector: Vector, missing: frozenset[str] = MISSING) -> Levels:
    """The column's distinct spellings without outer spaces, and which one each row holds."""
    codes, values = _factorised(vector) if len(vector) > _FEW else (None, as_list(vector))
    index: dict[str, int] = {}
    recode = [-1 if text in missing else index.setdefault(text, len(index)) for text in map(spell, values)]
    codes = np.array(recode, np.intp) if codes is None else np.array([*recode, -1], np.intp).take(codes)
    return Levels(codes, list(index))


def _factorised(vector: Vector) -> tuple[np.ndarray | None, Iterable[Any]]:
    """Each row's code and the distinct values; or no codes and every row's value."""
    if library(vector.__class__) == "polars":
        import polars as pl

        if vector.dtype in (pl.String, pl.Categorical, pl.Enum, pl.Boolean) or vector.dtype.is_integer():
            text = vector.cast(pl.String)
            levels = text.unique(maintain_order=True).drop_nulls()
            codes = text == levels[1] if len(levels) == 2 else text.cast(pl.Enum(levels)).to_physical()
            return codes.cast(pl.Int64).fill_null(-1).to_numpy(), levels.to_list()
        vector = vector.to_numpy() if vector.dtype.is_float() else as_vector(vector.to_list())
    try:
        if not isinstance(vector, np.ndarray):
            codes, levels = vector.factorize()
            return codes, as_list(levels)
        if vector.dtype.kind not in "OUST":
            return np.unique(vector, return_inverse=True)[::-1]
        items = vector.tolist()
        index = {item: code for code, item in enumerate(dict.fromkeys(items))}
        return np.fromiter(map(index.__getitem__, items), np.intp, len(items)), index
    except (TypeError, NotImplementedError):  # lists or dicts as cells
        return None, as_list(vector)


def spell(value: object) -> str:
    """The one spelling of a value: 3.0 is "3", True is "true", a duration is its seconds and None is ""."""
    if isinstance(value, str):
        return str(value).strip(PADDING)
    if isinstance(value, bytes):
        return spell(value.decode(errors="replace"))
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float | np.floating):
        return str(value + 0).removesuffix(".0")
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, datetime | date | time):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)

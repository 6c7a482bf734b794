"""`read_table` on clean CSV files of 500 MB, beside Polars with its dates left as text, and parsed."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import OURS, Result, race
from deltarule import read_table

ROWS, SIZE = 400_000, 500_000_000


def _tables() -> dict[str, dict[str, np.ndarray]]:
    random = np.random.default_rng(0)
    numbers = {f"x{i}": random.normal(size=ROWS).round(5) for i in range(12)}
    numbers |= {f"n{i}": random.integers(0, 5000, ROWS) for i in range(4)}
    words = {f"k{i}": random.choice(["red", "green", "light blue"], ROWS) for i in range(3)}
    words["paid"] = random.choice(["yes", "no"], ROWS)
    day = np.datetime64("2020-01-01") + random.integers(0, 999, ROWS)
    moment = day + random.integers(0, 86_400, ROWS).astype("timedelta64[s]")
    few = {name: numbers[name] for name in ("x0", "x1", "n0", "n1")}
    return {
        "16 numbers": numbers,
        "16 numbers, 4 words": numbers | words,
        "16 numbers, 4 words, a date": numbers | words | {"day": day.astype(str)},
        "4 numbers, 4 words, a time stamp": few | words | {"moment": moment.astype(str)},
    }


def results() -> Iterator[Result]:
    for case, columns in _tables().items():
        header, body = pl.DataFrame(columns).write_csv().encode().split(b"\n", 1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            path.write_bytes(header + b"\n" + body * round(SIZE / len(body)))
            peers = {"Polars": partial(pl.read_csv, path)}
            if columns.keys() & {"day", "moment"}:
                peers["Polars, parsing dates"] = partial(pl.read_csv, path, try_parse_dates=True)
            seconds = race(case, {OURS: partial(read_table, path)} | peers).seconds
            yield from (Result(case, {OURS: seconds[OURS], peer: seconds[peer]}) for peer in peers)

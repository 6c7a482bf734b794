import uuid

import numpy as np
import pandas as pd
import polars as pl
import pytest

from deltarule.tables.guess import guess_schema
from deltarule.tables.table import Table

N = 200
WORDS = ["senior", "junior", "data", "sales", "chief", "field", "clerk", "nurse", "driver", "cook"]
NOISE = np.random.default_rng(0).random(N)
SHUFFLED = np.random.default_rng(0).permutation(N).tolist()


def verdict(data, name, **options):
    column = guess_schema(Table(data), **options)[name]
    return column.reason or column.kind


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", [f"{n}.5" for n in range(N - 2)] + ["lost", "see note"], "number"),
        ("x", [f"{n}.5" for n in range(N // 2)] + ["unknown"] * (N // 2), "number"),
        ("x", ["0", "1", "2", "3+"] * (N // 4), "category"),
        ("x", ["120"] * (N - 1) + ["007"], "category"),
        ("x", ["Yes", "no"] * (N // 2), "boolean"),
        ("x", ["M", "F"] * (N // 2), "category"),
        ("x", ["None", "Brick"] * (N // 2), "category"),
        ("x", [f"{n % 28 + 1} May 2020" for n in range(N)], "date"),
        ("x", [5] * N, "constant"),
        ("x", ["a", "A "] * (N // 2), "constant"),
        ("x", ["tick", None] * (N // 2), "category"),
        ("x", [None] * N, "empty"),
        ("x", [f"C-{n}" for n in range(N)], "ID"),
        ("customerId", SHUFFLED, "ID"),
        ("paid", SHUFFLED, "number"),
        ("store_id", [1, 2] * (N // 2), "number"),
        ("n", list(range(N)), "row number"),
        ("n", list(range(1800, 1800 + N)), "number"),
        ("day", list(range(N)), "number"),
        ("x", [f"the parcel came {n} days late" for n in range(N)], "text"),
        ("x", [f"{a} {b}" for a in WORDS for b in WORDS] * 2, "text"),
        ("x", [f"{a} {b} {c}" for a in WORDS for b in WORDS for c in WORDS[:2]], "text"),
        (
            "x",
            [
                "".join(np.roll(list("这个产品质量很好物流也快下次还会再来买的"), n)[: 5 + n // 20])
                for n in range(N)
            ],
            "text",
        ),
        ("x", ["Fibre optic", "No internet service"] * (N // 2), "category"),
        ("x", [str(uuid.UUID(int=7**n % 2**128)) for n in range(N)], "ID"),
        ("x", [f"AB {n} CDE" for n in range(N)], "ID"),
        ("x", [f"{a}.{b}@{c}.example" for a in WORDS for b in WORDS for c in WORDS[:2]], "ID"),
        ("user_id", [10_000 + n % 190 for n in range(N)], "number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_kinds(container, name, cells, expected):
    assert verdict(container({name: cells, "other": NOISE}), name) == expected


def test_a_counter_stays_when_unnamed_alone_or_the_target():
    assert verdict(np.c_[np.arange(N), NOISE], "1") == "number"
    assert verdict({"n": np.arange(N), "y": NOISE}, "n", targets=["y"]) == "number"
    assert verdict({"n": np.arange(N), "x": NOISE}, "n", targets=["n"]) == "number"
    assert verdict({"n": np.arange(N), "x": NOISE}, "n", kinds={"n": "category"}) == "category"


def test_categoricals_stay_categories():
    assert verdict(pd.DataFrame({"x": pd.Categorical([1, 2, 3])}), "x") == "category"
    assert verdict(pl.DataFrame({"x": pl.Series(["1", "2"], dtype=pl.Categorical)}), "x") == "category"


def test_long_columns_tell_many_levels_from_ids():
    rows = range(60_000)
    data = {"shop": [f"s{n // 3}" for n in rows], "order": [f"o{n}" for n in rows]}
    assert (verdict(data, "shop"), verdict(data, "order")) == ("category", "ID")


def test_text_is_also_a_category_and_a_target_is_never_text():
    titles = [f"{a} {b}" for a in WORDS for b in WORDS]
    table = Table({"x": titles, "other": NOISE[:100]})
    assert table.categories(guess_schema(table)["x"]).spellings == titles
    assert verdict(table, "x", targets=["x"]) == "category"
    assert verdict(table, "other", kinds={"other": "text"}) == "text"


@pytest.mark.parametrize("container", [dict, pd.DataFrame, pl.DataFrame])
def test_the_first_rows_of_a_long_column_of_numbers_never_get_it_left_out(container):
    late = np.arange(60_000) >= 59_000
    columns = {"rare": late * 1.5, "still": late * 0.0, "user_id": np.where(late, 7, np.arange(60_000))}
    table = container(columns | {"order_id": np.arange(60_000) * 3, "size": np.arange(60_000) % 7})
    assert [verdict(table, name) for name in Table(table).names] == [
        "number",
        "constant",
        "number",
        "ID",
        "number",
    ]

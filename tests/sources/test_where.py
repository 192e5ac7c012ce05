import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dfs.errors import InputError
from dfs.sources import open_source
from tests.sources.helpers import read, write

DAYS = [datetime.datetime(2024, 1, day, 12) for day in (1, 2, 3)]
TABLE = pa.table(
    {
        "row": [0, 1, 2, 3],
        "n": pa.array([1, 2, 3, None], pa.int8()),
        "big": [2**53, 2**53 + 1, 2**53 + 2, None],
        "x": pa.array([0.1, -0.0, np.nan, None], pa.float32()),
        "half": pa.array(np.array([0.1, 1, 2, np.nan], np.float16)),
        "money": [Decimal("1.10"), Decimal("2.20"), Decimal("3.30"), None],
        "city": pa.array(["O'Neill", "a, b", "007", None]).dictionary_encode(),
        "ok": [True, False, True, None],
        "day": [*(day.date() for day in DAYS), None],
        "at": pa.array([*DAYS, None], pa.timestamp("ms", "Europe/Paris")),
        "wait": pa.array([1, 60, 3600, None], pa.duration("s")),
        "time in queue": [1, 2, 3, 4],
        "a<b": [1, 2, 3, 4],
        "nothing": pa.nulls(4),
    }
)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("n = 2", [1]),
        ("n==2", [1]),
        ("n != 2", [0, 2]),
        ("n <= 2", [0, 1]),
        ("n > 1.5", [1, 2]),
        ("n < 1000", [0, 1, 2]),
        ("n >= -1e3", [0, 1, 2]),
        ("n in (1, 3)", [0, 2]),
        ("n NOT IN [1,3]", [1]),
        ("n in 1,2.5", [0]),
        ("n is null", [3]),
        ("big = 9007199254740993", [1]),
        ("x = 0.1", [0]),
        ("x in (0, 0.1)", [0, 1]),
        ("x != 0.1", [1]),
        ("x is null", [2, 3]),
        ("x IS NOT NULL", [0, 1]),
        ("half <= 0.1", [0]),
        ("money = 2.2", [1]),
        ("money > 2.199", [1, 2]),
        ("city = O'Neill", [0]),
        ("city in ('O''Neill', \"a, b\")", [0, 1]),
        ("city = 007", [2]),
        ("city < a", [0, 2]),
        ("city = __import__('os')", []),
        ("ok = True", [0, 2]),
        ("day >= 2024-01-02", [1, 2]),
        ("at = 2024-01-02 13:00", [1]),
        ("at < 2024-01-02T12:00:01Z", [0, 1]),
        ("wait > 2min", [2]),
        ("time in queue > 3", [3]),
        ("`time in queue` in (1)", [0]),
        ("a<b<2", [0]),
        ("nothing = 1", []),
        ("nothing is null", [0, 1, 2, 3]),
    ],
)
def test_conditions_mean_the_same_in_files_and_frames(tmp_path, engine, condition, expected):
    for data in (TABLE, write(tmp_path / "a.parquet", TABLE, row_group_size=1)):
        assert read(data, engine, [condition])["row"] == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("n", "no operator"),
        ("n >", "no usable value"),
        ("n in ()", "no usable value"),
        ("cty = a", "Did you mean 'city'"),
        ("n = two", "Write a number"),
        ("day > 01/02/2024", "2024-01-31"),
        ("ok = maybe", "true or false"),
        ("x = nan", "is null"),
        ("city = a or city = b", "more than one condition"),
    ],
)
def test_mistakes_are_explained(engine, condition, message):
    with pytest.raises(InputError, match=message):
        open_source(TABLE, engine, [condition])


@given(
    st.lists(st.none() | st.just(np.nan) | st.integers(-3, 3).map(float), min_size=1, max_size=12),
    st.sampled_from(["= 1", "!= 1", "< 0", "<= 0", "> 1", ">= 1", "in (0, 2)", "not in (0)", "is null"]),
)
def test_skipping_row_groups_loses_no_row(tmp_path_factory, engine, column, test):
    table = pa.table({"row": range(len(column)), "x": pa.array(column, pa.float64())})
    path = write(tmp_path_factory.mktemp("groups") / "a.parquet", table, row_group_size=2)
    assert read(path, engine, [f"x {test}"])["row"] == read(table, engine, [f"x {test}"])["row"]


def test_row_groups_outside_the_range_are_not_read(tmp_path, engine):
    columns = {"n": range(100), "name": [f"{n:03}" for n in range(100)]}
    source = open_source(
        write(tmp_path / "a.parquet", columns, row_group_size=10), engine, ["n>=75", "name<'090'"]
    )
    assert sum(piece.rows for piece in source.pieces) == 20


def test_other_partitions_are_not_opened(tmp_path, any_engine):
    for month in ("02", "04", "11"):
        write(tmp_path / f"month={month}/a.parquet", {"x": [1, 2]})
    (tmp_path / "month=02/b.parquet").write_text("damaged")
    assert read(tmp_path, any_engine, ["month > 3", "x = 2"]) == {"x": [2, 2], "month": ["04", "11"]}
    assert read(tmp_path, any_engine, ["month = 12"]) == {"x": [], "month": []}

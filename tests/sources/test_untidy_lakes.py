"""Lakes whose layout changed over the years."""

import json

import pyarrow as pa
import pytest

import dfs
from dfs.errors import InputError
from dfs.sources import open_source, write_columns
from tests.sources.helpers import read, signal_table, values, write


def test_a_column_may_be_stored_in_some_files_and_a_partition_in_others(tmp_path, any_engine):
    write(tmp_path / "old.parquet", {"x": [1, 2], "year": pa.array([2021, 2022], pa.int16())})
    write(tmp_path / "year=2023/a.parquet", {"x": [3]})
    assert read(tmp_path, any_engine) == {"x": [1, 2, 3], "year": [2021, 2022, 2023]}
    assert read(tmp_path, any_engine, ["year >= 2022"])["x"] == [2, 3]


def test_numbers_are_never_ordered_as_text(tmp_path, engine):
    for hour in ("2", "9", "10", ""):
        write(tmp_path / f"hour={hour}/a.parquet", {"x": [1]})
    assert read(tmp_path, engine, ["hour >= 9"])["hour"] == [9, 10]
    write(tmp_path / "hour=late/a.parquet", {"x": [1]})
    with pytest.raises(InputError, match="'hour' holds text"):
        open_source(tmp_path, engine, ["hour >= 9"])
    assert read(tmp_path, engine, ["hour >= '9'"])["hour"] == ["9", "late"]


@pytest.mark.parametrize("pattern", ["", "*"])
def test_a_link_to_a_partition_does_not_double_its_rows(tmp_path, engine, pattern):
    write(tmp_path / "date=1/a.parquet", {"x": [1]})
    (tmp_path / "current").symlink_to("date=1")
    assert read(tmp_path / pattern, engine) == {"x": [1], "date": [1]}


@pytest.mark.parametrize("pattern", ["", "*"])
def test_a_broken_link_is_named(tmp_path, engine, pattern):
    write(tmp_path / "date=2/a.parquet", {"x": [1]})
    (tmp_path / "current").symlink_to("date=1")
    with pytest.raises(InputError, match="current is a broken link"):
        open_source(tmp_path / pattern, engine)


def test_what_a_stream_did_not_commit_and_hidden_data_are_left_out_with_a_note(tmp_path, engine):
    for x, name in enumerate(["part-0", "part-1", "part-orphan", "_2023", "_backfill/a"]):
        write(tmp_path / f"{name}.parquet", {"x": [x]})
    (tmp_path / "_spark_metadata").mkdir()
    for batch, name in [("9.compact", "part-0"), ("10", "part-1")]:
        entry = {"path": f"file:///moved/{name}.parquet", "action": "add"}
        (tmp_path / "_spark_metadata" / batch).write_text(f"v1\n{json.dumps(entry)}")
    source = open_source(tmp_path, engine)
    assert values(source, engine) == {"x": [0, 1]}
    assert [note.message for note in source.notes] == [
        "Not read as data: '_2023.parquet', '_backfill', 'part-orphan.parquet'."
    ]


def test_an_empty_list_is_missing_and_an_unsupported_candidate_is_noted(engine):
    assert read(pa.table({"e": [[1, 2], [], [3, 4]]}), engine) == {"e[0]": [1, None, 3], "e[1]": [2, None, 4]}
    table = signal_table(50).append_column("tags", pa.array([["a"]] * 50))
    assert [(note.code, note.columns) for note in dfs.rank(table, "y").notes] == [
        ("unsupported_columns", ("tags",))
    ]
    assert not dfs.rank(table, "y", exclude="tags").notes


def test_a_clash_of_types_matters_only_when_the_column_is_used(tmp_path):
    for number, value in enumerate([1, "a"]):
        write(tmp_path / f"{number}.parquet", signal_table(50).append_column("c", pa.array([value] * 50)))
    for use in ({}, {"group": "c"}, {"exclude": "c", "where": "c = 1"}):
        with pytest.raises(InputError, match=r"'c' is int64 in .*0\.parquet but text in .*1\.parquet"):
            dfs.rank(tmp_path, "y", **use)
    ranking = dfs.rank(tmp_path, "y", exclude="c")
    assert (ranking.run["rows"], ranking.top(1), ranking.notes) == (100, ["strong"], [])


def test_iceberg_partitions_are_pruned_and_kept(tmp_path, engine):
    catalog = pytest.importorskip("pyiceberg.catalog.sql").SqlCatalog(
        "test", uri=f"sqlite:///{tmp_path}/catalog.db", warehouse=f"file://{tmp_path}"
    )
    catalog.create_namespace("n")
    rows = pa.table({"x": [1, 2], "k": ["a", "b"]})
    table = catalog.create_table("n.t", rows.schema)
    with table.update_spec() as spec:
        spec.add_identity("k")
    table.append(rows)
    write_columns(open_source(table.location(), engine), ["x"], tmp_path / "out", engine)
    assert read(tmp_path / "out/k=b", engine) == {"x": [2]}
    next(tmp_path.glob("n*/t/data/k=b/*")).write_bytes(b"")
    assert read(table.location(), engine, ["k = a"]) == {"x": [1], "k": ["a"]}
    with pytest.raises(InputError, match="has 0 bytes.*restore it"):
        open_source(table.location(), engine)
    catalog.close()

import json

import pyarrow as pa
import pytest

from dfs.sources import open_source
from tests.sources.helpers import read, values, write

SPARK_VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)


@pytest.fixture(params=["file", "table"])
def stored(request, tmp_path):
    return lambda table: write(tmp_path / "a.parquet", table) if request.param == "file" else pa.table(table)


def test_struct_fields_are_columns(stored, any_engine):
    data = stored({"s": [{"a": 1, "tags": ["x"], "in": {"b": "u"}}, None], "z": [1, 2]})
    source = open_source(data, any_engine)
    assert source.schema.names == ["s.a", "s.tags", "s.in.b", "z"]
    assert values(source, any_engine, ["z", "s.in.b", "s.a"]) == {
        "z": [1, 2],
        "s.in.b": ["u", None],
        "s.a": [1, None],
    }
    assert read(data, any_engine, ["s.a = 1"])["z"] == [1]


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.large_list(pa.int16()), pa.list_(pa.float64(), 2)]
)
def test_lists_of_one_length_are_columns(stored, engine, kind):
    source = open_source(stored({"e": pa.array([[1, 2], [3, None], [5, 6]], kind)}), engine)
    assert values(source, engine, ["e[1]", "e[0]"], batch_rows=2) == {"e[1]": [2, None, 6], "e[0]": [1, 3, 5]}


def test_a_null_list_is_missing_in_every_position(stored, engine):
    assert read(stored({"e": [None, [1, 2], None, [3, 4]]}), engine) == {
        "e[0]": [None, 1, None, 3],
        "e[1]": [None, 2, None, 4],
    }


def test_tensors_are_columns(stored, engine):
    storage = pa.array([[1, 2], [3, 4]], pa.list_(pa.int32(), 2))
    tensors = pa.ExtensionArray.from_storage(pa.fixed_shape_tensor(pa.int32(), [2]), storage)
    assert read(stored({"t": tensors}), engine) == {"t[0]": [1, 3], "t[1]": [2, 4]}


def test_a_list_that_varies_late_or_between_files_stays_a_list(tmp_path, engine):
    write(tmp_path / "1.parquet", {"late": [[1]] * 5000 + [[1, 2]], "between": [[1]] * 5001})
    write(tmp_path / "2.parquet", {"late": [[1]], "between": [[1, 2]]})
    assert open_source(tmp_path, engine).schema.names == ["late", "between"]


def test_nested_columns_may_drift(tmp_path, engine):
    write(tmp_path / "1.parquet", {"s": pa.nulls(1), "e": pa.array([None], pa.list_(pa.int8()))})
    write(tmp_path / "2.parquet", {"s": [{"a": 1}], "e": [[0.5]]})
    write(tmp_path / "3.parquet", {"s": [{"a": 1.5, "b": 2}]})
    assert read(tmp_path, engine) == {
        "e[0]": [None, 0.5, None],
        "s.a": [None, 1, 1.5],
        "s.b": [None, None, 2],
    }


def test_spark_vectors_mix_sparse_and_dense_rows(stored, any_engine):
    vectors = [
        {"type": 1, "values": [1, 2, 3]},
        {"type": 0, "size": 3, "indices": [0, 2], "values": [4, 5]},
        None,
        {"type": 0, "size": 3, "indices": [], "values": []},
    ]
    attributes = {
        "num_attrs": 3,
        "attrs": {"numeric": [{"idx": 2, "name": "age"}, {"idx": 0, "name": "pay"}]},
    }
    spark = {"fields": [{"name": "v", "type": {"type": "udt"}, "metadata": {"ml_attr": attributes}}]}
    table = pa.table({"v": pa.array(vectors, SPARK_VECTOR)})
    labelled = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": json.dumps(spark)})
    expected = [[1, 4, None, 0], [2, 0, None, 0], [3, 5, None, 0]]
    assert read(stored(table), any_engine) == dict(zip(["v[0]", "v[1]", "v[2]"], expected, strict=True))
    source = open_source(stored(labelled), any_engine)
    assert source.schema.names == ["v.pay", "v[1]", "v.age"]
    assert values(source, any_engine, ["v.age"], batch_rows=3) == {"v.age": expected[2]}

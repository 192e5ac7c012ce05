"""What a Parquet file holds, learnt from its footer inside a job."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from dfs.sources.assembly import Part
from dfs.sources.nested import declared_vectors, flat_schema, measure
from dfs.sources.parquet_file import Leaves, ParquetFile, RowGroups
from dfs.sources.types import is_text
from dfs.sources.unifying import Shape, check_unique
from dfs.sources.where import Bounds

# A parsed footer takes about a kilobyte for each column chunk.
_BYTES_PER_CHUNK = 1024


@dataclass(frozen=True)
class Layout:
    """All that follows from a file's schema alone, worked out once for neighbours that share it."""

    stored: pa.Schema
    shape: Shape
    leaves: Leaves
    text: list[int]

    @classmethod
    def of(cls, stored: pa.Schema, ignored: Collection[str], origin: str) -> "Layout":
        flat = flat_schema(stored)
        check_unique(flat.names, origin)
        leaves = Leaves.of(stored)
        shape = Shape(flat.remove_metadata(), declared_vectors(flat, stored.metadata))
        if unwanted := {*ignored, *index_columns(stored)} & leaves.by_name.keys():
            shape = shape.without(unwanted)
        text = [leaves.by_name[field.name][0] for field in shape.schema if is_text(field.type)]
        return cls(stored, shape, leaves, text)


def index_columns(schema: pa.Schema) -> list[str]:
    """Where pandas or Dask stored an index. It is no more a feature in a file than in a frame."""
    described = json.loads((schema.metadata or {}).get(b"pandas", b"{}"))
    return [
        name
        for name in described.get("index_columns", [])
        if isinstance(name, str) and re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name)
    ]


def survey(
    files: Sequence[ParquetFile], keys: Collection[str], filtered: Collection[str], footer_memory: int
) -> list[list[Part]]:
    """For each file, a part for each row group, with bounds for the `filtered` columns."""
    layout = None
    surveyed = []
    for file in files:
        with file.opened() as reader:
            stored, footer = reader.schema_arrow, reader.metadata
            if layout is None or not _same(stored, layout):
                layout = Layout.of(stored, keys, file.storage.url(file.path))
            file = replace(
                file, as_dictionary=_coded(footer, layout.text), footer=footer, leaves=layout.leaves
            )
            surveyed.append(_parts(file, footer, layout, filtered))
        footer_memory -= footer.num_columns * (footer.num_row_groups + 1) * _BYTES_PER_CHUNK
        if footer_memory < 0:
            file.footer = None
    return surveyed


def _same(stored: pa.Schema, layout: Layout) -> bool:
    return stored.equals(layout.stored) and stored.metadata == layout.stored.metadata


def _coded(footer: pq.FileMetaData, text: list[int]) -> tuple[int, ...]:
    if not text or not footer.num_row_groups:
        return ()
    group = footer.row_group(0)
    chunks = {index: group.column(index) for index in text}
    # Writers fall back to plain values, of four bytes and more, once a dictionary grows too large.
    return tuple(
        index
        for index, chunk in chunks.items()
        if chunk.has_dictionary_page and chunk.total_uncompressed_size < max(4 * chunk.num_values, 1 << 16)
    )


def _parts(
    file: ParquetFile, footer: pq.FileMetaData, layout: Layout, filtered: Collection[str]
) -> list[Part]:
    origin = file.storage.url(file.path)
    groups = {index: footer.row_group(index) for index in range(footer.num_row_groups)}
    rows = {index: group.num_rows for index, group in groups.items() if group.num_rows}
    shape = layout.shape
    if not rows:
        return [Part(origin, shape, 0, 0, RowGroups(file, {0: 0}))]
    if any(vector.width is None for vector in shape.vectors):
        shape = Shape(shape.schema, measure(shape.vectors, RowGroups(file, rows)))
    width = footer.num_columns + sum(max(0, vector.width or 0) for vector in shape.vectors)
    plain = [
        name
        for name in filtered
        if name in shape.schema.names and not shape.schema.field(name).type.num_fields
    ]
    return [
        Part(
            origin,
            shape,
            count,
            max(groups[index].total_byte_size, 4 * count * width),
            RowGroups(file, {index: count}),
            bounds={name: _bounds(groups[index], layout.leaves.by_name[name][0]) for name in plain},
        )
        for index, count in rows.items()
    ]


def _bounds(group: pq.RowGroupMetaData, leaf: int) -> Bounds:
    statistics = group.column(leaf).statistics
    if statistics is None:
        return Bounds(None, None, None, group.num_rows)
    nulls = statistics.null_count if statistics.has_null_count else None
    try:
        low, high = (statistics.min, statistics.max) if statistics.has_min_max else (None, None)
    except (ValueError, OverflowError, pa.ArrowException):  # Text cut mid-character, or the year 10000.
        low = high = None
    return Bounds(low, high, nulls, group.num_rows)

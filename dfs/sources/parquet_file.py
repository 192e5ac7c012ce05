"""Reading one Parquet file."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dfs.errors import InputError
from dfs.sources.nested import flat_schema, flatten
from dfs.sources.readers import blank
from dfs.sources.storage import Storage

# Bytes read ahead for all columns together, while a row group is streamed.
_BUFFERS = 64 << 20


@dataclass(frozen=True)
class Leaves:
    """Where each flat column is among the file's column chunks."""

    by_name: dict[str, Sequence[int]]
    is_flat: bool

    @classmethod
    def of(cls, schema: pa.Schema) -> "Leaves":
        flat = flat_schema(schema)
        edges = list(accumulate(map(_leaf_count, flat.types), initial=0))
        return cls(dict(zip(flat.names, map(range, edges, edges[1:]), strict=True)), flat is schema)


def _leaf_count(kind: pa.DataType) -> int:
    if not kind.num_fields:
        return _leaf_count(kind.storage_type) if isinstance(kind, pa.BaseExtensionType) else 1
    return sum(_leaf_count(kind.field(i).type) for i in range(kind.num_fields))


@dataclass(eq=False)
class ParquetFile:
    storage: Storage
    path: str
    size: int
    as_dictionary: tuple[int, ...] = ()
    """Text columns that the file stores as codes, which are cheaper to pass on than to expand."""
    footer: pq.FileMetaData | None = None
    leaves: Leaves | None = None
    idle: list[pq.ParquetReader] | None = None
    """Readers left open, for a file so wide that opening it costs more than reading a block of columns."""

    def __getstate__(self) -> dict[str, Any]:
        # A footer can be megabytes, so it is reused within a process and never sent to another.
        return {**vars(self), "footer": None, "leaves": None, "idle": None}

    def explaining(self) -> AbstractContextManager[None]:
        remedy = "If it is damaged or is not a Parquet file, replace it or move it out of the input."
        return self.storage.explaining("read", self.path, remedy)

    @contextmanager
    def opened(self, buffer_size: int = 0) -> Iterator[pq.ParquetReader]:
        """With a buffer for each column, no more of a row group is in memory than the pages in use."""
        with self.explaining():
            if self.idle is None or buffer_size:
                with self.storage.open(self.path, self.size) as file:
                    yield self._reader(file, buffer_size)
                return
            try:
                reader = self.idle.pop()
            except IndexError:
                reader = self._reader(self.storage.open(self.path, self.size), 0)
            yield reader
            self.idle.append(reader)

    def _reader(self, file: pa.NativeFile, buffer_size: int) -> pq.ParquetReader:
        if file.size() != self.size:
            raise InputError(
                f"{self.storage.url(self.path)} has {file.size():,} bytes and was listed with {self.size:,}. "
                "If it is damaged, restore it. If it changed while it was being read, run again."
            )
        return open_reader(
            file,
            metadata=self.footer,
            read_dictionary=self.as_dictionary or None,
            buffer_size=buffer_size,
            # Fetching ahead joins nearby requests to a store, but holds whole column chunks.
            pre_buffer=not (self.storage.is_local or buffer_size),
        )


def open_reader(file: pa.NativeFile, **options: Any) -> pq.ParquetReader:
    """`pq.ParquetFile` would loop over every column in Python each time a file is opened."""
    reader = pq.ParquetReader()
    reader.open(
        file,
        # Nanoseconds, the default, cannot hold the years 1 and 9999 that mark open-ended periods.
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
        thrift_string_size_limit=2**31 - 1,
        thrift_container_size_limit=2**31 - 1,
        **options,
    )
    return reader


@dataclass(frozen=True)
class RowGroups:
    file: ParquetFile
    rows: dict[int, int]
    """The number of rows in each group to read, by its index."""

    def extended(self, others: Sequence["RowGroups"]) -> "RowGroups":
        return replace(self, rows={group: n for each in (self, *others) for group, n in each.rows.items()})

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        if not columns:
            yield from blank(sum(self.rows.values()), batch_rows)
            return
        columns = list(columns)
        largest = 256 << 10 if self.file.storage.is_local else 8 << 20
        buffer_size = max(16 << 10, min(largest, _BUFFERS // len(columns)))
        with self.file.opened(buffer_size if max(self.rows.values()) > 4 * batch_rows else 0) as reader:
            leaves = self.file.leaves or Leaves.of(reader.schema_arrow)
            indices = [index for name in columns for index in leaves.by_name[name]]
            for table in self._tables(reader, indices, batch_rows):
                if not leaves.is_flat:
                    table = flatten(table).select(columns)
                yield table

    def _tables(self, reader: pq.ParquetReader, indices: list[int], batch_rows: int) -> Iterator[pa.Table]:
        for groups in self._runs(batch_rows):
            if self.rows[groups[0]] <= batch_rows:
                yield reader.read_row_groups(groups, indices, use_threads=False)
            else:
                for batch in reader.iter_batches(batch_rows, groups, indices, use_threads=False):
                    yield pa.Table.from_batches([batch])

    def _runs(self, batch_rows: int) -> Iterator[list[int]]:
        """As many row groups at a time as make one batch, or a single larger one."""
        run: list[int] = []
        total = 0
        for group, rows in self.rows.items():
            if run and total + rows > batch_rows:
                yield run
                run, total = [], 0
            run.append(group)
            total += rows
        yield run

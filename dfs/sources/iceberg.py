"""Iceberg tables. pyiceberg plans the scan, and reads each file that is more than plain Parquet."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dfs.engine import Engine, Job
from dfs.errors import InputError
from dfs.sources.assembly import Part, assemble, with_types
from dfs.sources.base import InMemory, Source
from dfs.sources.declared import declared_shape, field_ids, renamed
from dfs.sources.listing import File, natural
from dfs.sources.nested import flatten, measure
from dfs.sources.parquet import parts_by_file
from dfs.sources.partitions import prune
from dfs.sources.storage import Storage, fingerprint, locate, missing_extra
from dfs.sources.types import is_text
from dfs.sources.unifying import Shape

_ACTION = "read the Iceberg table"


def is_metadata(path: str) -> bool:
    return path.endswith((".metadata.json", ".metadata.json.gz"))


def open_iceberg(
    name: str, storage: Storage, metadata: Sequence[str], engine: Engine, where: Sequence[str]
) -> Source:
    """`metadata` holds the files of the table's metadata folder, or the one that the user chose."""
    current = _current(name, storage, metadata)
    with storage.explaining(_ACTION, current):
        table = _load(name, storage, current)
        tasks = sorted(table.scan().plan_files(), key=lambda task: natural(task.file.file_path))
        shape = declared_shape(table.schema().as_arrow())
        keys = _identity_keys(table, tasks, shape.schema)
    kept, remaining = prune(keys, len(tasks), where)
    tasks = [tasks[index] for index in kept]
    files = [File(_path(task.file.file_path, storage), task.file.file_size_in_bytes) for task in tasks]
    parts = _plain_parts(storage, tasks, files, shape, engine, remaining)
    # Old snapshots are of no use to a reader, and can be most of the metadata.
    lean = table.metadata.model_copy(update={"snapshots": [], "snapshot_log": [], "metadata_log": []})
    others = [index for index in range(len(tasks)) if index not in parts]
    jobs = [Job(_scanned_part, ScannedFile(storage, lean, tasks[index]), shape) for index in others]
    parts.update(zip(others, engine.compute(jobs, "Counting live rows") if jobs else [], strict=True))
    constants = [{key: values[index] for key, values in keys.items()} for index in kept]
    ordered = [
        replace(part, shape=part.shape.without(keys), constants=constants[i]) if keys else part
        for i in sorted(parts)
        for part in parts[i]
    ]
    source = assemble(name, ordered, engine, remaining, keys, shape.without(keys))
    deletes = [sorted(each.file_path for each in task.delete_files) for task in tasks]
    source.fingerprint = fingerprint(table.metadata.current_schema_id, files, deletes, where)
    source.locations = (storage.url(posixpath.dirname(posixpath.dirname(current))),)
    source.details = {
        "format": "iceberg",
        "version": table.metadata.current_snapshot_id,
        "metadata": posixpath.basename(current),
        "files": len(files),
        "bytes": sum(file.size for file in files),
    }
    return source


def _identity_keys(table: Any, tasks: list[Any], schema: pa.Schema) -> dict[str, pa.Array]:
    """Each file's value of the columns by which all of them are partitioned, untransformed."""
    places = {
        number: {
            each.source_id: at for at, each in enumerate(spec.fields) if str(each.transform) == "identity"
        }
        for number, spec in table.specs().items()
    }
    keys = {}
    for column in places[table.spec().spec_id]:
        field = schema.field(table.schema().find_column_name(column))
        fits_a_path = (is_text, pa.types.is_integer, pa.types.is_boolean, pa.types.is_date)
        files = [task.file for task in tasks]
        if any(fits(field.type) for fits in fits_a_path) and all(column in places[f.spec_id] for f in files):
            keys[field.name] = pa.array([f.partition[places[f.spec_id][column]] for f in files], field.type)
    return keys


def _current(name: str, storage: Storage, paths: Sequence[str]) -> str:
    """Only the catalog knows for sure, so any sign of rival versions is refused."""
    candidates = [path for path in paths if is_metadata(path)]
    if len(candidates) == 1:
        return candidates[0]
    numbered = {path: re.match(r"v?(\d+)[-.]", posixpath.basename(path)) for path in candidates}
    versions = {path: int(match[1]) for path, match in numbered.items() if match}
    counts = Counter(versions.values())
    if len(versions) < len(candidates) or counts[max(counts)] > 1 or counts[0] > 1:
        raise InputError(
            f"The Iceberg table {name} has rival metadata files, and only its catalog knows which is "
            f"current. Give the path of that file, such as {storage.url(max(candidates, key=natural))}."
        )
    return max(versions, key=versions.__getitem__)


def _path(url: str, storage: Storage) -> str:
    return locate(url, storage.options)[1]


@dataclass(frozen=True)
class _FileIO:
    """Lets pyiceberg read through the same file system, options and retries as everything else."""

    storage: Storage

    def new_input(self, location: str) -> "_InputFile":
        return _InputFile(self.storage, location, _path(location, self.storage))


@dataclass(frozen=True)
class _InputFile:
    storage: Storage
    location: str
    path: str

    def open(self, seekable: bool = True) -> pa.NativeFile:
        with self.storage.explaining("read", self.path):
            return self.storage.open(self.path)


def _load(name: str, storage: Storage, path: str) -> Any:
    try:
        from pyiceberg.catalog.noop import NoopCatalog
        from pyiceberg.serializers import FromInputFile
        from pyiceberg.table import StaticTable
    except ImportError as error:
        raise missing_extra(f"The Iceberg table {name}", "iceberg", error) from error
    io: Any = _FileIO(storage)
    metadata_file: Any = _InputFile(storage, path, path)
    return StaticTable(("table",), FromInputFile.table_metadata(metadata_file), path, io, NoopCatalog("none"))


def _plain_parts(
    storage: Storage, tasks: list[Any], files: list[File], shape: Shape, engine: Engine, where: Sequence[str]
) -> dict[int, list[Part]]:
    """By task, the files that have every column and no deleted rows. They can be streamed by row group."""
    names = {number: name for name, number in field_ids(shape.schema).items()}
    plain = [
        i for i, task in enumerate(tasks) if not task.delete_files and task.file.file_format == "PARQUET"
    ]
    parts = {}
    for index, stored in zip(
        plain, parts_by_file(storage, [files[i] for i in plain], {}, engine, where), strict=True
    ):
        numbers = field_ids(stored[0].shape.schema)
        if names.keys() <= set(numbers.values()):
            parts[index] = renamed(stored, {name: names[n] for name, n in numbers.items() if n in names})
    return parts


@dataclass(frozen=True)
class ScannedFile:
    """A data file as pyiceberg reads it, with deletes, defaults and name mapping applied."""

    storage: Storage
    metadata: Any
    task: Any

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        from pyiceberg.expressions import AlwaysTrue
        from pyiceberg.io.pyarrow import ArrowScan

        schema = self.metadata.schema()
        owners = {name[: dot.start()] for name in columns for dot in re.finditer(r"\.|$", name)}
        roots = [field.name for field in schema.fields if field.name in owners] or [schema.fields[0].name]
        projected = schema.select(*roots)
        types = pa.schema(map(declared_shape(projected.as_arrow()).schema.field, columns))
        io: Any = _FileIO(self.storage)
        with self.storage.explaining("read", _path(self.task.file.file_path, self.storage)):
            for batch in ArrowScan(self.metadata, io, projected, AlwaysTrue()).to_record_batches([self.task]):
                table = flatten(pa.Table.from_batches([batch])).select(columns)
                yield from InMemory(with_types(table, types)).read(columns, batch_rows)


def _scanned_part(reader: ScannedFile, shape: Shape) -> list[Part]:
    file = reader.task.file
    rows = sum(map(len, reader.read([], 1 << 20))) if reader.task.delete_files else file.record_count
    size = max(file.file_size_in_bytes, 4 * rows * len(shape.schema))
    shape = replace(shape, vectors=measure(shape.vectors, reader))
    return [Part(reader.storage.url(_path(file.file_path, reader.storage)), shape, rows, size, reader)]

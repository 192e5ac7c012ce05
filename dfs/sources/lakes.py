"""Paths as a source: find the files, tell their format and leave out the partitions not asked for."""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dfs.engine import Engine
from dfs.errors import InputError, listing
from dfs.notes import Note
from dfs.sources.assembly import Part, assemble
from dfs.sources.base import Source
from dfs.sources.csv import csv_parts
from dfs.sources.csv_file import is_csv
from dfs.sources.delta import open_delta
from dfs.sources.iceberg import is_metadata, open_iceberg
from dfs.sources.listing import Listing, list_files, name_of
from dfs.sources.logs import only_committed, refuse_part_of_table, tables_above, tables_among
from dfs.sources.parquet import parquet_parts, parts_by_file
from dfs.sources.partitions import partition_values, prune
from dfs.sources.storage import as_text, fingerprint, locate, redact
from dfs.sources.where import refuse_doubted

# Markers, checksums and logs need no mention, but any other file might hold rows.
_NO_ROWS = re.compile(
    r"(^|/)(\.|_(SUCCESS|(common_|spark_)?metadata|started_\d+|committed_\w+|dfs\.json)(/|$))|\$folder\$$"
)


def open_paths(
    locations: Sequence[Any],
    engine: Engine,
    where: Sequence[str],
    options: Mapping[str, Any] | None,
    texts: Collection[str],
) -> Source:
    name = name_of(locations)
    found = list_files(locations, options)
    paths = [locate(each, options)[1] for each in locations]
    tables = tables_among(found)
    if len(paths) == 1 and is_metadata(paths[0]):
        source = open_iceberg(name, found.storage, paths, engine, where)
    elif len(paths) == 1 and tables.get(paths[0]) == "Delta":
        source = open_delta(name, found, engine, where)
    elif len(paths) == 1 and tables.get(paths[0]) == "Iceberg":
        metadata = [path for path in found.paths() if posixpath.dirname(path) == f"{paths[0]}/metadata"]
        source = open_iceberg(name, found.storage, metadata, engine, where)
    else:
        # Whoever names each file knows which files they want.
        if set(paths) != {file.path for file in found.files}:
            folder = posixpath.dirname(found.files[0].path) if found.files else found.root
            refuse_part_of_table(name, found, tables or tables_above(found.storage, folder, found.root))
        source = _open_files(name, only_committed(found), engine, where, texts)
    links = {file.link for file in found.files if file.link}
    source.locations += (*(redact(as_text(each)) for each in locations), *sorted(links))
    return source


def _open_files(
    name: str, found: Listing, engine: Engine, where: Sequence[str], texts: Collection[str]
) -> Source:
    file_format = _format_of(name, found)
    keys, partial = partition_values([file.path for file in found.files], found.root)
    kept, remaining = prune(keys, len(found.files), where)
    # Where no partition passes, one file still has to give the schema.
    files = [found.files[index] for index in kept or [0]]
    keys = {key: values.take(kept or [0]) for key, values in keys.items()}
    notes: list[Note] = []
    doubts: dict[str, str] = {}
    if file_format == "csv":
        parts, notes, doubts = csv_parts(found.storage, files, keys, engine, texts)
    elif partial:
        parts = [
            part for each in parts_by_file(found.storage, files, keys, engine, remaining) for part in each
        ]
    else:
        parts = parquet_parts(found.storage, files, keys, engine, remaining)
    refuse_doubted(remaining, doubts)
    by_origin = {found.storage.url(path): values for path, values in partial.items()}
    parts = [_with_columns(part, by_origin.get(part.origin, {})) for part in parts]
    ignored = _ignored(found)
    source = assemble(name, parts, engine, remaining, keys)
    source.pieces = source.pieces if kept else []
    source.fingerprint = fingerprint(
        [(file.path, file.size, file.stamp) for file in files], found.root, where, ignored
    )
    source.details = {
        "format": file_format,
        "files": len(kept),
        "bytes": sum(found.files[i].size for i in kept),
    }
    source.doubts = doubts
    source.notes += notes + (
        [Note("ignored_files", f"Not read as data: {listing(ignored)}.")] if ignored else []
    )
    return source


def _with_columns(part: Part, values: dict[str, pa.Scalar]) -> Part:
    """A key that only some paths have is an ordinary column, which the other files may store."""
    if not values:
        return part
    shape = part.shape.without(values)
    schema = pa.schema([*shape.schema, *((key, value.type) for key, value in values.items())])
    bounds = {name: each for name, each in part.bounds.items() if name not in values}
    return replace(
        part, shape=replace(shape, schema=schema), constants=part.constants | values, bounds=bounds
    )


def _format_of(name: str, found: Listing) -> str:
    if not found.files:
        ignored = [posixpath.relpath(path, found.root) for path in found.hidden]
        raise InputError(
            f"{name} holds no data files{f', only {listing(ignored, 3)}' if ignored else ''}. "
            "Give a Parquet or CSV file, or a folder of them."
        )
    examples = {is_csv(file.path): found.storage.url(file.path) for file in reversed(found.files)}
    if len(examples) > 1:
        raise InputError(
            f"{name} holds both text files ({examples[True]}) and others ({examples[False]}). "
            "Choose one kind with a pattern such as 'FOLDER/**/*.parquet' or 'FOLDER/*.csv'."
        )
    return "csv" if True in examples else "parquet"


def _ignored(found: Listing) -> list[str]:
    paths = (posixpath.relpath(path, found.root) for path in found.hidden)
    return sorted(path for path in paths if not _NO_ROWS.search(path))

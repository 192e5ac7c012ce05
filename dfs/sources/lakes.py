"""Paths as a source: find the files, tell their format and leave out the partitions not asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from dfs.engine import Engine
from dfs.errors import InputError
from dfs.sources.assembly import assemble
from dfs.sources.base import Source
from dfs.sources.listing import list_files, name_of
from dfs.sources.parquet import parquet_parts
from dfs.sources.partitions import partition_values, prune
from dfs.sources.storage import fingerprint


def open_paths(
    locations: Sequence[Any], engine: Engine, where: Sequence[str], options: Mapping[str, Any] | None
) -> Source:
    name = name_of(locations)
    listing = list_files(locations, options)
    if not listing.files:
        raise InputError(f"{name} holds no data files. Give a Parquet or CSV file, or a folder of them.")
    keys = partition_values([file.path for file in listing.files], listing.root)
    kept, remaining = prune(keys, len(listing.files), where)
    # Where no partition passes, one file still has to give the schema.
    files = [listing.files[index] for index in kept or [0]]
    keys = {key: values.take(kept or [0]) for key, values in keys.items()}
    parts = parquet_parts(listing.storage, files, keys, engine, remaining)
    source = assemble(name, parts, engine, remaining, pa.table(keys).schema)
    return replace(
        source,
        pieces=source.pieces if kept else [],
        fingerprint=fingerprint(files, list(where)),
        partition_keys=tuple(keys),
        details={"format": "parquet", "files": len(kept), "bytes": sum(file.size for file in files)},
    )

"""Paths as a source: find the files, tell their format and leave out the partitions not asked for."""

import posixpath
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from dfs.engine import Engine
from dfs.errors import InputError, listing
from dfs.notes import Note
from dfs.sources.assembly import assemble
from dfs.sources.base import Source
from dfs.sources.csv import csv_parts, is_csv
from dfs.sources.delta import open_delta
from dfs.sources.iceberg import is_metadata, open_iceberg
from dfs.sources.listing import Listing, is_marker, list_files, name_of
from dfs.sources.parquet import parquet_parts
from dfs.sources.partitions import partition_values, prune
from dfs.sources.storage import as_text, fingerprint, locate, redact


def open_paths(
    locations: Sequence[Any], engine: Engine, where: Sequence[str], options: Mapping[str, Any] | None
) -> Source:
    name = name_of(locations)
    found = list_files(locations, options)
    paths = [locate(each, options)[1] for each in locations]
    tables = _tables_among(found)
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
            _refuse_part_of_table(name, found, tables or _tables_above(found))
        source = _open_files(name, found, engine, where)
    links = {file.link for file in found.files if file.link}
    source.locations += (*(redact(as_text(each)) for each in locations), *sorted(links))
    return source


def _open_files(name: str, found: Listing, engine: Engine, where: Sequence[str]) -> Source:
    file_format = _format_of(name, found)
    keys = partition_values([file.path for file in found.files], found.root)
    kept, remaining = prune(keys, len(found.files), where)
    # Where no partition passes, one file still has to give the schema.
    files = [found.files[index] for index in kept or [0]]
    keys = {key: values.take(kept or [0]) for key, values in keys.items()}
    if file_format == "csv":
        parts, notes, doubts = csv_parts(found.storage, files, keys, engine)
    else:
        parts, notes, doubts = parquet_parts(found.storage, files, keys, engine, remaining), [], {}
    source = assemble(name, parts, engine, remaining, keys)
    source.pieces = source.pieces if kept else []
    source.fingerprint = fingerprint(
        [(file.path, file.size, file.stamp) for file in files], found.root, where
    )
    source.details = {
        "format": file_format,
        "files": len(kept),
        "bytes": sum(found.files[i].size for i in kept),
    }
    source.doubts = doubts
    source.notes += notes + _ignored_note(found)
    return source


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


def _ignored_note(found: Listing) -> list[Note]:
    """Markers and checksums need no mention, but an unfinished write or a JSON file might hold rows."""
    paths = [posixpath.relpath(path, found.root) for path in found.hidden]
    doubtful = [
        path
        for path in paths
        if "_temporary" in path or not (any(map(is_marker, path.split("/"))) or path.endswith("$folder$"))
    ]
    return [Note("ignored_files", f"Not read as data: {listing(doubtful)}.")] if doubtful else []


def _tables_among(found: Listing) -> dict[str, str]:
    """The folders that are tables with a log of their own, and the format of each."""
    tables: dict[str, str] = {}
    for path in found.hidden:
        folder = posixpath.dirname(path)
        if is_metadata(path) and folder.endswith("/metadata"):
            tables.setdefault(posixpath.dirname(folder), "Iceberg")
        for marker, kind in (("/.hoodie/", "Hudi"), ("/_delta_log/", "Delta")):
            if marker in f"{path}/":
                tables[f"{path}/".partition(marker)[0]] = kind
    return tables


def _tables_above(found: Listing) -> dict[str, str]:
    """The table that the files belong to, where the path or pattern leaves out its log."""
    fs = found.storage.fs
    folder = posixpath.dirname(found.files[0].path) if found.files else found.root
    while folder.strip("/"):
        with suppress(OSError):  # Access often stops at the folder that was named.
            for marker, kind in (("_delta_log", "Delta"), (".hoodie", "Hudi")):
                if fs.exists(f"{folder}/{marker}"):
                    return {folder: kind}
            above, last = posixpath.split(folder)
            if last == "data" and any(map(is_metadata, fs.ls(f"{above}/metadata", detail=False))):
                return {above: "Iceberg"}
        if len(folder) <= len(found.root) and "=" not in posixpath.basename(folder):
            break
        folder = posixpath.dirname(folder)
    return {}


def _refuse_part_of_table(name: str, found: Listing, tables: dict[str, str]) -> None:
    for folder, kind in tables.items():
        remedy = "Export its live rows to Parquet first."
        if kind != "Hudi":
            remedy = "Give that folder alone, and choose rows with --where."
        raise InputError(
            f"{name} takes files from the {kind} table {found.storage.url(folder)}, and they may hold "
            f"deleted rows. {remedy}"
        )

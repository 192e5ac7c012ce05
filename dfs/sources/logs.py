"""Folders whose log, and not their listing, says which files hold rows."""

import json
import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from dfs.errors import InputError
from dfs.sources.iceberg import is_metadata
from dfs.sources.listing import Listing
from dfs.sources.storage import Storage

_STREAM_LOG = "/_spark_metadata/"


def tables_among(found: Listing) -> dict[str, str]:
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


def tables_above(storage: Storage, folder: str, root: str = "") -> dict[str, str]:
    """The table that a folder belongs to. Above `root`, the search goes on only through partitions."""
    while folder.strip("/"):
        with suppress(OSError):  # Access often stops at the folder that was named.
            for marker, kind in (("_delta_log", "Delta"), (".hoodie", "Hudi")):
                if storage.fs.exists(f"{folder}/{marker}"):
                    return {folder: kind}
            above, last = posixpath.split(folder)
            if last == "data" and any(map(is_metadata, storage.fs.ls(f"{above}/metadata", detail=False))):
                return {above: "Iceberg"}
        if len(folder) <= len(root) and "=" not in posixpath.basename(folder):
            break
        folder = posixpath.dirname(folder)
    return {}


def refuse_part_of_table(name: str, found: Listing, tables: dict[str, str]) -> None:
    for folder, kind in tables.items():
        remedy = "Export its live rows to Parquet first."
        if kind != "Hudi":
            remedy = "Give that folder alone, and choose rows with --where."
        raise InputError(
            f"{name} takes files from the {kind} table {found.storage.url(folder)}, and they may hold "
            f"deleted rows. {remedy}"
        )


def only_committed(found: Listing) -> Listing:
    """Without the files that a Spark stream's failed tasks left beside those in its log."""
    sinks = {f"{path}/".partition(_STREAM_LOG)[0] for path in found.hidden if _STREAM_LOG in f"{path}/"}
    orphans: set[str] = set()
    for sink in sinks:
        log = f"{sink}{_STREAM_LOG}"
        with found.storage.explaining(
            "read", log, "Restore the stream's log, or name its files with a glob."
        ):
            names = _committed_names(found.storage, log)
        inside = [file.path for file in found.files if file.path.startswith(f"{sink}/")]
        orphans.update(path for path in inside if posixpath.basename(path) not in names)
    files = [file for file in found.files if file.path not in orphans]
    return replace(found, files=files, hidden=[*found.hidden, *sorted(orphans)])


def _committed_names(storage: Storage, log: str) -> set[str]:
    """The log holds full addresses, but the folder may have moved and the names alone are unique."""
    paths = storage.retry(storage.fs.ls, log, detail=False)
    batches = {int(match[1]): path for path in paths if (match := re.search(r"/(\d+)(\.compact)?$", path))}
    start = max((number for number, path in batches.items() if path.endswith(".compact")), default=0)
    needed = [path for number, path in batches.items() if number >= start]
    texts: Any = storage.map(lambda path: storage.retry(storage.fs.cat_file, path), needed)
    entries = [json.loads(line) for text in texts for line in text.splitlines()[1:]]
    return {unquote(posixpath.basename(entry["path"])) for entry in entries}

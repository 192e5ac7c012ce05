"""A lake of Parquet files as a source."""

import math
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from dfs.engine import Engine, Job
from dfs.sources.assembly import Part
from dfs.sources.footers import survey
from dfs.sources.listing import File
from dfs.sources.parquet_file import ParquetFile
from dfs.sources.storage import Storage
from dfs.sources.where import readings


def parquet_parts(
    storage: Storage, files: Sequence[File], keys: dict[str, pa.Array], engine: Engine, where: Sequence[str]
) -> list[Part]:
    """`keys` holds each partition key's value in every file."""
    opened = [ParquetFile(storage, file.path, file.size) for file in files]
    filtered = {column for text in where for column, _, _ in readings(text)}
    step = min(256, math.ceil(len(files) / (2 * engine.slots)))
    starts = range(0, len(files), step)
    footer_memory = (engine.held_memory or 0) // (4 * len(starts)) if engine.in_process else 0
    jobs = [Job(survey, tuple(opened[i : i + step]), set(keys), filtered, footer_memory) for i in starts]
    surveyed = [parts for batch in engine.compute(jobs, "Reading footers") for parts in batch]
    return [
        replace(part, constants={key: values[index] for key, values in keys.items()})
        for index, parts in enumerate(surveyed)
        for part in parts
    ]

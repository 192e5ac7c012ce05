"""Dask frames and arrays, whose graph runs once however many passes follow."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from dfs.engine import Engine, Job
from dfs.errors import InputError
from dfs.sources.assembly import Part, assemble
from dfs.sources.base import InMemory, Reader, Source
from dfs.sources.frames import extra_columns, library_of, text_labels, to_table
from dfs.sources.staging import Store, describe
from dfs.sources.unifying import Shape


def open_dask(frame: Any, engine: Engine, where: Sequence[str], extra: Mapping[str, Any]) -> Source:
    if frame.ndim != 2:
        raise InputError("Expected a table of rows and columns, but got a single Dask column.")
    lazy = {name: values for name, values in extra.items() if library_of(values) == "dask"}
    parts, computed = _compute(frame, lazy, engine)
    if extra:
        columns = extra_columns({**extra, **computed}, sum(part.rows for part in parts))
        parts = list(_with_columns(parts, pa.table(columns)))
    source = assemble("Dask frame", parts, engine, where)
    source.details |= {"format": "dask", "partitions": len(parts)}
    source.labels = text_labels(getattr(frame, "columns", ()))
    return source


def _compute(frame: Any, lazy: dict[str, Any], engine: Engine) -> tuple[list[Part], dict[str, Any]]:
    """The frame's partitions, kept on the engine, and the other lazy columns, brought here."""
    from dask import delayed

    # Optimising renames tasks, and then what the frame shares with the other columns would run twice.
    blocks = _blocks(frame, optimize=not lazy)
    store = Store.on(engine)
    tasks = [delayed(_Keeper(store))(block, number) for number, block in enumerate(blocks)]
    tasks += [delayed(_whole_column)(name, _blocks(values, optimize=False)) for name, values in lazy.items()]
    count, label = len(blocks), "Computing the Dask frame"
    if engine.in_process:
        results = engine.compute_delayed(tasks, label)
        parts, columns = [part for (part,) in results[:count]], results[count:]
    else:
        held = engine.hold_delayed(tasks, label)
        parts = describe(held[:count], engine)
        columns = (
            engine.compute([Job(pa.chunked_array, each) for each in held[count:]], label) if lazy else []
        )
    return parts, dict(zip(lazy, columns, strict=True))


def _blocks(collection: Any, optimize: bool) -> list[Any]:
    if not hasattr(collection, "chunks"):
        return collection.to_delayed(optimize_graph=optimize)
    whole_rows = collection.rechunk({1: -1}) if collection.ndim == 2 else collection
    return list(whole_rows.to_delayed(optimize_graph=optimize).ravel())


class _Keeper:
    def __init__(self, store: Store) -> None:
        self.store = store

    def __call__(self, block: Any, number: int) -> list[Part]:
        origin = f"partition {number} of the Dask frame"
        return [self.store.keep(origin, to_table(block, origin))]


def _whole_column(name: str, blocks: list[Any]) -> pa.ChunkedArray:
    tables = [pa.table(extra_columns({name: block}, len(block))) for block in blocks]
    return pa.concat_tables([each for each in tables if len(each)] or tables, promote_options="permissive")[0]


def _with_columns(parts: Sequence[Part], columns: pa.Table) -> Iterator[Part]:
    start = 0
    for part in parts:
        beside = InMemory(columns.slice(start, part.rows))
        start += part.rows
        is_remote = isinstance(part.reader, Job)
        reader = Job(_Beside, part.reader, beside) if is_remote else _Beside(part.reader, beside)
        shape = Shape(pa.schema([*part.shape.schema, *columns.schema]), part.shape.vectors)
        yield replace(part, reader=reader, shape=shape)


@dataclass(frozen=True)
class _Beside:
    """A reader's columns and some more, for the same rows."""

    reader: Reader
    more: InMemory

    def read(self, columns: Sequence[str], batch_rows: int) -> Iterator[pa.Table]:
        added = [name for name in self.more.table.column_names if name in columns]
        start = 0
        for batch in self.reader.read([name for name in columns if name not in added], batch_rows):
            rows = self.more.table.slice(start, len(batch))
            start += len(batch)
            for name in added:
                batch = batch.append_column(name, rows[name])
            yield batch.select(columns) if added else batch

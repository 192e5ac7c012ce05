"""`dfs.apply`."""

from collections.abc import Mapping, Sequence
from typing import Any

from dfs.engine import connect
from dfs.errors import InputError, listing
from dfs.results import Result, RunFolder, Selection, load
from dfs.results.folder import FILES
from dfs.sources import open_source, overlaps, redact, write_columns
from dfs.table.roles import as_list


def apply(
    run: Any,
    data: Any,
    output: Any,
    *,
    where: str | Sequence[str] = (),
    overwrite: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    **placement: Any,
) -> int:
    """Write `data` as Parquet with only the selected columns, and return how many rows that was.

    `run` is a `Selection` or its folder. The target, role columns and Hive partitions are kept where
    `data` has them. `placement` takes `cluster`, `workers`, `memory`, `wait` and `progress`.
    """
    selection = run if isinstance(run, Result) else load(run, storage_options)
    if not isinstance(selection, Selection):
        raise InputError(
            f"This is a run of {selection.run['command']}, which selects nothing. Apply a run of select."
        )
    if failed := selection.run["failed"]:
        raise InputError(
            f"This run failed on {listing(failed)}, so it is not applied. Mend the cause and select again."
        )
    if not isinstance(run, Result) and _replaces_run(output, RunFolder(run, storage_options)):
        raise InputError(
            f"The output {redact(output)} would replace the run's own files. Choose another path."
        )
    with connect(**placement) as engine:
        source = open_source(data, engine, as_list(where), storage_options)
        place = {name: at for at, name in enumerate(source.schema.names)}
        roles = [name for name in selection.run["input"]["roles"].values() if name in place]
        columns = sorted(
            dict.fromkeys([*selection.run["selected"], *roles]), key=lambda name: place.get(name, -1)
        )
        return write_columns(source, columns, output, engine, overwrite, storage_options)


def _replaces_run(output: Any, folder: RunFolder) -> bool:
    return overlaps([f"{folder.name}/{name}" for name in FILES], output)

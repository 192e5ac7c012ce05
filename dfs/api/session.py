"""What every command does around its own work: open the table, guard the folder, record the run."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from dfs.api.options import Options
from dfs.api.provenance import describe_input, describe_settings, plain, run_key, versions
from dfs.engine import connect
from dfs.notes import Note
from dfs.refits import Fitting
from dfs.results import RunFolder
from dfs.results.kinds import from_record
from dfs.results.record import FORMAT, Record
from dfs.scans import drive
from dfs.selection.auto_sets import with_auto_sets
from dfs.table.dataset import Dataset
from dfs.table.holdout import open_holdout
from dfs.table.opening import open_dataset, open_table_source
from dfs.table.roles import Table, as_list
from dfs.version import __version__


@dataclass
class Findings:
    """What a command's own work adds to the record."""

    ranking: pd.DataFrame
    notes: list[Note]
    facts: dict[str, Any]
    """Entries of `run.json`."""
    curve: pd.DataFrame | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)


Work = Callable[[Dataset, Fitting], Awaitable[Findings]]


def execute(command: str, table: Table, options: Options, own_settings: Mapping[str, Any], work: Work) -> Any:
    """Run `work` and return its result, unless the folder holds that very run already."""
    started = time.perf_counter()
    folder = None if options.out is None else RunFolder(options.out, table.storage_options)
    if folder is not None:
        folder.protect(table.data, options.holdout)
    settings, repeatable = describe_settings(table, options, own_settings)
    with connect(options.cluster, options.workers, options.memory, options.wait, options.progress) as engine:
        dataset = open_dataset(table, *open_table_source(table, engine), engine, options.seed)
        holdout = None if options.holdout is None else open_holdout(options.holdout, table, dataset)
        key = run_key(command, settings, dataset, holdout) if repeatable else None
        if folder is not None and folder.holds(key, options.overwrite):
            engine.log(f"{folder.name} already holds this run.")
            return from_record(folder.read())
        if folder is not None and key is not None:
            engine.checkpoints = folder.checkpoints(f"{key}-{__version__}")
        engine.log(
            f"{dataset.rows:,} rows, {len(dataset.columns):,} candidate columns, {dataset.task or 'no target'}"
        )
        opened = time.perf_counter()
        if dataset.columns.auto_sets:
            dataset = drive(engine, with_auto_sets(dataset))
        findings = drive(engine, work(dataset, replace(options.fitting(), holdout=holdout)))
        findings.notes = [*dataset.notes, *(holdout.notes if holdout else []), *findings.notes]
        run = _describe_run(command, dataset, findings, options) | {
            "settings": settings,
            "key": key,
            "input": describe_input(table, dataset, options.holdout),
            "cluster": engine.describe(),
            "versions": versions(),
            "timings": {"opening": opened - started, "total": time.perf_counter() - started},
        }
    result = from_record(Record(plain(run), findings.ranking, findings.curve, findings.tables))
    if folder is not None:
        folder.holds(key, options.overwrite)  # Another run may have finished there meanwhile.
        folder.write(result.record, result.to_html())
    return result


def _describe_run(command: str, dataset: Dataset, findings: Findings, options: Options) -> dict[str, Any]:
    notes = list(dict.fromkeys(findings.notes))
    return {
        "format": FORMAT,
        "command": command,
        "task": dataset.task,
        "target": dataset.plan.roles.target,
        "classes": dict(zip(dataset.class_names, dataset.plan.sizes, strict=False)),
        "rows": dataset.rows,
        "columns": len(dataset.columns),
        **findings.facts,
        "notes": [{"code": note.code, "columns": note.columns, "message": note.message} for note in notes],
        "failed": _failures(notes, options),
        "tables": ["ranking", *(["curve"] if findings.curve is not None else []), *findings.tables],
    }


def _failures(notes: Sequence[Note], options: Options) -> list[str]:
    """The codes of the notes that make this run unfit to ship."""
    fatal = {"nothing_selected", *as_list(options.fail_on)}
    return list(dict.fromkeys(note.code for note in notes if note.code in fatal))

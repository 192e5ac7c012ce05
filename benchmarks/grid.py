"""Every job × table × interface, each beside its peer: `python -m benchmarks.grid --help`.

A cell holds seconds, then the peer's time over that. Bold marks a cell that is slower than its peer, and
† one that takes over three times as long as on the clean table.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, lru_cache

import dask.dataframe as dd
import pandas as pd
from distributed import Client, LocalCluster

import dfs
from benchmarks.grid_peers import APPLIED, FIT_ROWS, PEERS, READING
from benchmarks.racing import print_table, timed
from benchmarks.tables import Shape

CLEAN = Shape(600_000, 30, files=4, signals=5)
TABLES = {
    "clean": CLEAN,
    "tiny": replace(CLEAN, rows=200, files=1),
    "wide": replace(CLEAN, rows=6000, columns=3000, files=1),
    "classes": replace(CLEAN, classes=20),
    "text": replace(CLEAN, categorical=0.8),
    "missing": replace(CLEAN, missing=1 / 3),
    "ties": replace(CLEAN, ties=True),
    "float64": replace(CLEAN, dtype="float64"),
    "weighted": replace(CLEAN, weighted=True),
    "zstd": replace(CLEAN, compression="zstd"),
    "files": replace(CLEAN, files=3000),
}
JOBS = [*dfs.methods.METHODS, "select", "compare", "apply"]
INTERFACES = ["path", "dask", "pandas", "selector", "command"]
INTERFACES += [f"{name}-processes" for name in INTERFACES]
_FITS_MODELS = ("model_importance", "permutation", "drop_column", "shap", "select", "compare")
_COMPARED = {"method": ["f_test", "mrmr"], "model": ["boosted"], "sizes": [5]}


def suits(job: str, shape: Shape, interface: str) -> bool:
    if job in ("spearman", "pearson") and shape.classes > 2:
        return False
    if job == "drop_column" and (shape.columns > 100 or shape.classes > 2):
        return False  # Minutes for each cell.
    return not (interface == "selector" and job in ("compare", "apply"))


@lru_cache(1)
def frame_of(shape: Shape) -> pd.DataFrame:
    return pd.read_parquet(shape.path())


@cache
def run_to_apply(shape: Shape) -> tempfile.TemporaryDirectory:
    folder = tempfile.TemporaryDirectory()
    dfs.select(shape.path(), "y", "mutual_info", features=shape.names[:APPLIED], k=APPLIED, out=folder.name)
    return folder


def options_of(job: str) -> dict:
    options = dict(_COMPARED) if job == "compare" else {} if job == "select" else {"method": [job]}
    return options | ({"fit_rows": FIT_ROWS} if job in _FITS_MODELS else {})


def by_function(job: str, shape: Shape, data) -> None:
    if job == "apply":
        with tempfile.TemporaryDirectory() as folder:
            dfs.apply(run_to_apply(shape).name, data, f"{folder}/narrow")
        return
    function = {"select": dfs.select, "compare": dfs.compare}.get(job, dfs.rank)
    function(data, "y", weight="w" if shape.weighted else None, **options_of(job))


def by_selector(job: str, shape: Shape) -> None:
    frame, rule = frame_of(shape), {} if job == "select" else {"method": job, "k": 5}
    dfs.FeatureSelector(**options_of(job) | rule).fit(frame[shape.names], frame.y, frame.get("w"))


def by_command(job: str, shape: Shape, scheduler: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if job == "apply":
            words = ["apply", run_to_apply(shape).name, shape.path(), f"{folder}/narrow"]
        else:
            words = [job if job in ("select", "compare") else "rank", shape.path(), "--target=y"]
            words += ["--weight=w"] * shape.weighted
            for name, given in options_of(job).items():
                values = given if isinstance(given, list) else [given]
                words += [f"--{name.replace('_', '-')}={value}" for value in values]
        words += [f"--cluster={scheduler}"] if scheduler else []
        subprocess.run([sys.executable, "-m", "dfs", *words], check=True, capture_output=True)


def our_seconds(job: str, shape: Shape, interface: str, scheduler: str | None) -> float:
    calls = {
        "path": lambda: by_function(job, shape, shape.path()),
        "dask": lambda: by_function(job, shape, dd.read_parquet(shape.path())),
        "pandas": lambda: by_function(job, shape, frame_of(shape)),
        "selector": lambda: by_selector(job, shape),
        "command": lambda: by_command(job, shape, scheduler),
    }
    if interface in ("pandas", "selector"):
        frame_of(shape)
    if job == "apply":
        run_to_apply(shape)
    return timed(calls[interface], 3, patience=1)[0]


@cache
def peer_seconds(job: str, shape: Shape, in_memory: bool) -> float:
    return PEERS.get(job, READING).seconds(frame_of(shape) if in_memory else shape.path(), shape)


@cache
def computing_seconds(shape: Shape) -> float:
    return timed(lambda: dd.read_parquet(shape.path()).compute(scheduler="threads"), 3, patience=1)[0]


@cache
def import_seconds(module: str) -> float:
    return timed(lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True), 2)[0]


def measure(job: str, shape: Shape, interface: str, scheduler: str | None) -> tuple[float, float]:
    """The seconds of dfs and of its peer, which also pays for computing a Dask frame and for starting a script."""
    theirs = peer_seconds(job, shape, in_memory=interface in ("dask", "pandas", "selector"))
    if interface == "dask":
        theirs = computing_seconds(shape) + (theirs if job in PEERS else 0)
    if interface == "command":
        theirs += import_seconds(PEERS.get(job, READING).module)
    return our_seconds(job, shape, interface, scheduler), theirs


def rows(jobs: list[str], shapes: list[Shape], interface: str, scheduler: str | None) -> Iterator[list[str]]:
    cells = {}
    for shape in shapes:
        # Once the sample is drawn, fits are the same whatever the interface, and they are slow.
        all_jobs = shape == CLEAN or (interface == "path" and not scheduler)
        for job in jobs:
            if suits(job, shape, interface) and (all_jobs or job not in _FITS_MODELS):
                cells[job, shape] = measure(job, shape, interface, scheduler)
    for job in jobs:
        clean = cells.get((job, CLEAN), (float("inf"),))[0]
        shown = [_cell(*cells[job, shape], clean, job) if (job, shape) in cells else "" for shape in shapes]
        if any(shown):
            yield [f"`{job}`", PEERS.get(job, READING).name, *shown]


def _cell(ours: float, theirs: float, clean: float, job: str) -> str:
    ratio = f"{float(f'{theirs / ours:.2g}'):g}×"
    ratio = f"**{ratio}**" if theirs < ours and job in PEERS else ratio
    return f"{float(f'{ours:.2g}'):g}{'†' * (ours > 3 * clean)} {ratio}"


def show(jobs: list[str], tables: list[str], interface: str) -> None:
    with ExitStack() as stack:
        scheduler = None
        if interface.endswith("-processes"):
            local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
            cluster = stack.enter_context(LocalCluster(n_workers=2, threads_per_worker=1, **local))
            scheduler = stack.enter_context(Client(cluster)).scheduler.address
        for job in jobs:  # Imports, here and on the workers.
            by_function(job, TABLES["tiny"], TABLES["tiny"].path())
        print(f"\n### {interface}\n")
        shapes = [TABLES[name] for name in tables]
        print_table(
            ["job", "peer", *tables], rows(jobs, shapes, interface.removesuffix("-processes"), scheduler)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, choices in (("--jobs", JOBS), ("--tables", list(TABLES)), ("--interfaces", INTERFACES)):
        parser.add_argument(option, nargs="+", choices=choices, default=choices)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # The peers' own.
    for each in arguments.interfaces:
        show(arguments.jobs, arguments.tables, each)

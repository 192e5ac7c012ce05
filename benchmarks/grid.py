"""Every job on tables of many kinds, through every interface: `python -m benchmarks.grid [tables|interfaces]`.

Figures are seconds. In `tables`, one in bold is over three times the same job on the clean table.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import dask.dataframe as dd
import pandas as pd
import pyarrow.parquet as pq
from distributed import Client, LocalCluster

import dfs
from benchmarks.racing import print_table, timed
from benchmarks.tables import Shape

CLEAN = Shape(600_000, 30, files=4, signals=5)
SHAPES = {
    "clean": CLEAN,
    "tiny": replace(CLEAN, rows=200, files=1),
    "wide": replace(CLEAN, rows=6000, columns=3000, files=1),
    "20 classes": replace(CLEAN, classes=20),
    "80% text": replace(CLEAN, categorical=0.8),
    "⅓ missing": replace(CLEAN, missing=1 / 3),
    "ties": replace(CLEAN, ties=True),
    "float64": replace(CLEAN, dtype="float64"),
    "weighted": replace(CLEAN, weighted=True),
    "zstd": replace(CLEAN, compression="zstd"),
    "3,000 files": replace(CLEAN, files=3000),
}
JOBS = [*dfs.methods.METHODS, "select", "compare", "apply"]
FITTING = {"fit_rows": 5000}  # Keeps the grid to minutes.
_FITS_MODELS = ("model_importance", "permutation", "drop_column", "shap", "select", "compare")


def options_of(job: str) -> dict:
    return FITTING if job in _FITS_MODELS else {}


@cache
def selection_of(path: str):
    return dfs.select(path, "y", "mutual_info", k=10)


def run(job: str, data, **options):
    options |= options_of(job)
    if job == "select":
        return dfs.select(data, "y", **options)
    if job == "compare":
        return dfs.compare(data, "y", methods=["f_test", "mrmr"], models=["boosted"], sizes=[5], **options)
    if job != "apply":
        return dfs.rank(data, "y", job, **options)
    selection = selection_of(data if isinstance(data, str) else CLEAN.path())
    with tempfile.TemporaryDirectory() as folder:
        return dfs.apply(selection, data, f"{folder}/narrow")


def seconds(job: str, data, **options) -> float:
    return timed(lambda: run(job, data, **options), 1 if job in _FITS_MODELS else 2)[0]


def suits(job: str, shape: Shape) -> bool:
    unordered = shape.classes > 2 and job in ("spearman", "pearson")
    return not unordered and not (job == "drop_column" and (shape.columns > 100 or shape.classes > 2))


def tables() -> Iterator[list[str]]:
    yield ["job", *SHAPES]
    yield [
        "pyarrow, only reading",
        *(f"{timed(lambda: pq.read_table(shape.path()), 2)[0]:.2f}" for shape in SHAPES.values()),
    ]
    for job in JOBS:
        run(job, SHAPES["tiny"].path())
        times = [
            seconds(job, shape.path(), **({"weight": "w"} if shape.weighted else {}))
            if suits(job, shape)
            else None
            for shape in SHAPES.values()
        ]
        yield [
            f"`{job}`",
            *(
                "" if each is None else f"**{each:.2f}**" if each > 3 * times[0] else f"{each:.2f}"
                for each in times
            ),
        ]


def command(job: str, path: str) -> float | None:
    if job in ("compare", "apply"):
        return None
    words = ["select", path] if job == "select" else ["rank", path, "--method", job]
    words += [f"--{name.replace('_', '-')}={value}" for name, value in options_of(job).items()]
    return timed(
        lambda: subprocess.run(
            [sys.executable, "-m", "dfs", *words, "--target", "y"], check=True, capture_output=True
        ),
        1,
    )[0]


def selector(job: str, frame: pd.DataFrame) -> float | None:
    if job in ("compare", "apply"):
        return None
    rule = {} if job == "select" else {"method": job, "k": 5}
    X, y = frame.drop(columns="y"), frame.y
    return timed(
        lambda: dfs.FeatureSelector(**rule, **options_of(job)).fit(X, y), 1 if job in _FITS_MODELS else 2
    )[0]


def interfaces() -> Iterator[list[str]]:
    path, inputs = CLEAN.path(), ["path", "Dask frame", "pandas frame"]
    frame = pd.read_parquet(path)
    yield ["job", "command", *inputs, "selector", *(f"{name}, processes" for name in inputs)]
    times = {}
    for job in JOBS:
        run(job, SHAPES["tiny"].path())
        times[job] = [
            command(job, path),
            *(seconds(job, data) for data in (path, dd.read_parquet(path), frame)),
            selector(job, frame),
        ]
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with cluster, Client(cluster):
        for job in JOBS:
            run(job, SHAPES["tiny"].path())
            times[job] += [seconds(job, data) for data in (path, dd.read_parquet(path), frame)]
            yield [f"`{job}`", *("" if each is None else f"{each:.2f}" for each in times[job])]


if __name__ == "__main__":
    for part in sys.argv[1:] or ["tables", "interfaces"]:
        rows = {"tables": tables, "interfaces": interfaces}[part]()
        print_table(next(rows), rows)

"""Generated tables, written once with pyarrow's default settings and then reused."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(os.environ.get("DFS_BENCHMARK_TABLES", Path(__file__).parent / "tables"))


@dataclass(frozen=True)
class Shape:
    """The target depends on the first `signals` columns, and as many again are noisy copies of those."""

    rows: int
    columns: int
    files: int = 1
    dtype: str = "float32"
    classes: int = 0
    positives: float | None = None
    signals: int = 10
    copies: bool = True
    missing: float = 0.0
    ties: bool = False
    categorical: float = 0.0
    weighted: bool = False
    compression: str = "snappy"

    @property
    def names(self) -> list[str]:
        return [f"x{j}" for j in range(self.columns)]

    def is_text(self, j: int) -> bool:
        return j % 10 < 10 * self.categorical

    def path(self) -> str:
        changed = [
            f"{name}={value}" for name, value in vars(self).items() if value != getattr(Shape, name, None)
        ]
        folder = FOLDER / "-".join(changed).replace("=", "_")
        if not (folder / "_SUCCESS").exists():
            folder.mkdir(parents=True, exist_ok=True)
            for number in range(self.files):
                pq.write_table(
                    self.part(number), folder / f"part-{number:05}.parquet", compression=self.compression
                )
            (folder / "_SUCCESS").touch()
        return str(folder)

    def part(self, number: int) -> pa.Table:
        random, rows = np.random.default_rng(number), self.rows // self.files
        values = random.standard_normal((self.columns, rows), np.dtype(self.dtype))
        signals = values[: self.signals]
        if self.copies:
            values[self.signals : 2 * self.signals] += signals[: self.columns - self.signals]
        strengths = np.linspace(1, 0.4, self.signals)
        score = (strengths @ signals + random.standard_normal(rows)) / np.sqrt(strengths @ strengths + 1)
        if self.ties:
            values = values.round()
        if self.missing:
            values[random.random(values.shape, np.float32) < self.missing] = np.nan
        columns = {f"x{j}": self._column(j, column) for j, column in enumerate(values)}
        weights = {"w": random.lognormal(0, 0.5, rows)} if self.weighted else {}
        return pa.table(columns | weights | {"y": self._target(score)})

    def _column(self, j: int, values: np.ndarray) -> pa.Array:
        if self.is_text(j):
            return pa.array([f"level {k}" for k in range(41)]).take((values * 5 + 20).clip(0, 40).astype(int))
        return pa.array(values, from_pandas=True)

    def _target(self, score: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        if self.positives:
            return (ndtr(score) > 1 - self.positives).astype(np.int64)
        return (ndtr(score) * self.classes).astype(np.int64) if self.classes else score.astype(self.dtype)


TALL = Shape(4_000_000, 100, files=16)
MEDIUM = Shape(200_000, 200, files=2, dtype="float64", positives=0.1)
WIDE = Shape(5_000, 20_000, copies=False)


def madelon() -> str:
    """The real table if DFS_BENCHMARK_DATA names a folder that holds it, or else one from the same recipe."""
    if folder := os.environ.get("DFS_BENCHMARK_DATA"):
        return f"{folder}/madelon.parquet"
    from sklearn.datasets import make_classification

    recipe = {"n_informative": 5, "n_redundant": 15, "n_clusters_per_class": 16, "class_sep": 2}
    values, target = make_classification(2600, 500, **recipe, shuffle=False, random_state=0)
    order, path = np.random.default_rng(0).permutation(2600), FOLDER / "madelon.parquet"
    FOLDER.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.table({f"f{j}": values[order, j] for j in range(500)} | {"target": target[order]}), path
    )
    return str(path)

"""Times dfs beside a peer in the same process, both warm."""

import gc
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import dfs

_REPEATS = 5
_PATIENCE = 15.0


@dataclass(frozen=True)
class Lap:
    job: str
    peer: str
    theirs: float
    ours: float
    target: float | None
    """The least ratio of their time to ours."""
    remark: str = ""

    def cells(self) -> list[str]:
        ratio = self.theirs / self.ours
        verdict = (
            "" if self.target is None else f"{self.target:.3g}× {'met' if ratio >= self.target else 'MISSED'}"
        )
        return [
            self.job,
            self.peer,
            f"{_figure(self.theirs)} s",
            f"{self.ours:.3g} s",
            f"{_figure(ratio)}×",
            verdict,
            self.remark,
        ]


def _figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def timed(call: Callable[[], Any], repeats: int = _REPEATS, patience: float = _PATIENCE) -> tuple[float, Any]:
    """The best of a few runs, and the result. A slow call runs once, which includes its warming up."""
    times, result = [], None
    while len(times) < repeats and sum(times) < patience:
        result = None
        gc.collect()
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def time_rank(path: str, method: Any, **options: Any) -> tuple[float, Any]:
    """The time, and the ranking by feature in table order."""
    dfs.rank(path, "y", method, **options)
    seconds, ranking = timed(lambda: dfs.rank(path, "y", method, **options))
    return seconds, ranking.to_frame().sort_values(
        "feature", key=lambda names: names.str[1:].astype(int), kind="stable"
    )


def read_matrix(path: str, columns: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Rows × columns and the target, by the quickest way that Arrow has."""
    table = pq.read_table(
        path, columns=None if columns is None else [*(f"x{j}" for j in range(columns)), "y"]
    )
    return table.drop_columns("y").to_tensor(null_to_nan=True, row_major=False).to_numpy(), table[
        "y"
    ].to_numpy()


def on_two_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def agree(ours: Any, theirs: Any, tolerance: float) -> None:
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    np.testing.assert_allclose(ours[: len(theirs)], theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """As Markdown, a row at a time."""
    print("|", " | ".join(heads), "|\n|" + " --- |" * len(heads))
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)

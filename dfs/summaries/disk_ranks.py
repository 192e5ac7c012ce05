"""Exact ranks of more values than memory holds: sorted runs on scratch disk, read back by value range."""

import tempfile
from collections.abc import Iterable, Iterator
from math import ceil
from typing import IO

import numpy as np

from dfs.errors import InputError
from dfs.kernels.sorting import sort_columns
from dfs.kernels.trends import EXACT_INTEGERS

_SAMPLES_PER_RUN = 4


def rank_on_disk(
    batches: Iterable[np.ndarray], at_once: int, most: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Records with their centred, tie-averaged ranks, in any order and about `at_once` at a time.

    A record has a `key`, a payload and, unless all weigh 1, a `weight`. There are at `most` so many.
    """
    stride = max(1, at_once // (_SAMPLES_PER_RUN * ceil(most / at_once)))
    try:
        with tempfile.TemporaryFile() as file:
            runs = _Runs(file)
            for run in _regrouped(batches, at_once):
                runs.add(run.take(_order(run["key"])), stride)
            yield from runs.ranked(max(1, at_once // (2 * stride)))
    except OSError as error:
        raise InputError(
            f"Ranking a column longer than a worker's memory failed in {tempfile.gettempdir()}: {error}. "
            "It needs 48 bytes a row for each task: point the workers' TMPDIR to a larger disk, or raise --memory."
        ) from error


def _regrouped(batches: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    for batch in batches:
        if waiting and sum(map(len, waiting)) + len(batch) > size:
            run, waiting = np.concatenate(waiting), []
            yield run
        waiting += [batch] if len(batch) else []
    if waiting:
        yield np.concatenate(waiting)


def _order(keys: np.ndarray) -> np.ndarray:
    if keys.dtype.kind != "f" and max(-int(keys.min()), int(keys.max())) >= EXACT_INTEGERS:
        return np.argsort(keys)
    return sort_columns(keys.astype(np.float64)[None]).rows()[0]


def weights_of(records: np.ndarray) -> np.ndarray:
    return records["weight"] if "weight" in (records.dtype.names or ()) else np.ones(len(records))


class _Runs:
    def __init__(self, file: IO[bytes]) -> None:
        self.file, self.starts, self.weight = file, [0], 0.0
        self.samples: list[np.ndarray] = []

    def add(self, run: np.ndarray, stride: int) -> None:
        self.file.write(run.view(np.uint8).data)
        self.dtype = run.dtype
        self.weight = self.weight + weights_of(run).sum()
        self.starts.append(self.starts[-1] + len(run))
        self.samples.append(run["key"][::stride].copy())

    def ranked(self, samples_per_range: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Ranges alternate: the keys between two splitters, which fit in memory, then those equal to a
        splitter, which may be any number but need no sorting."""
        if not self.samples:
            return
        splitters = np.unique(np.sort(np.concatenate(self.samples))[::samples_per_range])
        edges = np.array([self._edges(run, splitters) for run in range(len(self.samples))])
        below = -self.weight / 2
        for part in range(edges.shape[1] - 1):
            spans = [(start, stop) for start, stop in edges[:, part : part + 2].tolist() if start < stop]
            if part % 2:
                weight = sum(weights_of(self._read(*span)).sum() for span in spans)
                for records in (self._read(*span) for span in spans):
                    yield records, np.full(len(records), below + weight / 2)
                below += weight
            elif spans:
                records = np.concatenate([self._read(*span) for span in spans])
                records = records.take(_order(records["key"]))
                firsts = np.flatnonzero(np.append(True, records["key"][1:] != records["key"][:-1]))
                tied = np.add.reduceat(weights_of(records), firsts)
                yield (
                    records,
                    np.repeat(below + tied.cumsum() - tied / 2, np.diff(firsts, append=len(records))),
                )
                below += tied.sum()

    def _edges(self, run: int, splitters: np.ndarray) -> np.ndarray:
        start, stop = self.starts[run : run + 2]
        keys = self._read(start, stop)["key"].copy()
        inner = np.column_stack([np.searchsorted(keys, splitters, side) for side in ("left", "right")])
        return start + np.concatenate([[0], inner.ravel(), [len(keys)]])

    def _read(self, start: int, stop: int) -> np.ndarray:
        records = np.empty(stop - start, self.dtype)
        self.file.seek(start * self.dtype.itemsize)
        self.file.readinto(records.view(np.uint8))  # type: ignore[attr-defined]
        return records

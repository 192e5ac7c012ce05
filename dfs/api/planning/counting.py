"""Counts what some jobs would do, from the graph that they would make."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import pyarrow as pa

from dfs.api.planning.plan import Step
from dfs.engine import Job
from dfs.engine.jobs import Graph
from dfs.table.dataset import Dataset
from dfs.table.tiles import Block

_TEXT_BYTES = 16
_FITS = ("_trial", "_fit_for_refits", "_refit")


class _Census(Graph):
    """Walks the jobs as an engine would, and builds no task."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        self.blocks: set[Block] = set()
        super().__init__(jobs)

    def task(self, key: Any, function: Callable[..., Any], arguments: list[Any]) -> Any:
        return function.__name__

    def constant(self, value: Any) -> None:
        if isinstance(value, Block):
            self.blocks.add(value)


def count(label: str, jobs: Sequence[Job], dataset: Dataset, roles_once: bool = False) -> Step:
    """Each block of columns is read from every piece, with the role columns unless they are read once for all."""
    census = _Census(jobs)
    step = Step(label, tasks=len(census.tasks), fits=sum(name in _FITS for name in census.tasks.values()))
    if names := [name for block in census.blocks for name in block.names]:
        names += dataset.plan.roles.names() * (1 if roles_once else len(census.blocks))
        types = dict(zip(dataset.source.schema.names, dataset.source.schema.types, strict=True))
        rows = sum(piece.rows for piece, _ in dataset.pieces)
        step.passes = 1
        step.bytes_read = rows * sum(_width(types[name]) for name in names)
    return step


@cache
def _width(type_: pa.DataType) -> int:
    try:
        return max(type_.bit_width // 8, 1)
    except ValueError:
        return _TEXT_BYTES

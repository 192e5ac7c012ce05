"""From `--cluster`, `--workers` and `--memory` to an engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dask.utils import parse_bytes
from threadpoolctl import threadpool_limits

from dfs.engine.base import Engine
from dfs.engine.threads import Threads


@contextmanager
def connect(
    cluster: Any = None,
    workers: int | None = None,
    memory: str | int | None = None,
    wait: float | None = None,
    progress: bool = False,
) -> Iterator[Engine]:
    with threadpool_limits(1):
        yield Threads(workers, parse_bytes(memory) if memory else None)

"""Dask's threaded scheduler: no port, no process, no copy."""

from collections.abc import Sequence
from typing import Any

import dask.system
import dask.threaded
import psutil

from dfs.engine.base import Engine
from dfs.engine.jobs import Held, Job, build_graph, hold_here


class Threads(Engine):
    in_process = True

    def __init__(self, workers: int | None = None, memory: int | None = None) -> None:
        self.slots = workers or dask.system.CPU_COUNT
        memory = memory or psutil.virtual_memory().total // self.slots
        self.task_memory = memory * 2 // 5
        self.held_memory = memory * self.slots * 2 // 5

    def compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        return list(dask.threaded.get(build_graph(jobs), [job.key for job in jobs], num_workers=self.slots))

    def hold(self, jobs: Sequence[Job], label: str) -> list[Held]:
        return [hold_here(value) for value in self.compute(jobs, label)]

    def log(self, message: str) -> None:
        pass

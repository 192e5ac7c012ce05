"""Runs graphs of jobs on Dask: threads, a local cluster or a remote scheduler."""

from dfs.engine.base import Engine
from dfs.engine.connect import connect
from dfs.engine.jobs import Held, Job

__all__ = ["Engine", "Held", "Job", "connect"]

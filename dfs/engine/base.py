"""What the rest of the package asks of Dask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from dfs.engine.jobs import Held, Job


class Engine(ABC):
    slots: int
    """How many jobs run at once."""
    task_memory: int
    """Bytes that one job may use for its own arrays."""
    held_memory: int | None
    """Bytes that held results may take in all, or None where workers spill them to disk."""
    in_process: bool
    """Whether jobs share this process's memory, so that arguments cost nothing to pass."""

    @abstractmethod
    def compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        """Run the jobs and bring their results here. `label` names the step in progress output."""

    @abstractmethod
    def hold(self, jobs: Sequence[Job], label: str) -> list[Held]:
        """Run the jobs and leave their results with the workers, for later jobs to use."""

    @abstractmethod
    def log(self, message: str) -> None:
        """Add a line to the progress output."""

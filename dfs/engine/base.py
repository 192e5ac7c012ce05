"""What the rest of the package asks of Dask."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from dfs.engine.checkpoints import Checkpoints
from dfs.engine.encoding import Unreadable
from dfs.engine.jobs import Held, Job
from dfs.engine.progress import Progress

_ABSENT = object()


class Engine(ABC):
    kind: str
    """`threads`, `local` or `cluster`."""
    workers: int
    """How many processes run jobs."""
    worker_memory: int
    """Bytes that one of them may use in all."""
    slots: int
    """How many jobs run at once."""
    task_memory: int
    """Bytes that one job may use for its own arrays."""
    held_memory: int | None
    """Bytes that held results may take in all, or None where workers spill them to disk."""
    in_process: bool
    """Whether jobs share this process's memory, so that arguments cost nothing to pass."""
    checkpoints: Checkpoints | None = None
    """Where the results of named jobs are kept, if anywhere."""
    progress: Progress

    def compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        """Run the jobs and bring their results here. `label` names the step in progress output."""
        results = {job: self._saved_result(job) for job in jobs}
        if unfinished := [job for job, result in results.items() if result is _ABSENT]:
            results.update(zip(unfinished, self._compute(unfinished, label), strict=True))
        return [results[job] for job in jobs]

    @abstractmethod
    def hold(self, jobs: Sequence[Job], label: str) -> list[Held]:
        """Run the jobs and leave their results with the workers, for later jobs to use."""

    @abstractmethod
    def compute_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Any]:
        """Like `compute`, for Dask's `Delayed` objects. What they share is computed once."""

    @abstractmethod
    def hold_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Held]:
        """Like `hold`, for Dask's `Delayed` objects. What they share is computed once."""

    def log(self, message: str) -> None:
        """Add a line to the progress output."""
        self.progress.log(message)

    def expect_task(self, size: float) -> None:  # noqa: B027
        """A job is about to need so many bytes. A plan listens to this."""

    def expect_held(self, size: float) -> None:  # noqa: B027
        """So many bytes are about to stay with the workers."""

    def describe(self) -> dict[str, Any]:
        """Where the work ran, fit to be published: it has no addresses and no credentials."""
        return {
            "kind": self.kind,
            "workers": self.workers,
            "threads": self.slots,
            "memory": self.worker_memory,
            "task_memory": self.task_memory,
        }

    @abstractmethod
    def _compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        """Run the jobs, saving each named result as it finishes."""

    @abstractmethod
    def _restoring(self, store: Checkpoints, name: str) -> Job:
        """A job whose result is a saved one."""

    def _stand_in(self, job: Job) -> Job:
        # The entry is read here as a trial and again when needed, so that few are in memory at once.
        if self.checkpoints is None or job.name is None or self._saved_result(job) is _ABSENT:
            return job
        return self._restoring(self.checkpoints, job.name)

    def _saved_result(self, job: Job) -> Any:
        if self.checkpoints is None or job.name is None or job.name not in self.checkpoints:
            return _ABSENT
        try:
            return self.checkpoints.load(job.name)
        except Unreadable as error:
            self.log(f"Computing {job.name} again, as its checkpoint cannot be used: {error}")
            return _ABSENT

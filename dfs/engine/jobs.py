"""Calls that have not run yet, and their translation into a Dask graph."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from dask.task_spec import DataNode, List, Task, TaskRef
from dask.utils import funcname

Key = tuple[str, int]


class Job:
    """A call to run on a worker. It may run more than once, and must leave its arguments unchanged.

    An argument that is a `Job` or a `Held`, or a list that holds some, arrives as their values.
    Any other argument is opaque. Pass a large object that many jobs share as an argument of its own,
    not inside per-job objects: it then travels to each worker once.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.name: str | None = None

    def saved_as(self, name: str) -> Self:
        """Checkpoint the result. Within one store, equal names must mean equal results."""
        self.name = name
        return self


class Held:
    """A job's result, kept where it was computed for as long as this handle lives."""

    def __init__(self, reference: Any, future: Any = None) -> None:
        self.reference = reference  # What stands for the value in a Dask graph.
        self.future = future  # A cluster forgets the value when its future is collected.


def hold_here(value: Any) -> Held:
    """A handle to a value in this process."""
    return Held(DataNode(None, value))


class Graph:
    """The Dask tasks for some jobs and all that they depend on.

    `stand_in` may swap a job for another with the same result, such as one that reads a checkpoint.
    """

    def __init__(self, jobs: Sequence[Job], stand_in: Callable[[Job], Job] = lambda job: job) -> None:
        self.tasks: dict[Key, Task] = {}
        self.names: dict[Key, str] = {}
        self._token = uuid.uuid4().hex
        self._keys: dict[Job, Key] = {}
        self._unbuilt: list[tuple[Key, Job]] = []
        self._plain_lists: dict[int, list] = {}
        self._stand_in = stand_in
        self.outputs = [self._key_of(job) for job in jobs]
        while self._unbuilt:
            key, job = self._unbuilt.pop()
            self.tasks[key] = self.task(key, job.function, [self._node(each) for each in job.arguments])
            if job.name is not None:
                self.names[key] = job.name

    def task(self, key: Key, function: Callable[..., Any], arguments: list[Any]) -> Task:
        return Task(key, function, *arguments)

    def constant(self, value: Any) -> Any:
        """What stands for an opaque argument."""
        return DataNode(None, value)

    def new_key(self, kind: str, number: int) -> Key:
        # Dask groups tasks by the first part, which lets a scheduler report on one graph.
        return (f"{kind}-{self._token}", number)

    def _key_of(self, job: Job) -> Key:
        if job not in self._keys:
            actual = self._stand_in(job)
            self._keys[job] = self.new_key(funcname(actual.function).strip("_"), len(self._keys))
            self._unbuilt.append((self._keys[job], actual))
        return self._keys[job]

    def _node(self, argument: Any) -> Any:
        if isinstance(argument, Job):
            return TaskRef(self._key_of(argument))
        if isinstance(argument, Held):
            return argument.reference
        if isinstance(argument, list) and self._holds_handles(argument):
            return List(*map(self._node, argument))
        return self.constant(argument)

    def _holds_handles(self, items: list) -> bool:
        if id(items) in self._plain_lists:
            return False
        kinds = set(map(type, items))
        if any(issubclass(kind, Job | Held) for kind in kinds):
            return True
        if list in kinds and any(self._holds_handles(each) for each in items if type(each) is list):
            return True
        self._plain_lists[id(items)] = items
        return False


def groups_of(tasks: Mapping[Key, Task]) -> list[str]:
    """The names under which a scheduler counts these tasks."""
    return list({group for group, _ in tasks})

"""Calls that have not run yet, and their translation into a Dask graph."""

import uuid
from collections.abc import Callable, Sequence
from typing import Any

from dask.task_spec import DataNode, List, Task, TaskRef


class Job:
    """A call to run on a worker.

    An argument that is a `Job` or a `Held`, or a list that holds some, arrives as their values.
    """

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self.function = function
        self.arguments = arguments
        self.key = f"{function.__name__.strip('_')}-{uuid.uuid4().hex}"


class Held:
    """A job's result, kept where it was computed for as long as this handle lives."""

    def __init__(self, reference: Any) -> None:
        self.reference = reference  # What stands for the value in a Dask graph.


def build_graph(jobs: Sequence[Job]) -> dict[str, Task]:
    """The jobs and all that they depend on."""
    graph: dict[str, Task] = {}

    def node(argument: Any) -> Any:
        if isinstance(argument, Job):
            if argument.key not in graph:
                graph[argument.key] = Task(argument.key, argument.function, *map(node, argument.arguments))
            return TaskRef(argument.key)
        if isinstance(argument, Held):
            return argument.reference
        if isinstance(argument, list) and any(isinstance(each, Job | Held) for each in argument):
            return List(*map(node, argument))
        return argument

    for job in jobs:
        node(job)
    return graph


def hold_here(value: Any) -> Held:
    """A handle to a value in this process."""
    return Held(DataNode(None, value))

"""Serves a coroutine's requests as the driver would, but counts their jobs instead of running them."""

from collections.abc import Awaitable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import attrgetter
from typing import Any, cast

import numpy as np

from dfs.api.planning.assumptions import UNKNOWN, assumed_results, assumed_summary
from dfs.api.planning.counting import count
from dfs.api.planning.plan import Step
from dfs.engine import Engine, Held
from dfs.scans import RowSummary
from dfs.scans.by_columns import column_jobs
from dfs.scans.by_rows import row_jobs
from dfs.scans.driver import next_pass
from dfs.scans.needs import Need
from dfs.scans.requests import Request, Run, Scan
from dfs.table.dataset import Dataset


@dataclass
class Capacity:
    """An engine's sizes without its means to run anything. It notes the most that the sizing expects."""

    slots: int
    task_memory: int
    held_memory: int | None
    task_bytes: int = 0
    held_bytes: int = 0

    def expect_task(self, size: float) -> None:
        self.task_bytes = max(self.task_bytes, int(size))

    def expect_held(self, size: float) -> None:
        self.held_bytes = max(self.held_bytes, int(size))

    def carrying(self, dataset: Dataset) -> Dataset:
        """A copy of the dataset that keeps assumed answers away from the real one."""
        return replace(dataset, engine=cast(Engine, self), remembered={})


@dataclass
class Rehearsal:
    dataset: Dataset
    steps: list[Step] = field(default_factory=list)
    unanswered: set[Request] = field(default_factory=set)
    """Counted, but only data could answer them."""
    remarks: list[str] = field(default_factory=list)
    most_tasks: int = 0

    def run(self, outline: Awaitable[Any]) -> None:
        for waiting in self.as_far_as_known(outline).__await__():
            requests = list(dict.fromkeys(waiting))
            if runs := [each for each in requests if isinstance(each, Run)]:
                self._count_runs([run for run in runs if run.held == runs[0].held])
            else:
                self._count_pass(*next_pass(cast(list[Scan], requests)))

    def as_far_as_known(self, awaitable: Awaitable[Any]) -> Awaitable[Any]:
        """Its result, or None once all that it waits for is unanswered."""
        return _AsFarAsKnown(awaitable, self.unanswered)

    def stopped_at(self, summary: type) -> bool:
        return any(isinstance(each, Scan) and isinstance(each.summary, summary) for each in self.unanswered)

    def remark(self, text: str) -> None:
        self.remarks += [text] * (text not in self.remarks)

    @contextmanager
    def up_to(self, times: int, label: str) -> Iterator[None]:
        """Count what is awaited inside as one step, which the data may call for so many times."""
        first = len(self.steps)
        try:
            yield
        finally:
            inside, self.steps[first:] = self.steps[first:], []
        if inside and times:
            self.steps.append(replace(Step.joined(label, inside, times), up_to=True))

    def summary(self) -> list[Step]:
        """The steps, with neighbours of one label as one."""
        return [Step.joined(label, list(steps)) for label, steps in groupby(self.steps, attrgetter("label"))]

    def _count_runs(self, runs: Sequence[Run]) -> None:
        if jobs := [job for run in runs for job in run.jobs]:
            self._add(count(runs[0].label, jobs, self.dataset))
        for run in runs:
            self._answer(run, assumed_results(run.jobs, run.held))

    def _count_pass(self, dataset: Dataset, needs: Sequence[Need], by_columns: bool) -> None:
        label = next((need for need in needs if not need.summary.remembered), needs[0]).summary.label
        if by_columns:
            planned = column_jobs(dataset, needs)
        else:
            planned = [
                [(need.columns, job)] for need, job in zip(needs, row_jobs(dataset, needs), strict=True)
            ]
        step = count(label, [job for blocks in planned for _, job in blocks], dataset, roles_once=by_columns)
        step.bytes_merged = 0 if by_columns else len(dataset.pieces) * sum(map(_state_bytes, needs))
        if any(need.summary.held for need in needs):  # The other results then take a task to fetch.
            step.tasks += sum(not need.summary.held for need in needs)
        self._add(step)
        for need, blocks in zip(needs, planned, strict=True):
            for request in need.requests:
                self._answer(request, _result(request, [columns for columns, _ in blocks]))

    def _add(self, step: Step) -> None:
        self.steps.append(step)
        self.most_tasks = max(self.most_tasks, step.tasks)

    def _answer(self, request: Request, result: Any) -> None:
        if result is UNKNOWN:
            self.unanswered.add(request)
        else:
            request.answer(result)


def _result(request: Scan, blocks: Sequence[np.ndarray]) -> Any:
    if not request.summary.held:
        return assumed_summary(request.summary, request.view)
    return Held(None) if isinstance(request.summary, RowSummary) else [(each, Held(None)) for each in blocks]


def _state_bytes(need: Need) -> int:
    return len(need.subsets) * need.summary.state_bytes(len(need.columns))


@dataclass
class _AsFarAsKnown:
    awaitable: Awaitable[Any]
    unanswered: set[Request]

    def __await__(self) -> Generator[list[Request], None, Any]:
        with closing(self.awaitable.__await__()) as steps:
            try:
                while waiting := [each for each in next(steps) if each not in self.unanswered]:
                    yield waiting
            except StopIteration as finished:
                return finished.value
        return None

"""Jobs on the workers of a `distributed` scheduler."""

import tempfile
import time
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property
from typing import Any

from dask.task_spec import TaskRef
from distributed import Client, Future

from dfs.engine.base import Engine
from dfs.engine.checkpoints import Checkpoints
from dfs.engine.courier import Courier
from dfs.engine.harvest import Harvest
from dfs.engine.jobs import Held, Job, groups_of
from dfs.engine.memory import machine_memory, working_memory
from dfs.engine.progress import Progress
from dfs.engine.shipping import ShippedGraph
from dfs.engine.versions import installed_versions, lacks_package, require_versions
from dfs.engine.watch import TICK_SECONDS, Census, Watch, take_census


class Cluster(Engine):
    in_process = False
    held_memory = None

    def __init__(self, client: Client, kind: str, wait: float, progress: Progress) -> None:
        self.client = client
        self.kind = kind
        self.progress = progress
        self.slots = 1
        self._wait = wait
        self._courier = Courier(client)
        self._cleanup = ExitStack()
        self._cleanup.callback(self._courier.close)

    def start(self, workers: int | None, memory: int | None) -> None:
        """Wait for workers, check what they have installed, and size tasks for the smallest of them."""
        watch = Watch(self.client, self._wait, self.log)
        self._check_scheduler(watch)
        census = self._await_workers(watch, workers or 1)
        self._check_workers(watch)
        self._count_workers(census)
        self._size_tasks(census, memory)

    def hold(self, jobs: Sequence[Job], label: str) -> list[Held]:
        # A named result is swapped for its saved copy, which outlives any worker and needs no scan.
        restoring = {job: self._stand_in(job) for job in jobs}
        unsaved = [job for job, actual in restoring.items() if actual.name is not None]
        if unsaved:
            restoring.update(zip(unsaved, self._save(unsaved, label), strict=True))
            label += " (placing)"
        futures = self._run(list(restoring.values()), label, fetch=False)
        held = {job: _held(future) for job, future in zip(restoring, futures, strict=True)}
        return [held[job] for job in jobs]

    def compute_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Any]:
        futures = self._submit_delayed(delayed_objects)
        keys = [future.key for future in futures]
        values: dict[Any, Any] = {}
        self._finish(dict(zip(keys, futures, strict=True)), label, set(keys), values.__setitem__)
        return [values[key] for key in keys]

    def hold_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Held]:
        futures = self._submit_delayed(delayed_objects)
        self._finish({future.key: future for future in futures}, label)
        return [_held(future) for future in futures]

    def close(self) -> None:
        self._cleanup.close()

    def _compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        return self._run(jobs, label, fetch=True)

    def _restoring(self, store: Checkpoints, name: str) -> Job:
        return self._courier.restoring(store, name)

    def _save(self, jobs: Sequence[Job], label: str) -> list[Job]:
        """Run named jobs and return others that restore their results."""
        unnamed = [Job(job.function, *job.arguments) for job in jobs]
        store = self.checkpoints or self._scratch
        names = [str(job.name) if self.checkpoints else uuid.uuid4().hex for job in jobs]
        futures = self._run(unnamed, label, fetch=False)
        with store.saving():
            for name, future in zip(names, futures, strict=True):
                # One at a time, since each may take a good part of the driver's memory.
                fetched: dict[Any, Any] = {}
                self._finish({future.key: future}, f"{label} (saving)", [future.key], fetched.__setitem__)
                store.save(name, fetched.pop(future.key))
        return [self._restoring(store, name) for name in names]

    @cached_property
    def _scratch(self) -> Checkpoints:
        return Checkpoints(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="dfs-")))

    def _run(self, jobs: Sequence[Job], label: str, fetch: bool) -> list[Any]:
        """The jobs' results if `fetch`, else their futures."""
        if not jobs:
            return []
        graph = ShippedGraph(jobs, self._stand_in, self.slots)
        store = self.checkpoints
        names = graph.names if store else {}
        keys = list({*graph.outputs, *names})
        with self._submitting():
            futures = dict(zip(keys, self.client.get(graph.tasks, keys, sync=False), strict=True))
        results = {key: None if fetch else futures[key] for key in graph.outputs}

        def receive(key: Any, value: Any) -> None:
            if store and key in names:
                store.save(names[key], value)
            if fetch and key in results:
                results[key] = value

        with store.saving() if store else nullcontext():
            self._finish(futures, label, set(keys) if fetch else names, receive, graph.tasks)
        return [results[key] for key in graph.outputs]

    def _submit_delayed(self, delayed_objects: Sequence[Any]) -> list[Future]:
        with self._submitting():
            return self.client.compute(list(delayed_objects)) if len(delayed_objects) else []

    @contextmanager
    def _submitting(self) -> Iterator[None]:
        Watch(self.client, self._wait, self.log).require_scheduler()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield

    def _finish(
        self,
        futures: dict[Any, Future],
        label: str,
        fetch: Collection = (),
        receive: Callable[..., None] = lambda key, value: None,
        tasks: dict | None = None,
    ) -> None:
        with self.progress.step(label, len(tasks or futures)) as step:

            def on_census(census: Census) -> None:
                self._count_workers(census)
                if census.pending is not None:
                    step.done = max(step.done, step.total - census.pending)

            watch = Watch(self.client, self._wait, self.log, groups_of(tasks or {}), on_census)
            try:
                Harvest(self.client, watch, step).finish(futures, fetch, receive)
            finally:
                # A traceback would keep these alive, and their tasks running.
                for future in futures.values():
                    with suppress(Exception):
                        future.release()

    def _check_scheduler(self, watch: Watch) -> None:
        try:
            found = watch.result(self.client.run_on_scheduler, installed_versions)
        except (ImportError, AttributeError) as error:
            raise lacks_package("The scheduler", error) from error
        require_versions("The scheduler", found, installed_versions())

    def _check_workers(self, watch: Watch) -> None:
        for address, found in watch.result(self.client.run, installed_versions, on_error="return").items():
            if isinstance(found, dict):
                require_versions(f"The worker at {address}", found, installed_versions())
            elif not isinstance(found, OSError):  # That would be a worker on its way out.
                raise lacks_package(f"The worker at {address}", found)

    def _await_workers(self, watch: Watch, wanted: int) -> Census:
        deadline = time.monotonic() + self._wait
        census: Census = watch.result(self.client.run_on_scheduler, take_census, ())
        if 0 < len(census.threads) < wanted:
            self.log(f"Waiting up to {self._wait:g} s for {wanted} workers.")
        while len(census.threads) < (wanted if time.monotonic() < deadline else 1):
            if census.threads:
                time.sleep(TICK_SECONDS)
            else:
                # An adaptive cluster starts its first worker only when it has something to do.
                self.compute([Job(installed_versions)], "Waiting for workers")
            census = watch.result(self.client.run_on_scheduler, take_census, ())
        return census

    def _count_workers(self, census: Census) -> None:
        if census.threads:
            self.workers, self.slots = len(census.threads), sum(census.threads)

    def _size_tasks(self, census: Census, memory: int | None) -> None:
        """A worker has the lower of its own limit and `memory`, or without either a share of this machine."""
        share = machine_memory() // self.workers
        limits = [min(filter(None, (limit, memory)), default=share) for limit in census.memory_limits]
        self.worker_memory = min(limits)
        self.task_memory = min(
            working_memory(limit) // threads for limit, threads in zip(limits, census.threads, strict=True)
        )


def _held(future: Future) -> Held:
    return Held(TaskRef(future.key), future)

"""Dask's threaded scheduler: no port, no process, no copy."""

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext
from typing import Any

import dask
from dask.local import get_async
from dask.system import CPU_COUNT
from dask.task_spec import Task

from dfs.engine.base import Engine
from dfs.engine.checkpoints import Checkpoints
from dfs.engine.jobs import Graph, Held, Job, hold_here
from dfs.engine.memory import machine_memory, working_memory
from dfs.engine.progress import Progress


class Threads(Engine):
    kind = "threads"
    workers = 1
    in_process = True

    def __init__(
        self,
        workers: int | None = None,
        memory: int | None = None,
        progress: Progress | None = None,
        prepare_thread: Callable[[], object] | None = None,
    ) -> None:
        self.slots = workers or CPU_COUNT
        self.worker_memory = memory * self.slots if memory else machine_memory()
        self.held_memory = working_memory(self.worker_memory)
        self.task_memory = self.held_memory // self.slots
        self.progress = progress or Progress()
        self._pool = _Pool(self.slots, prepare_thread)

    def hold(self, jobs: Sequence[Job], label: str) -> list[Held]:
        return [hold_here(value) for value in self.compute(jobs, label)]

    def compute_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Any]:
        def schedule(graph: Any, keys: list, **_: Any) -> Any:
            return self._run(graph if isinstance(graph, dict) else graph.__dask_graph__(), keys, label)

        return list(dask.compute(*delayed_objects, scheduler=schedule))

    def hold_delayed(self, delayed_objects: Sequence[Any], label: str) -> list[Held]:
        return [hold_here(value) for value in self.compute_delayed(delayed_objects, label)]

    def close(self) -> None:
        self._pool.close()

    def _compute(self, jobs: Sequence[Job], label: str) -> list[Any]:
        graph = Graph(jobs, self._stand_in)
        store = self.checkpoints
        if store is not None:
            for key, name in graph.names.items():
                graph.tasks[key] = Task(key, _saved, store, name, graph.tasks[key])
        with store.saving() if store else nullcontext():
            return list(self._run(graph.tasks, graph.outputs, label))

    def _restoring(self, store: Checkpoints, name: str) -> Job:
        return Job(store.load, name)

    def _run(self, tasks: Any, keys: list, label: str) -> Any:
        with self.progress.step(label, len(tasks)) as step, self._pool.settling():

            def count(*_: Any) -> None:
                step.done += 1

            callbacks = [(None, None, None, count, None)]
            return get_async(self._pool.submit, self.slots, tasks, keys, callbacks=callbacks, chunksize=1)


def _saved(store: Checkpoints, name: str, value: Any) -> Any:
    store.save(name, value)
    return value


class _Stopped(BaseException):
    """Raised inside a running job, as Ctrl-C is in the main thread."""


class _Pool:
    """Threads whose jobs can be interrupted."""

    def __init__(self, size: int, prepare_thread: Callable[[], object] | None) -> None:
        self._executor = ThreadPoolExecutor(size, "dfs-job", prepare_thread)
        self._lock = threading.Lock()
        self._running: set[int] = set()
        self._unfinished: set[Future] = set()

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        future = self._executor.submit(self._call, function, *arguments)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Leave no job running: after a failure the others may finish, after an interrupt they stop."""
        try:
            try:
                yield
            except Exception:
                wait(self._cancel_waiting())
                raise
        except (KeyboardInterrupt, SystemExit):
            self._interrupt()
            raise

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        thread = threading.get_ident()
        try:
            with self._lock:
                self._running.add(thread)
            return function(*arguments)
        finally:
            with self._lock:
                self._running.discard(thread)

    def _cancel_waiting(self) -> list[Future]:
        """Returns the jobs that had started."""
        return [future for future in list(self._unfinished) if not future.cancel()]

    def _interrupt(self) -> None:
        started = self._cancel_waiting()
        # A thread inside compiled code stops only when that returns, which is not worth a long wait.
        for _ in range(10):
            with self._lock:
                while self._running:
                    _raise_in(self._running.pop())
            if not wait(started, timeout=0.1).not_done:
                return


def _raise_in(thread: int) -> None:
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(_Stopped))

"""Sees futures through to the end, whatever happens to the workers."""

import queue
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any

from dask.utils import key_split
from distributed import Client, Future, KilledWorker

from dfs.engine.progress import Step
from dfs.engine.versions import lacks_package
from dfs.engine.watch import TICK_SECONDS, Watch
from dfs.errors import ClusterError

_FRUITLESS_RETRIES = 3
_FETCHED_AT_ONCE = 16
_NEWS_SECONDS = 5


class Harvest:
    def __init__(self, client: Client, watch: Watch, step: Step) -> None:
        self._client = client
        self._watch = watch
        self._step = step
        self._retries = 0
        self._done_at_last_retry = -1

    def finish(
        self, futures: dict[Any, Future], fetch: Collection, receive: Callable[[Any, Any], None]
    ) -> None:
        """Wait for the futures, passing the key and value of those in `fetch` to `receive`.

        Each leaves `futures` when it is done with, and a fetched one is released.
        """
        while futures:
            try:
                self._attempt(futures, fetch, receive)
            except KilledWorker as death:
                self._retry(list(futures.values()), death)
            except ImportError as error:
                raise lacks_package("A worker", error) from error
            except CancelledError as error:
                self._watch.require_scheduler()
                raise ClusterError(f"The cluster dropped the work ({error}). Run it again.") from error

    def _attempt(self, futures: dict[Any, Future], fetch: Collection, receive: Callable) -> None:
        ended: queue.SimpleQueue = queue.SimpleQueue()
        for key in futures:
            futures[key].add_done_callback(lambda future: ended.put(future.key))
        total = len(futures)
        while futures:
            self._watch.check()
            keys = list(_take(ended))
            # Fetching a failed future raises its error.
            wanted = [key for key in keys if key in fetch or futures[key].status in ("error", "cancelled")]
            if wanted:
                values = self._watch.result(self._client.gather, [futures[key] for key in wanted])
                for key in reversed(wanted):
                    receive(key, values.pop())
                    # Else the scheduler would compute it again when its worker dies.
                    futures[key].release()
            for key in keys:
                del futures[key]
            self._step.done = max(self._step.done, total - len(futures))

    def _retry(self, futures: list[Future], death: KilledWorker) -> None:
        """Dask gives up on a task that was on a few dying workers. On spot machines that is just luck."""
        self._retries = 1 if self._step.done > self._done_at_last_retry else self._retries + 1
        self._done_at_last_retry = self._step.done
        if self._retries > _FRUITLESS_RETRIES:
            raise ClusterError(
                f"{self._step.label}: every worker that runs {key_split(death.task)!r} dies, most likely for "
                "lack of memory. Give the workers more, or plan for less than they have with --memory."
            ) from death
        self._watch.result(self._client.run_on_scheduler, _retry_failed, [each.key for each in futures])
        # The futures hear of it a moment later. One that stays failed has failed anew.
        deadline = time.monotonic() + _NEWS_SECONDS
        while any(each.status == "error" for each in futures) and time.monotonic() < deadline:
            time.sleep(0.01)


def _retry_failed(keys: list, dask_scheduler: Any) -> None:
    # `Client.retry` also restarts healthy tasks, and raises if the one to blame has no future.
    tasks = dask_scheduler.tasks
    dask_scheduler.stimulus_retry([key for key in keys if key in tasks and tasks[key].state == "erred"])


def _take(ended: queue.SimpleQueue) -> Iterator[Any]:
    """The next few entries, waiting a moment for the first."""
    with suppress(queue.Empty):
        yield ended.get(timeout=TICK_SECONDS)
        for _ in range(_FETCHED_AT_ONCE - 1):
            yield ended.get_nowait()

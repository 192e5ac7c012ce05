"""Brings checkpoints from the driver to the workers, which may not share its disk.

Data that a client scatters dies with its worker. Here a task asks the driver for the bytes instead,
so Dask can run that task again on any worker, as often as it needs to.
"""

import queue
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from distributed import Client, get_worker

from dfs.engine.checkpoints import Checkpoints, join_chunks
from dfs.engine.encoding import decode
from dfs.engine.jobs import Job
from dfs.errors import ClusterError

_PATIENCE_SECONDS = 120
_inboxes: dict[str, queue.SimpleQueue] = {}


class Courier:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._topic = f"dfs-{uuid.uuid4().hex}"
        self._entries: list[tuple[Checkpoints, str]] = []
        self._senders = ThreadPoolExecutor(4, "dfs-courier")

    def restoring(self, store: Checkpoints, name: str) -> Job:
        if not self._entries:
            self._client.subscribe_topic(self._topic, self._on_request)
        self._entries.append((store, name))
        return Job(restore, self._topic, len(self._entries) - 1, store.size(name))

    def close(self) -> None:
        self._senders.shutdown(wait=False, cancel_futures=True)
        if self._entries and self._client.status == "running":
            self._client.unsubscribe_topic(self._topic)

    def _on_request(self, event: tuple[float, dict]) -> None:
        _, request = event
        self._senders.submit(self._send, request["entry"], request["address"], request["inbox"])

    def _send(self, entry: int, address: str, inbox_name: str) -> None:
        def send(message: bytes | Exception) -> None:
            self._client.run(_deliver, inbox_name, message, workers=[address])

        store, name = self._entries[entry]
        try:
            for chunk in store.chunks(name):
                send(chunk)
            send(b"")
        except Exception as error:
            # If the worker is what failed, its successor will ask again.
            with suppress(Exception):
                send(ClusterError(f"The checkpoint of {name} could not be sent to a worker: {error}"))


def restore(topic: str, entry: int, size: int) -> Any:
    worker = get_worker()
    inbox_name = uuid.uuid4().hex
    inbox = _inboxes[inbox_name] = queue.SimpleQueue()

    def receive() -> bytes:
        try:
            message = inbox.get(timeout=_PATIENCE_SECONDS)
        except queue.Empty:
            raise ClusterError("A worker asked for a checkpoint and got no answer. Run again.") from None
        if isinstance(message, Exception):
            raise message
        return message

    try:
        worker.log_event(topic, {"entry": entry, "address": worker.address, "inbox": inbox_name})
        return decode(join_chunks(size, iter(receive, b"")))
    finally:
        del _inboxes[inbox_name]


def _deliver(inbox_name: str, message: bytes | Exception) -> None:
    _inboxes[inbox_name].put(message)

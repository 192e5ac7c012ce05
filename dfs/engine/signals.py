"""Schedulers and container runtimes stop a job with SIGTERM."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def stop_on_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind the stack as Ctrl-C does, stopping tasks and clusters, then exit with 143."""
    if threading.current_thread() is not threading.main_thread():
        yield  # Only the main thread can have signal handlers.
        return

    def stop(number: int, frame: object) -> None:
        # A repeated signal must not cut the clean-up short and leave machines running.
        signal.signal(number, lambda *_: None)
        raise SystemExit(128 + number)

    previous = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)

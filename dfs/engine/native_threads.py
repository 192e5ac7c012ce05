"""Keeps BLAS and OpenMP to one thread, since Dask supplies the parallelism.

Libraries that are loaded already are told through threadpoolctl. Those loaded later read the environment.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

_VARIABLES = {
    "openmp": "OMP_NUM_THREADS",
    "openblas": "OPENBLAS_NUM_THREADS",
    "mkl": "MKL_NUM_THREADS",
    "blis": "BLIS_NUM_THREADS",
}
_ONE_THREAD = dict.fromkeys(_VARIABLES.values(), "1")
_this_thread = threading.local()


class _ProcessLimit:
    """Engines may overlap in one process: the first sets the limit and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = ExitStack()
        self._libraries: ThreadpoolController

    @contextmanager
    def __call__(self) -> Iterator[ThreadpoolController]:
        with self._lock:
            if not self._users:
                self._libraries = self._undo.enter_context(_limited())
            self._users += 1
        try:
            yield self._libraries
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo.close()


one_native_thread = _ProcessLimit()


def limit_worker_thread() -> None:
    """Limit a cluster worker's thread for good, as a nanny does. OpenMP keeps a count for each thread."""
    if not getattr(_this_thread, "limited", False):
        os.environ.update(_ONE_THREAD)
        _loaded().limit(limits=1)
        _this_thread.limited = True


def _loaded() -> ThreadpoolController:
    return _search(len(sys.modules))


@lru_cache(1)
def _search(modules: int) -> ThreadpoolController:
    """A search takes as long as ranking a small table, and only an import can change what it finds."""
    return ThreadpoolController()


@contextmanager
def _limited() -> Iterator[ThreadpoolController]:
    libraries = _loaded()
    counts = {each.filepath: each.num_threads for each in libraries.lib_controllers}
    environment = {name: os.environ[name] for name in _ONE_THREAD if name in os.environ}
    os.environ.update(_ONE_THREAD)
    libraries.limit(limits=1)
    try:
        yield libraries
    finally:
        for name in _ONE_THREAD:
            os.environ.pop(name, None)
        os.environ.update(environment)
        for each in _loaded().lib_controllers:
            each.set_num_threads(counts.get(each.filepath) or _usual_count(each.internal_api))


def _usual_count(library: str) -> int:
    """The threads that a library would have started with, had it been loaded without the limit."""
    asked = os.environ.get(_VARIABLES.get(library, "")) or os.environ.get("OMP_NUM_THREADS", "")
    return int(asked) if asked.isdigit() else CPU_COUNT

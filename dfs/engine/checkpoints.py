"""Results of named jobs, kept in a folder so that a run can resume. Only the driver touches it."""

import hashlib
import threading
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from os import PathLike
from typing import Any

from dfs.engine.encoding import Unreadable, decode, encode
from dfs.errors import InputError

CHUNK_BYTES = 8 * 2**20
_WRITERS = 8


class Checkpoints:
    """A store of plain data: containers, NumPy and Arrow arrays, and the records of this package."""

    def __init__(self, folder_url: str | PathLike, storage_options: dict[str, Any] | None = None) -> None:
        from fsspec.core import url_to_fs

        self._files, self._folder = url_to_fs(str(folder_url), **(storage_options or {}))
        self._local = "file" in self._files.protocol
        self._writers = ThreadPoolExecutor(_WRITERS, thread_name_prefix="dfs-checkpoint")
        self._free_writers = threading.Semaphore(_WRITERS)
        self._writes: list[Future] = []

    def __contains__(self, name: str) -> bool:
        return _file_name(name) in self._entries

    def load(self, name: str) -> Any:
        """The saved value. An entry that raises `Unreadable` counts as absent from then on."""
        try:
            return decode(join_chunks(self.size(name), self.chunks(name)))
        except (OSError, Unreadable) as error:
            self._entries.discard(_file_name(name))
            raise Unreadable(str(error)) from error

    def size(self, name: str) -> int:
        return self._files.size(self._path(name))

    def chunks(self, name: str) -> Iterator[bytes]:
        with self._files.open(self._path(name), "rb") as file:
            while chunk := file.read(CHUNK_BYTES):
                yield chunk

    def save(self, name: str, value: Any) -> None:
        """Store the value as it is now. Call this inside `saving`."""
        pieces = encode(value)
        if self._local or sum(map(len, pieces)) > CHUNK_BYTES:
            self._write(name, pieces)
            return
        # An object store takes as long to answer as a small job takes to run, so do not wait for it.
        self._free_writers.acquire()
        write = self._writers.submit(self._write, name, [b"".join(pieces)])
        write.add_done_callback(lambda _: self._free_writers.release())
        self._writes.append(write)

    @contextmanager
    def saving(self) -> Iterator[None]:
        """On leaving, all that was saved inside is in the folder."""
        try:
            yield
        finally:
            writes, self._writes = self._writes, []
            failures = [failure for write in writes if (failure := write.exception())]
        if failures:
            raise failures[0]

    @cached_property
    def _entries(self) -> set[str]:
        self._files.invalidate_cache(self._folder)
        try:
            return {path.rpartition("/")[2] for path in self._files.ls(self._folder, detail=False)}
        except FileNotFoundError:
            return set()
        except OSError as error:
            raise self._unusable(error) from error

    def _write(self, name: str, pieces: Sequence[bytes | memoryview]) -> None:
        path = self._path(name)
        # Object stores publish a file only when it is whole. Elsewhere the checksum catches a torn one.
        draft = f"{path}.{uuid.uuid4().hex}.part" if self._local else path
        try:
            if not self._entries:
                self._files.makedirs(self._folder, exist_ok=True)
            with self._files.open(draft, "wb") as file:
                for piece in pieces:
                    for start in range(0, len(piece), CHUNK_BYTES):
                        file.write(piece[start : start + CHUNK_BYTES])
            if draft != path:
                self._files.mv(draft, path)
        except OSError as error:
            with suppress(OSError):
                self._files.rm_file(draft)
            raise self._unusable(error) from error
        self._entries.add(_file_name(name))

    def _unusable(self, error: OSError) -> InputError:
        return InputError(
            f"Cannot keep checkpoints in {self._folder}: {error.strerror or error}. "
            "Make room there or choose another --out. The same command resumes from what was saved."
        )

    def _path(self, name: str) -> str:
        return f"{self._folder}/{_file_name(name)}"


def join_chunks(size: int, chunks: Iterator[bytes]) -> bytearray:
    """Chunks as one buffer, without holding the content twice."""
    content = bytearray(size)
    start = 0
    for chunk in chunks:
        content[start : start + len(chunk)] = chunk
        start += len(chunk)
    return content


def _file_name(name: str) -> str:
    # Names may be long, and may hold column names and so any character.
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]

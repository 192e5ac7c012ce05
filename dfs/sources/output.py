"""Where written Parquet goes: what may be replaced, and how finished files take its place."""

import posixpath
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dfs.errors import InputError
from dfs.sources.storage import Storage, as_text, locate

_SCRATCH = "_temporary-dfs-"
# No Parquet reader accepts this file, so none can take a folder that has it for a whole table.
_UNFINISHED = "UNFINISHED.parquet"
_OUTPUT_FILE = re.compile(
    r"([^/]*=[^/]*/)*([^/]*\.(parquet|parq|pq|crc)|_SUCCESS|_(common_)?metadata|_(started|committed)_\d+|\.DS_Store)"
)


@dataclass(frozen=True)
class Output:
    storage: Storage
    path: str
    is_one_file: bool
    overwrite: bool

    @classmethod
    def at(cls, location: Any, overwrite: bool, options: Mapping[str, Any] | None) -> "Output":
        storage, path = locate(location, options)
        with storage.explaining("write", path):
            is_file = as_text(location).lower().endswith(".parquet") and not storage.retry(
                storage.fs.isdir, path
            )
            output = cls(storage, path, is_file, overwrite)
            output.replaceable()
        return output

    def replaceable(self) -> list[str]:
        """The files that are there now. Raises unless they may go."""
        fs, url = self.storage.fs, self.storage.url(self.path)
        if not self.storage.retry(fs.exists, self.path):
            return []
        is_folder = self.storage.retry(fs.isdir, self.path)
        if not is_folder and not self.is_one_file:
            raise InputError(f"{url} is a file. Give a folder, or a name that ends in .parquet.")
        found = self.storage.retry(fs.find, f"{self.path}/") if is_folder else [self.path]
        present = [path for path in found if not (is_folder and self._is_no_content(path))]
        for path in present if is_folder else ():
            if not _OUTPUT_FILE.fullmatch(name := posixpath.relpath(path, self.path)):
                raise InputError(
                    f"{url} holds {name}, so it is not Parquet output to replace. Choose another path."
                )
        if present and not self.overwrite:
            raise InputError(f"{url} already exists. Choose another path, or replace it with --overwrite.")
        return present

    def _is_no_content(self, path: str) -> bool:
        """An object that imitates a folder, or what a killed write left behind."""
        return path == self.path or path.endswith("/") or path.startswith(f"{self.path}/{_SCRATCH}")

    @contextmanager
    def scratch(self) -> Iterator[str]:
        """A hidden folder on the output's own file system, from which files can be moved cheaply."""
        fs = self.storage.fs
        parent = posixpath.dirname(self.path) if self.is_one_file else self.path
        folder = f"{parent}/{_SCRATCH}{uuid.uuid4().hex[:12]}"
        is_new = self.storage.is_local and not fs.exists(parent)
        try:
            with self.storage.explaining("write", self.path):
                if self.storage.is_local:
                    fs.makedirs(folder)
                yield folder
        finally:
            # A failure to tidy up must not hide the failure that led here.
            with suppress(Exception):
                fs.rm(folder, recursive=True)
            if is_new:
                with suppress(OSError):
                    Path(parent).rmdir()

    def publish_file(self, staged: str) -> None:
        self.replaceable()
        self._move(staged, self.path)

    def publish_folder(self, scratch: str, names: Sequence[str]) -> None:
        """`names` are relative to `scratch` and lack their ending, so that no reader takes them early."""
        storage, fs = self.storage, self.storage.fs
        old = self.replaceable()
        moves = {f"{scratch}/{name}": f"{self.path}/{name}.parquet" for name in names}
        unfinished, success = f"{self.path}/{_UNFINISHED}", f"{self.path}/_SUCCESS"
        storage.retry(
            fs.pipe_file, unfinished, b"This folder is still being written, or the writing failed.\n"
        )
        if success in old:
            storage.retry(fs.rm_file, success)
        list(storage.map(lambda staged: self._move(staged, moves[staged]), moves))
        self._remove(set(old) - {unfinished, success, *moves.values()})
        storage.retry(fs.rm_file, unfinished)
        storage.retry(fs.pipe_file, success, b"")

    def _move(self, staged: str, target: str) -> None:
        if self.storage.is_local:
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            Path(staged).replace(target)
        else:
            self.storage.retry(self.storage.fs.cp_file, staged, target)

    def _remove(self, paths: set[str]) -> None:
        list(self.storage.map(lambda path: self.storage.retry(self.storage.fs.rm_file, path), paths))
        if self.storage.is_local:
            folders = {up for path in paths for up in Path(path).parents if Path(self.path) in up.parents}
            for folder in sorted(folders, reverse=True):
                with suppress(OSError):  # It holds new files.
                    folder.rmdir()

"""The run folder. `run.json` is written last: if it exists, the run is complete."""

import io
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from dfs.engine import Checkpoints
from dfs.errors import InputError
from dfs.results.record import FORMAT, Record
from dfs.sources import overlaps
from dfs.sources.storage import locate

RUN, REPORT = "run.json", "report.html"
TABLES = ("ranking", "curve", "eigenvalues", "loadings", "redundancy")
_FILES = (RUN, REPORT, *(f"{name}.parquet" for name in TABLES))
_WORK = "_unfinished"


class RunFolder:
    """Touches only the files that a run consists of, so the folder may hold others."""

    def __init__(self, location: Any, storage_options: Mapping[str, Any] | None = None) -> None:
        self.storage, self.path = locate(location, storage_options)
        self.files, self.name = self.storage.fs, self.storage.url(self.path)

    def finished_run(self) -> dict[str, Any] | None:
        with self.storage.explaining("read", self._at(RUN), "Restore it, or remove it and run again."):
            if not self.files.isfile(self._at(RUN)):
                return None
            run = json.loads(self.files.cat_file(self._at(RUN)))
        if not isinstance(run, dict) or not {"format", "command", "settings"} <= run.keys():
            raise InputError(f"{self.name}/{RUN} was not written by dfs. Choose another folder.")
        if run["format"] != FORMAT:
            raise InputError(
                f"{self.name} has format {run['format']!r}, and this dfs reads {FORMAT}. Upgrade dfs."
            )
        return run

    def read(self) -> Record:
        run = self.finished_run()
        if run is None:
            state = (
                "an unfinished run. Repeat its command to finish it"
                if self._has(_WORK)
                else f"no {RUN}. Give the folder that --out named"
            )
            raise InputError(f"{self.name} holds {state}.")
        tables = {}
        for name in run["tables"]:
            with self.storage.explaining("read", self._at(f"{name}.parquet"), "Run again with --overwrite."):
                tables[name] = pd.read_parquet(io.BytesIO(self.files.cat_file(self._at(f"{name}.parquet"))))
        return Record(run, tables.pop("ranking"), tables.pop("curve", None), tables)

    def protect(self, *inputs: Any) -> None:
        """Refuse a folder where a run's files would replace an input or be read as part of one."""
        for data in inputs:
            if any(overlaps(data, self.storage.url(self._at(name))) for name in _FILES):
                raise InputError(
                    f"--out {self.name} would put the run's files among the input's. Choose a folder outside it."
                )

    def holds(self, key: str | None, overwrite: bool) -> bool:
        """Whether the run with this key is already done. Raises if writing it would destroy anything else."""
        with self.storage.explaining("use", self.path):
            if self.files.isfile(self.path):
                raise InputError(f"--out {self.name} is a file. Give a folder.")
            if overwrite:
                return False
            if (run := self.finished_run()) is not None:
                if key is not None and run.get("key") == key:
                    return True
                why = (
                    "a run of other input or settings"
                    if key
                    else "a run, and one from Python objects cannot be matched to it"
                )
                raise InputError(
                    f"{self.name} already holds {why}. Choose another --out, or replace it with --overwrite."
                )
            if not self._has(f"{_WORK}/files") and (taken := [name for name in _FILES if self._has(name)]):
                raise InputError(
                    f"{self.name} already holds {taken[0]}. Choose another --out, or replace it with --overwrite."
                )
        return False

    def checkpoints(self, key: str) -> Checkpoints:
        with self.storage.explaining("write to", self.path, "Choose another --out."):
            self.files.makedirs(self._at(_WORK), exist_ok=True)  # Fails now rather than after the work.
        return Checkpoints(
            f"{self.storage.protocol}://{self._at(f'{_WORK}/{key}')}", dict(self.storage.options)
        )

    def write(self, record: Record, report: str) -> None:
        """An earlier run stays whole until every new file has been written beside it."""
        tables = {"ranking": record.ranking, "curve": record.curve, **record.tables}
        contents = {
            f"{name}.parquet": table.to_parquet(index=False)
            for name, table in tables.items()
            if table is not None
        }
        contents |= {REPORT: report.encode(), RUN: to_json(record.run).encode()}
        with self.storage.explaining("write to", self.path, "Make room there, or choose another --out."):
            self._stage(contents)
            for name in filter(self._has, _FILES):
                self.files.rm_file(self._at(name))
            for name in contents:
                self.files.mv(self._at(f"{_WORK}/files/{name}"), self._at(name))
            self._remove(_WORK)

    def write_report(self, report: str) -> None:
        with self.storage.explaining("write to", self.path, "Make room there."):
            self.files.pipe_file(self._at(REPORT), report.encode())

    def _stage(self, contents: Mapping[str, bytes]) -> None:
        try:
            for name, content in contents.items():
                self.files.pipe_file(self._at(f"{_WORK}/files/{name}"), content)
        except OSError:
            self._remove(f"{_WORK}/files")
            raise

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            for path in self.files.find(self._at(name)):
                self.files.rm_file(path)
            if self.storage.is_local:
                shutil.rmtree(self._at(name))

    def _has(self, name: str) -> bool:
        return self.files.exists(self._at(name))

    def _at(self, name: str) -> str:
        return f"{self.path}/{name}"


def to_json(run: Mapping[str, Any]) -> str:
    return json.dumps(run, indent=2, ensure_ascii=False, allow_nan=False) + "\n"

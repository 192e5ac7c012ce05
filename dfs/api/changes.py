"""`--previous`: which columns entered and left the selection since an earlier run."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dfs.api.provenance import describe_notes
from dfs.errors import InputError, listing
from dfs.notes import Note
from dfs.results import RunFolder

_CODES = ("no_previous", "selection_changed")


@dataclass(frozen=True)
class Previous:
    name: str
    selected: Sequence[str] | None
    """None where there is no earlier selection yet, as on a schedule's first night."""

    @classmethod
    def find(cls, given: RunFolder, out: RunFolder | None) -> "Previous":
        """The run in `given` or, where that is a folder of runs, the last by name that did not fail."""
        if (run := given.finished_run()) is not None:
            if run["command"] != "select":
                raise InputError(
                    f"--previous {given.name} is a run of {run['command']}. Give the folder of a selection."
                )
            return cls._behind(run, given, out) if run["failed"] else cls(given.name, run["selected"])
        if given.files.isfile(given.path):
            raise InputError(f"--previous {given.name} is a file. Give the folder of a selection.")
        folders = given.subfolders()
        if out is not None and posixpath.dirname(out.name) == given.name:
            # A night that is run late is still compared with the one before it.
            folders = [folder for folder in folders if folder.name < out.name]
        for folder in reversed(folders):
            run = folder.finished_run()
            if run is not None and run["command"] == "select" and not run["failed"]:
                return cls(folder.name, run["selected"])
        return cls(given.name, None)

    @classmethod
    def _behind(cls, failed: Mapping[str, Any], given: RunFolder, out: RunFolder | None) -> "Previous":
        """A failed run was never accepted, so what it was compared with still stands."""
        if changes := failed.get("changes"):
            return cls(
                changes["previous"], _only_in(failed["selected"], changes["entered"]) + changes["left"]
            )
        if out is None or out.name != given.name:
            raise InputError(
                f"--previous {given.name} failed on {listing(failed['failed'])}. "
                "Give a run that passed, or a folder of runs."
            )
        return cls(given.name, None)

    def is_news_to(self, run: Mapping[str, Any], folder: RunFolder) -> bool:
        """Whether a finished run has yet to be compared with this selection."""
        if self.selected is None or self.name == folder.name:
            return False
        return self._differences(run["selected"])[0]["changes"] != run.get("changes")

    def compared(self, run: Mapping[str, Any]) -> dict[str, Any]:
        """The content of `run.json` with this comparison, in place of any other."""
        facts, notes = self._differences(run["selected"])
        kept = [note for note in run["notes"] if note["code"] not in _CODES]
        return {**run, **facts, "notes": kept + describe_notes(notes)}

    def _differences(self, selected: Sequence[str]) -> tuple[dict[str, Any], list[Note]]:
        if self.selected is None:
            return {}, [Note("no_previous", f"{self.name} holds no earlier selection to compare with.")]
        entered, left = _only_in(selected, self.selected), _only_in(self.selected, selected)
        facts = {"changes": {"previous": self.name, "entered": entered, "left": left}}
        moves = [
            f"{listing(names, most=20)} {verb}"
            for verb, names in (("entered", entered), ("left", left))
            if names
        ]
        message = f"Since {self.name}, {' and '.join(moves)}."
        return facts, [Note("selection_changed", message, (*entered, *left))] if moves else []


def _only_in(names: Sequence[str], others: Sequence[str]) -> list[str]:
    known = set(others)
    return [name for name in names if name not in known]

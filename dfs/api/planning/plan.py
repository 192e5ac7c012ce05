"""A plan as data and as text."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from dask.utils import format_bytes

from dfs.results.text import align

_COUNTS = ("passes", "tasks", "fits", "bytes_read", "bytes_merged")


@dataclass
class Step:
    label: str
    passes: int = 0
    tasks: int = 0
    fits: int = 0
    bytes_read: int = 0
    """Once decoded. Text counts as 16 bytes a value."""
    bytes_merged: int = 0
    """Summaries of pieces, at their largest, which travel between workers to be merged."""
    up_to: bool = False
    """Whether the data decides how much of this happens."""

    @classmethod
    def joined(cls, label: str, steps: Sequence["Step"], times: int = 1) -> "Step":
        sums: dict[str, Any] = {name: times * sum(getattr(step, name) for step in steps) for name in _COUNTS}
        return cls(label, **sums, up_to=any(step.up_to for step in steps))


@dataclass(repr=False)
class Plan:
    """What `dry_run=True` returns in place of a result. Print it, or read `to_dict()`."""

    command: str
    input: dict[str, Any]
    """The table's `name`, and for files their `format`, number and stored `bytes`."""
    rows: int
    columns: int
    task: str | None
    cluster: dict[str, Any]
    steps: list[Step]
    most_tasks: int
    """In any one pass or batch of fits."""
    task_bytes: int
    """What the largest task needs."""
    held_bytes: int
    """What stays with the workers between tasks."""
    remarks: list[str] = field(default_factory=list)
    done: bool = False
    """Whether the run folder holds this very run, so that none of it would happen."""

    @property
    def total(self) -> Step:
        return Step.joined("In all", self.steps)

    def to_dict(self) -> dict[str, Any]:
        totals = {name: value for name, value in asdict(self.total).items() if name != "label"}
        return {"dry_run": True, **totals, **asdict(self)}

    def __repr__(self) -> str:
        stored = f", {format_bytes(self.input['bytes'])} stored" if "bytes" in self.input else ""
        heading = (
            f"Plan to {self.command} {self.input['name']}: {self.rows:,} rows, {self.columns:,} candidate "
            f"columns{stored}, {self.task or 'no target'}"
        )
        rows = [
            ["step", "", "passes", "tasks", "fits", "bytes read"],
            *map(_cells, [*self.steps, self.total]),
        ]
        remarks = list(self.remarks)
        if self.done:
            remarks.append("The run folder already holds this run, so none of it would happen.")
        return "\n\n".join([heading, align(rows, text_columns=(0, 1)), "\n".join([self._memory(), *remarks])])

    def _memory(self) -> str:
        held = f" {format_bytes(self.held_bytes)} stay with the workers." if self.held_bytes else ""
        return (
            f"Memory: the largest task needs about {format_bytes(self.task_bytes)}, and the workers allow "
            f"{format_bytes(self.cluster['task_memory'])} to each of {self.cluster['threads']:,} at once.{held}"
        )


def _cells(step: Step) -> list[str]:
    counts = [f"{count:,}" for count in (step.passes, step.tasks, step.fits)]
    return [step.label, "up to" * step.up_to, *counts, format_bytes(step.bytes_read) if step.passes else ""]

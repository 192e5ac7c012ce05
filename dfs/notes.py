"""Things a user should know about a run that finished."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Note:
    """`code` is stable, for programs and `--fail-on`; `message` is for people."""

    code: str
    message: str
    columns: tuple[str, ...] = ()

"""The failures that users see as one message rather than a traceback."""

import difflib
from collections.abc import Iterable, Sequence


class InputError(ValueError):
    """Bad data or options. The message names the file, column or option, and the remedy."""


class ClusterError(RuntimeError):
    """The cluster cannot do the work: it is unreachable, empty, stalled or set up differently."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence offering the names nearest to a misspelt one, or the first few if none is near."""
    by_lower = {each.lower(): each for each in known}
    near = [by_lower[each] for each in difflib.get_close_matches(name.lower(), by_lower, n=3)]
    if near:
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"Choose from {listing(list(by_lower.values()), most=12)}."


def listing(names: Sequence[object], most: int = 5) -> str:
    """The first few names, quoted, and a count of the others."""
    shown = ", ".join(map(repr, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"

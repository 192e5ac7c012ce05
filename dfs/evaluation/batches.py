"""Runs one method on many subsets: as many at once as memory allows, since those share a pass."""

from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from dfs.methods import Method, Mrmr, Ols, Pca
from dfs.methods.model_based import ModelMethod
from dfs.methods.pca import LARGEST_EXACT
from dfs.refits.opening import MOST_LINEAR_TERMS
from dfs.scans import gather
from dfs.summaries.profile import levels
from dfs.table.dataset import View

T = TypeVar("T")
_BYTES_PER_COLUMN = 200  # A summary's entry, and the scores, statuses and p-values made from it.
_BYTES_PER_PRODUCT = 24
_BYTES_PER_ROW = 8  # A subset's row weights, held beside encoded columns.
_LINEAR_PARTS = 16


async def at_once(method: Method, view: View, sharers: int = 1) -> int:
    """How many subsets fit in memory together, when `sharers` methods run side by side."""
    needed = _BYTES_PER_COLUMN * len(view) + await _working_bytes(method, view)
    return max(1, view.dataset.engine.task_memory // (sharers * max(needed, 1)))


async def in_batches(work: Callable[[View], Awaitable[T]], views: Sequence[View], size: int) -> list[T]:
    results: list[T] = []
    for first in range(0, len(views), size):
        results += await gather(*map(work, views[first : first + size]))
    return results


async def _working_bytes(method: Method, view: View) -> int:
    rows = view.dataset.rows
    if isinstance(method, Mrmr):
        held = method.held_bytes(view)
        return held + _BYTES_PER_ROW * rows if held else _BYTES_PER_PRODUCT * len(view) ** 2
    if isinstance(method, Pca):
        return _BYTES_PER_PRODUCT * min(len(view), rows, LARGEST_EXACT) ** 2
    if isinstance(method, Ols):
        return _BYTES_PER_PRODUCT * await _terms(view) ** 2
    if isinstance(method, ModelMethod) and method.fitting.model == "linear":
        return _LINEAR_PARTS * _BYTES_PER_PRODUCT * min(await _terms(view), MOST_LINEAR_TERMS) ** 2
    return 0


async def _terms(view: View) -> int:
    return len(view) + sum(map(len, (await levels(view))["common"]))

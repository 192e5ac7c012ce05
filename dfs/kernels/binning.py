"""Columns as one-byte codes: quantile bins for numbers, the commonest levels for categories."""

from dataclasses import dataclass

import numpy as np

from dfs.kernels.compiling import inline, kernel
from dfs.kernels.sorting import sort_columns

MOST_LEVELS = 253  # Leaves one code for the pooled rare levels and one for missing values.
MOST_BINS = 248
FEW_VALUES = 32
_RARE_LEVEL = 5
_LARGE_TABLE = 10_000
_SMALLEST_TAIL = 50
_CELLS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Quantiles:
    cuts: tuple[float, ...]
    few: int
    """A column with at most this many values keeps one bin for each."""

    @classmethod
    def plan(cls, rows: float, bins: int | None = None) -> "Quantiles":
        """Equal bins where a number is asked for; otherwise a number to suit, and halving tails."""
        if bins:
            return cls(tuple(np.arange(1, bins) / bins), bins)
        bins = int(np.clip(rows ** (1 / 3) * 0.8, 3, 32))
        cuts, tail = list(np.arange(1, bins) / bins), 0.5 / bins
        while rows >= _LARGE_TABLE and tail * rows >= _SMALLEST_TAIL:
            cuts, tail = [tail, *cuts, 1 - tail], tail / 2
        return cls(tuple(cuts), FEW_VALUES)


@dataclass(frozen=True)
class Binned:
    codes: np.ndarray
    """Columns × rows, uint8."""
    sizes: np.ndarray
    """Codes per column. The last stands for missing."""
    pooled: np.ndarray
    """Whether a categorical column's rare levels share a code."""


def bin_columns(
    values: np.ndarray, categorical: np.ndarray, weights: np.ndarray | None, quantiles: Quantiles
) -> Binned:
    binned = Binned(np.empty(values.shape, np.uint8), np.empty(len(values), np.int64), categorical.copy())
    numeric, cuts = np.flatnonzero(~categorical), np.array(quantiles.cuts)
    step = max(1, _CELLS_AT_ONCE // values.shape[1])
    for start in range(0, len(numeric), step):
        chosen = numeric[start : start + step]
        ordered, cumulative = values[chosen], None
        if weights is None:
            ordered.sort(axis=1)
        else:
            rows = sort_columns(ordered).rows()
            ordered, cumulative = np.take_along_axis(ordered, rows, 1), weights[rows].cumsum(axis=1)
        _bin_numbers(values, chosen, ordered, cumulative, cuts, quantiles.few, binned.codes, binned.sizes)
    for j in np.flatnonzero(categorical):
        levels, distinct = common_levels(values[j], weights)
        binned.codes[j] = level_codes(values[j], levels)
        binned.sizes[j], binned.pooled[j] = len(levels) + 2, distinct > len(levels)
    return binned


def common_levels(column: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, int]:
    """The levels that get a code of their own, commonest first, and how many levels there are in all."""
    present = column == column
    if weights is None:
        levels, counts = np.unique(column[present], return_counts=True)
    else:
        levels, which = np.unique(column[present], return_inverse=True)
        counts = np.bincount(which, weights[present])
    worthy = np.flatnonzero(counts >= (_RARE_LEVEL if len(levels) > FEW_VALUES else 0))
    commonest = worthy[np.argsort(-counts[worthy], kind="stable")[:MOST_LEVELS]]
    return levels[commonest].astype(np.float64), len(levels)


def level_codes(column: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each value's position in `levels`; the next code for any other value, and the one after for missing."""
    order = np.argsort(levels)
    table = np.full(256, np.inf)
    table[: len(levels)] = levels[order]
    return _look_up(column, table, order.astype(np.uint8))


@inline
def _count_below(table: np.ndarray, value: float, span: int) -> int:
    """Binary search without branches. `span` is a power of two above the table's filled length."""
    at = 0
    while span > 1:
        span >>= 1
        at += span * (table[np.uint64(at + span - 1)] < value)
    return at


@kernel
def _look_up(column: np.ndarray, table: np.ndarray, codes_of: np.ndarray) -> np.ndarray:
    codes, other = np.empty(len(column), np.uint8), len(codes_of)
    span = 2
    while span <= other:
        span *= 2
    for i in range(len(column)):
        at = _count_below(table, column[i], span)
        known = at < other and table[at] == column[i]
        codes[i] = codes_of[at] if known else other + (column[i] != column[i])
    return codes


@inline
def _bisect(rising: np.ndarray, stop: int, value: float, past_equal: bool) -> int:
    """The first position before `stop` that holds NaN, more than `value` or, unless `past_equal`, `value`."""
    start = 0
    while start < stop:
        middle = (start + stop) // 2
        if rising[middle] < value or (past_equal and rising[middle] == value):
            start = middle + 1
        else:
            stop = middle
    return start


@kernel
def _bin_numbers(
    values: np.ndarray,
    chosen: np.ndarray,
    ordered: np.ndarray,
    cumulative: np.ndarray | None,
    cuts: np.ndarray,
    few: int,
    codes: np.ndarray,
    sizes: np.ndarray,
) -> None:
    edges = np.empty(256)  # Each bin's largest value.
    for k, j in enumerate(chosen):
        rising, count, at = ordered[k], 0, 0
        present = _bisect(rising, len(rising), np.inf, True)
        while at < present and count < few:
            edges[count], count, at = rising[at], count + 1, _bisect(rising, present, rising[at], True)
        if at < present:
            count = 0
            for cut in cuts:
                # Equal values stay together, on the side of the cut where their middle lies.
                if cumulative is None:
                    goal, value = cut * present, rising[int(cut * present)]
                else:
                    goal = cut * cumulative[k, present - 1]
                    value = rising[_bisect(cumulative[k], present - 1, goal, True)]
                first, last = _bisect(rising, present, value, False), _bisect(rising, present, value, True)
                middle = (first + last) / 2
                if cumulative is not None:
                    middle = ((cumulative[k, first - 1] if first else 0.0) + cumulative[k, last - 1]) / 2
                end = last if middle < goal else first
                if 0 < end < present and (count == 0 or rising[end - 1] > edges[count - 1]):
                    edges[count], count = rising[end - 1], count + 1
        edges[count:] = np.inf
        _assign(values[j], edges, count, codes[j])
        sizes[j] = count + 2


@inline
def _assign(column: np.ndarray, edges: np.ndarray, count: int, codes: np.ndarray) -> None:
    """Count the edges below each value, a short stretch at a time: this vectorises and searching does not."""
    below = np.empty(512, np.int64)
    for start in range(0, len(column), 512):
        stretch, out = column[start : start + 512], codes[start : start + 512]
        for i in range(len(stretch)):
            below[i] = (count + 1) * (stretch[i] != stretch[i])
        for first in range(0, count, 8):
            a, b, c, d = edges[first], edges[first + 1], edges[first + 2], edges[first + 3]
            e, f, g, h = edges[first + 4], edges[first + 5], edges[first + 6], edges[first + 7]
            for i in range(len(stretch)):
                x = np.float64(stretch[i])
                below[i] += (x > a) + (x > b) + (x > c) + (x > d) + (x > e) + (x > f) + (x > g) + (x > h)
        for i in range(len(stretch)):
            out[i] = below[i]

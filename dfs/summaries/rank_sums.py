"""The sums behind Spearman's correlation: ranks are global, and taken after incomplete pairs are dropped."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass

import numpy as np

from dfs.kernels.ranks import centred_ranks, complete_rank_products, rank_products
from dfs.kernels.sorting import Sorted, sort_columns
from dfs.scans import ColumnSummary, scan
from dfs.scans.memory import columns_fit
from dfs.summaries.long_ranks import long_rank_sums
from dfs.table.dataset import Subset, View
from dfs.table.rows import Rows
from dfs.table.tiles import Tile

_CELLS_AT_ONCE = 1 << 16
_RANK_TABLE_CELLS = 1 << 25
_MOST_LANES = 32


@dataclass(frozen=True, eq=False)
class _Target:
    sorted: Sorted
    ranks: np.ndarray
    squares: float
    slices: np.ndarray
    repeats: np.ndarray
    """Slices × subsets."""


@dataclass(frozen=True)
class RankSums(ColumnSummary):
    """Columns × (Σw, Σx², Σy², Σxy) of centred ranks."""

    label = "Ranking columns"

    def prepare(self, rows: Rows, subsets: Sequence[Subset | None]) -> _Target:
        target = sort_columns(rows.target[None])
        # Centred ranks are halves, which float32 holds exactly up to 2^23, in half the cache.
        ranks = np.empty((1, len(rows)), np.float32 if len(rows) <= 1 << 24 else np.float64)
        centred_ranks(target.words, target.present, target.row_bits, None, ranks)
        squares = float(np.einsum("i,i", ranks[0], ranks[0], dtype=np.float64))
        stratified = {subset.stratified for subset in subsets if subset}
        if not stratified:
            return _Target(target, ranks[0], squares, np.zeros(len(rows), np.uint8), np.ones((1, 1)))
        repeats = [subset.repeats if subset else (1,) * rows.plan.slices for subset in subsets]
        return _Target(target, ranks[0], squares, rows.slices(stratified.pop()), np.array(repeats, float).T)

    def measure(self, tile: Tile, subsets: Sequence[Subset | None], prepared: _Target) -> list[np.ndarray]:
        rows, plain = len(tile.rows), tile.rows.weights is None and list(subsets) == [None]
        sums = np.empty((len(tile.columns), 4, len(subsets)))
        step = max(1, _CELLS_AT_ONCE // rows)
        scratch = np.empty((step, rows), np.uint64)
        for start in range(0, len(sums), step):
            values, out = tile.ordered[start : start + step], sums[start : start + step]
            columns = sort_columns(values, scratch)
            if plain:
                out[:, 0], out[:, 2] = rows, prepared.squares
                complete_rank_products(
                    columns.words, columns.present, columns.row_bits, prepared.ranks, out[:, :, 0]
                )
            others = np.flatnonzero((columns.present < rows) | (not plain))
            if len(others):
                _rank_again(values, columns, others, tile.rows.weights, prepared, out)
        return list(np.moveaxis(sums, 2, 0))


def _rank_again(
    values: np.ndarray,
    columns: Sorted,
    chosen: np.ndarray,
    weights: np.ndarray | None,
    target: _Target,
    out: np.ndarray,
) -> None:
    """Gaps and weights change the target's ranks too, which takes a counting pass but no further sort."""
    lanes = int(np.clip(_RANK_TABLE_CELLS // values.shape[1], 1, _MOST_LANES))
    for first in range(0, out.shape[2], lanes):
        repeats = np.ascontiguousarray(target.repeats[:, first : first + lanes])
        sums = np.empty((len(values), 4, repeats.shape[1]))
        rank_products(
            values, columns.words, columns.present, columns.row_bits, chosen,
            target.sorted.words[0], weights, target.slices, repeats, sums,
        )  # fmt: skip
        out[chosen, :, first : first + lanes] = sums[chosen]


def rank_sums(view: View) -> Awaitable[np.ndarray]:
    return scan(RankSums(), view) if columns_fit(view.dataset) else long_rank_sums(view)

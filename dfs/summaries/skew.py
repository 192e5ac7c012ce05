"""P-values that hold when a column and the target are both skewed, as a rare flag and a rare class are.

The normal theory behind r, F and t then overstates a chance meeting of the two in a few rows. Their
statistic's own skew is the product of theirs over √rows, and a gamma law with that skew gives its tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dfs.scans import ColumnSummary, scan
from dfs.summaries.pairs import ranks_of
from dfs.table.dataset import Subset, View
from dfs.table.rows import Rows
from dfs.table.tiles import Tile

_NEGLIGIBLE = 0.02


@dataclass(frozen=True)
class Skews(ColumnSummary):
    """Per column, the skew of its correlation with the target if the two were independent."""

    ranked: bool
    label = "Measuring skew"
    remembered = thinned = True

    def prepare(self, rows: Rows, subsets: Sequence[Subset | None]) -> np.ndarray:
        """Each row's part in the statistic, apart from the column: its weight times its centred target."""
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        target = rows.target[None]
        if rows.plan.classes > 2:
            target = (target == rows.plan.sizes.argmin()).astype(float)
        return self._centred(target, rows.weights)[0] * weights

    def measure(self, tile: Tile, subsets: Sequence[Subset | None], prepared: Any) -> list[np.ndarray]:
        of_columns = _skew(self._centred(tile.values, tile.rows.weights)) * ~tile.categorical
        return [of_columns * _skew(prepared[None])[0] / np.sqrt(tile.rows.plan.sizes.sum())]

    def _centred(self, values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if self.ranked:
            return ranks_of(values, weights).astype(np.float64)
        finite = np.isfinite(values)
        values = np.where(finite, values, 0.0)
        counted = finite * (1.0 if weights is None else weights)
        means = np.einsum("ij,ij->i", values, counted) / np.maximum(counted.sum(axis=1), np.finfo(float).tiny)
        return (values - means[:, None]) * finite


def _skew(centred: np.ndarray) -> np.ndarray:
    variances = np.einsum("ij,ij->i", centred, centred) / centred.shape[1]
    cubes = np.einsum("ij,ij,ij->i", centred, centred, centred) / centred.shape[1]
    return cubes / np.where(variances > 0, variances, np.inf) ** 1.5


async def allow_for_skew(
    view: View, p_values: np.ndarray, signs: np.ndarray | None, ranked: bool
) -> np.ndarray:
    """The p-values, none smaller. Where `signs` are unknown, each effect is taken to lie in the longer tail."""
    from scipy.special import gammaincc, ndtri

    skews = await scan(Skews(ranked), view.on(None))
    skews = np.abs(skews) if signs is None else skews * signs
    shape = 4 / np.maximum(np.nan_to_num(skews), _NEGLIGIBLE) ** 2
    tails = 2 * gammaincc(shape, shape - ndtri(p_values / 2) * np.sqrt(shape))
    return np.where(skews > _NEGLIGIBLE, np.clip(tails, p_values, 1), p_values)

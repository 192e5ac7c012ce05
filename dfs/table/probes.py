"""Probes: shuffled copies of real columns, which any job can draw for any rows."""

from dataclasses import dataclass

import numpy as np

from dfs.kernels.hashing import hash_words
from dfs.table.rows import Rows

_POOL_ROWS = 1 << 17
_POOL_GROUPS = 512


@dataclass(frozen=True, eq=False)
class Probes:
    """A probe must hang together as its original does, or noise that merely drifts would beat it.

    So each group takes all its values from one other group, and under `--time` the column is moved in time.
    """

    pool: np.ndarray
    """Probes × rows: the original columns, or a seeded sample of them on a long table."""
    starts: np.ndarray
    """Where each group or distinct time begins in the pool, then where the last ends."""
    keys: np.ndarray
    """Those groups or times, rising."""

    @staticmethod
    def pooled_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows to pool, and the `starts` and `keys` that go with them."""
        places = np.random.default_rng(rows.plan.seed).permutation(len(rows))
        if rows.groups is None:
            keys, chosen = np.zeros(len(rows)) if rows.times is None else rows.times, places < _POOL_ROWS
        else:
            # Whole groups come first, since thinning them would hide how their rows vary.
            groups, sizes = np.unique(rows.groups, return_counts=True)
            enough = max(int(np.searchsorted(sizes.cumsum(), _POOL_ROWS)), _POOL_GROUPS) + 1
            share = _POOL_ROWS / sizes[:enough].sum()
            keys, chosen = rows.groups, (rows.groups <= groups[:enough][-1]) & (places < share * len(rows))
        pooled = np.flatnonzero(chosen)[np.argsort(keys[chosen], kind="stable")]
        distinct, starts = np.unique(keys[pooled], return_index=True)
        return pooled, np.append(starts, len(pooled)), distinct

    def draw(self, probes: np.ndarray, rows: Rows) -> np.ndarray:
        """Probes × rows."""
        drawn, sizes = np.empty((len(probes), len(rows)), self.pool.dtype), np.diff(self.starts)
        for k, probe in enumerate(probes):
            seed = rows.plan.seed + 1000 + int(probe)
            donors = self._donors(rows, seed) % len(sizes)
            drawn[k] = self.pool[probe, self.starts[donors] + rows.places(seed) % sizes[donors]]
        return drawn

    def _donors(self, rows: Rows, seed: int) -> np.ndarray | int:
        if rows.groups is not None:
            return hash_words(rows.groups, seed)
        if rows.times is None:
            return 0
        shift = np.random.default_rng(seed).uniform(0.1, 0.9) * len(self.keys)
        return np.searchsorted(self.keys, rows.times) + max(int(shift), 1)

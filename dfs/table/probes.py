"""Probes: shuffled copies of real columns, which any job can draw for any rows."""

from dataclasses import dataclass

import numpy as np

from dfs.kernels.hashing import hash_words
from dfs.table.rows import Rows

_POOL_ROWS = 1 << 17
_POOL_CLUSTERS = 512


def _clusters(rows: Rows) -> np.ndarray | None:
    if rows.groups is not None or rows.periods is None:
        return rows.groups
    return rows.periods.astype(np.int64)


@dataclass(frozen=True, eq=False)
class Probes:
    pool: np.ndarray
    """Probes × rows: the original columns, or a seeded sample of them on a long table."""
    starts: np.ndarray
    """Where each group or period begins in the pool, then where the last ends."""

    @staticmethod
    def pooled_rows(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The rows to pool, cluster by cluster, and the `starts` that go with them."""
        places, clusters = rows.places(rows.plan.seed + 3), _clusters(rows)
        if clusters is None:
            chosen = np.flatnonzero(places < _POOL_ROWS)
            return chosen, np.array([0, len(chosen)])
        # Whole clusters come first, since thinning them would hide how their rows vary.
        keys, sizes = np.unique(clusters, return_counts=True)
        enough = max(int(np.searchsorted(sizes.cumsum(), _POOL_ROWS)), _POOL_CLUSTERS)
        share = _POOL_ROWS / sizes[: enough + 1].sum()
        chosen = np.flatnonzero((clusters <= keys[: enough + 1][-1]) & (places < share * len(rows)))
        chosen = chosen[np.argsort(clusters[chosen], kind="stable")]
        return chosen, np.append(np.unique(clusters[chosen], return_index=True)[1], len(chosen))

    def draw(self, probes: np.ndarray, rows: Rows) -> np.ndarray:
        """Probes × rows. Each group or period takes all its values from one other."""
        drawn, clusters = np.empty((len(probes), len(rows)), self.pool.dtype), _clusters(rows)
        sizes = np.diff(self.starts)
        for k, probe in enumerate(probes):
            seed = rows.plan.seed + 1000 + int(probe)
            donors = 0 if clusters is None else hash_words(clusters, seed) % len(sizes)
            drawn[k] = self.pool[probe, self.starts[donors] + rows.places(seed) % sizes[donors]]
        return drawn

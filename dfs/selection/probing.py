"""Adds probes to a view. They copy columns drawn at random, so that they face the same biases."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dfs.engine import Job
from dfs.methods import Method
from dfs.scans import ColumnSummary, hold, scan
from dfs.scans.requests import shared
from dfs.summaries.profile import statuses
from dfs.table.dataset import Dataset, Subset, View
from dfs.table.probes import Probes
from dfs.table.rows import Rows
from dfs.table.tiles import Tile


@dataclass(frozen=True)
class _Pool(ColumnSummary):
    label = "Making probes"
    held = thinned = True

    def prepare(self, rows: Rows, subsets: Sequence[Subset | None]) -> tuple[np.ndarray, ...]:
        return Probes.pooled_rows(rows)

    def measure(
        self, tile: Tile, subsets: Sequence[Subset | None], prepared: tuple[np.ndarray, ...]
    ) -> list[Probes]:
        chosen, starts, keys = prepared
        return [Probes(tile.values.take(chosen, axis=1), starts, keys)]


async def with_probes(view: View, method: Method, count: int) -> View:
    dataset = view.dataset
    usable = view.columns[(await statuses(view) == "ok") & method.applies_to(view)]
    if not len(usable):
        return view
    originals = np.resize(np.random.default_rng(dataset.plan.seed).permutation(usable), count)
    # Replicates share one probed dataset, and so their passes.
    key = ("probed", originals.tobytes())
    if key not in dataset.remembered:
        dataset.remembered[key] = shared(_probed(dataset, originals))
    return View(
        await dataset.remembered[key],
        np.append(view.columns, len(dataset.columns) + np.arange(count)),
        view.subset,
    )


async def _probed(dataset: Dataset, originals: np.ndarray) -> Dataset:
    placed = await scan(_Pool(), View(dataset, np.unique(originals)))
    pooled = np.concatenate([columns for columns, _ in placed])
    places = np.argsort(pooled)[np.searchsorted(np.sort(pooled), originals)]
    [probes] = await hold([Job(_join, [held for _, held in placed], places)], _Pool.label)
    columns = dataset.columns.with_copies(
        originals, [f"<probe {number + 1}>" for number in range(len(originals))]
    )
    return replace(dataset, columns=columns, probes=probes, probe_count=len(originals), remembered={})


def _join(blocks: Sequence[Probes], places: np.ndarray) -> Probes:
    return replace(blocks[0], pool=np.concatenate([block.pool for block in blocks])[places])

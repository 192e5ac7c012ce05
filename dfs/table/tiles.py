"""Reads tiles inside jobs: some columns of some rows, as one matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from dfs.errors import InputError
from dfs.sources import Reader
from dfs.table.dataset import Dataset, Subset
from dfs.table.numbers import Kind, kept_apart, to_matrix, to_numeric
from dfs.table.probes import Probes
from dfs.table.rows import ROLE_BATCH_ROWS, RowCursor, Rows


@dataclass(frozen=True, eq=False)
class Tile:
    columns: np.ndarray
    """Positions in the dataset."""
    categorical: np.ndarray
    values: np.ndarray
    """Columns × rows."""
    rows: Rows
    apart: np.ndarray | None = None

    @property
    def ordered(self) -> np.ndarray:
        """Values that are right in order alone: in whole columns, integers too large for a float do not tie."""
        return self.values if self.apart is None else self.apart

    def narrowed(self, columns: np.ndarray) -> "Tile":
        if len(columns) == len(self.columns):
            return self
        chosen = np.searchsorted(self.columns, columns)
        apart = None if self.apart is None else self.apart[chosen]
        return Tile(columns, self.categorical[chosen], self.values[chosen], self.rows, apart)

    def taken(self, chosen: np.ndarray, repeats: np.ndarray | None = None) -> "Tile":
        """Some rows, each counted `repeats` times. They no longer know their places in the table."""
        weights = None if self.rows.weights is None else self.rows.weights[chosen]
        if repeats is not None and (repeats != 1).any():
            weights = repeats.astype(np.float64) * (1.0 if weights is None else weights)
        rows = replace(self.rows, target=self.rows.target[chosen], weights=weights, groups=None, periods=None)
        return replace(self, values=self.values.take(chosen, axis=1), rows=rows)


def subset_weights(rows: Rows, subset: Subset | None) -> np.ndarray | None:
    """Each row's weight in a subset: 0 for those outside it."""
    if subset is None:
        return rows.weights
    repeats = np.array(subset.repeats, np.float64)[rows.slices(subset.stratified)]
    return repeats if rows.weights is None else repeats * rows.weights


@dataclass(frozen=True, eq=False)
class Block:
    """Some of a dataset's columns, as a job needs to know them."""

    columns: np.ndarray
    categorical: np.ndarray
    names: tuple[str, ...]
    """Of the columns in the source. The rest are probes."""
    probes: np.ndarray
    may_round: np.ndarray

    @classmethod
    def of(cls, dataset: Dataset, columns: np.ndarray) -> "Block":
        real, probes = np.split(columns, [np.searchsorted(columns, dataset.real_columns)])
        may_round = np.flatnonzero(
            np.isin(dataset.columns.kinds[real], [Kind.INTEGER, Kind.DECIMAL, Kind.DATE])
        )
        names, categorical = dataset.columns.called(real), dataset.columns.categorical[columns]
        return cls(columns, categorical, names, probes - dataset.real_columns, may_round)

    def tile(
        self, values: np.ndarray, rows: Rows, probes: Probes | None, apart: np.ndarray | None = None
    ) -> Tile:
        if probes is not None and len(self.probes):
            drawn = probes.draw(self.probes, rows)
            values = np.concatenate([values, drawn]) if self.names else drawn
            apart = None if apart is None else np.concatenate([apart, drawn])
        return Tile(self.columns, self.categorical, values, rows, apart)


def stream_tiles(
    reader: Reader, cursor: RowCursor, block: Block, probes: Probes | None, batch_rows: int
) -> Iterator[Tile]:
    """One piece, a batch at a time."""
    for batch, used, rows in cursor.walk(reader, block.names, batch_rows):
        if len(rows):
            batch = batch.select(range(len(block.names)))
            values = to_matrix(batch if used is None or not block.names else batch.filter(used))
            yield block.tile(values if block.names else np.empty((0, len(rows))), rows, probes)


@dataclass(frozen=True, eq=False)
class AllRows:
    rows: Rows
    used: np.ndarray | None
    """Of the rows that pass the filter."""


def read_rows(reader: Reader, cursor: RowCursor) -> list[AllRows]:
    return [
        AllRows(rows, np.ones(len(rows), bool) if used is None else used)
        for _, used, rows in cursor.walk(reader)
    ]


def join_rows(pieces: Sequence[list[AllRows]]) -> AllRows:
    parts = [part for piece in pieces for part in piece]
    used = np.concatenate([part.used for part in parts])
    return AllRows(Rows.join([part.rows for part in parts]), None if used.all() else used)


def read_whole(readers: Sequence[Reader], all_rows: AllRows, block: Block, probes: Probes | None) -> Tile:
    """Every row of a block's columns."""
    values, apart = np.empty((0, len(all_rows.rows))), None
    if block.names:
        batches = (batch for reader in readers for batch in reader.read(block.names, ROLE_BATCH_ROWS))
        table = pa.concat_tables(map(to_numeric, batches))
        if len(table) != len(all_rows.rows if all_rows.used is None else all_rows.used):
            raise InputError("The data changed while it was being read. Run again once it has been written.")
        table = table if all_rows.used is None else table.filter(all_rows.used)
        values = to_matrix(table)
        apart = kept_apart(table, values, block.may_round)
    return block.tile(values, all_rows.rows, probes, apart)

"""Small tools that many tests share."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import dfs
from dfs.engine import connect
from dfs.sources.base import Piece
from dfs.table.opening import open_dataset, open_table_source


def ranked(data, method, target="y", **options):
    """The ranking of one method, by feature and in table order if `data` is a frame."""
    frame = dfs.rank(data, target, method, **options).to_frame().set_index("feature")
    return (
        frame.loc[[name for name in data.columns if name in frame.index]]
        if hasattr(data, "columns")
        else frame
    )


def codes(result):
    return {note.code for note in result.notes}


def write_lake(frame, folder, cuts, row_group=97):
    """The frame as files that start at the given rows. Equal cuts give an empty file."""
    folder.mkdir(parents=True, exist_ok=True)
    table, edges = pa.Table.from_pandas(frame, preserve_index=False), [0, *cuts, len(frame)]
    for number, (start, stop) in enumerate(itertools.pairwise(edges)):
        pq.write_table(
            table.slice(start, stop - start), folder / f"part-{number}.parquet", row_group_size=row_group
        )
    return str(folder)


def noise(rows, columns, seed=0, prefix="x"):
    values = np.random.default_rng(seed).normal(size=(rows, columns))
    return pd.DataFrame(values, columns=[f"{prefix}{j}" for j in range(columns)])


def planted(rows=2000, columns=12, seed=0, classes=0):
    """y depends on x0, x1 and x2, with falling strength."""
    frame = noise(rows, columns, seed)
    signal = (
        1.5 * frame.x0 - frame.x1 + 0.7 * frame.x2 + 0.5 * np.random.default_rng(seed + 999).normal(size=rows)
    )
    return frame.assign(y=pd.qcut(signal, classes, labels=False) if classes else signal)


def opened(frame, seed=0, **roles):
    with connect() as engine:
        table = dfs.Table(frame, **roles)
        return open_dataset(table, *open_table_source(table, engine), engine, seed)


class Sliced:
    """Reads a run of another reader's rows in small batches, and counts the values read per column."""

    def __init__(self, reader, start, stop, batch, reads):
        self.reader, self.start, self.stop, self.batch, self.reads = reader, start, stop, batch, reads

    def read(self, columns, batch_rows):
        table = (
            pa.concat_tables(self.reader.read(columns, 1 << 30))
            if columns
            else next(self.reader.read([], 1 << 30))
        )
        table, step = table.slice(self.start, self.stop - self.start), min(batch_rows, self.batch)
        self.reads.update(dict.fromkeys(columns, len(table)))
        return (table.slice(at, min(step, len(table) - at)) for at in range(0, len(table), step))


def cut_into_pieces(monkeypatch, cuts, batch=1 << 30):
    """Make every small table arrive as pieces that start at `cuts`, which sources would otherwise join.

    Returns a counter of the values read from each column.
    """
    import dfs.table.opening as opening

    reads, open_whole = Counter(), opening.open_source

    def open_in_pieces(*arguments, **options):
        source = open_whole(*arguments, **options)
        [whole] = source.pieces
        edges = [0, *(cut for cut in cuts if cut <= whole.rows), whole.rows]
        source.pieces = [
            Piece(stop - start, Sliced(whole.reader, start, stop, batch, reads))
            for start, stop in itertools.pairwise(edges)
        ]
        return source

    monkeypatch.setattr(opening, "open_source", open_in_pieces)
    return reads

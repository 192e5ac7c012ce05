"""Short batches of many columns, from a format that can only be read a few long columns at a time."""

import tempfile
from collections.abc import Callable, Iterator

import pyarrow as pa


def side_by_side(
    read: Callable[[list[str]], Iterator[pa.Table]], columns: list[str], at_once: int
) -> Iterator[pa.Table]:
    """Read `at_once` columns at a time onto scratch disk, then join their batches, which must line up."""
    with tempfile.TemporaryFile() as file:
        starts: list[list[int]] = []
        for first in range(0, len(columns), at_once):
            starts.append([])
            for batch in read(columns[first : first + at_once]):
                starts[-1].append(file.tell())
                with pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write_table(batch)
        for of_batch in zip(*starts, strict=True):
            arrays = []
            for start in of_batch:
                file.seek(start)
                arrays += pa.ipc.open_stream(file).read_all().columns
            yield pa.table(arrays, names=columns)

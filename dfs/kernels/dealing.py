"""Splits the rows of a matrix into several matrices, in one sweep."""

import numpy as np

from dfs.kernels.compiling import kernel


def deal(values: np.ndarray, parts: list[np.ndarray]) -> list[np.ndarray]:
    """A matrix for each set of rows. Taking them one by one would fetch all of `values` each time."""
    ends = np.cumsum([len(part) for part in parts])
    dealt = np.empty(len(values) * ends[-1], values.dtype)
    _deal(values, np.concatenate(parts).astype(np.uint32), ends, dealt)
    return [
        each.reshape(len(values), len(part))
        for each, part in zip(np.split(dealt, len(values) * ends[:-1]), parts, strict=True)
    ]


@kernel
def _deal(values: np.ndarray, rows: np.ndarray, ends: np.ndarray, dealt: np.ndarray) -> None:
    for j in range(len(values)):
        column, start = values[j], 0
        for end in ends:
            part, into = rows[start:end], dealt[len(values) * start + j * (end - start) :]
            for i in range(len(part)):
                into[i] = column[part[i]]
            start = end

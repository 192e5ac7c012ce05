"""Send rows through flat trees: to predict, and to find what shuffling a column changes.

Rows travel as a list that each split partitions in place. That has no branch to mispredict, and it
leaves the rows of every node side by side, in `rows[spans[node, 0]:spans[node, 1]]`.
"""

import numpy as np

from dfs.kernels.compiling import inline, kernel

NODE = np.dtype(
    [
        ("threshold", np.float64),  # A number goes left if it is at most this.
        ("cover", np.float64),  # How many training rows came here.
        ("column", np.int32),  # −1 at a leaf.
        ("left", np.int32),  # Children come after their parent.
        ("right", np.int32),
        ("level_set", np.int32),  # The row of `level_sets` that marks the codes going left, or −1.
        ("missing_left", np.bool_),
    ],
    align=True,
)

# Rows that travel together: few enough that a column's share stays in the processor's cache.
_BLOCK = 4096
# Unsigned indices spare every array access the check for a negative one.
_index = np.uint64


@inline
def number_goes_left(value: float, threshold: float, missing_left: bool) -> bool:
    return (value <= threshold) | (missing_left & (value != value))


@inline
def level_goes_left(code: float, level_sets: np.ndarray, level_set: int) -> bool:
    """Missing and unknown codes take the last place of the set, which is never marked."""
    last = level_sets.shape[1] - 1
    return level_sets[_index(level_set), _index(code if (code >= 0) & (code < last) else last)]


@inline
def _partition(
    column: np.ndarray, node: np.void, level_sets: np.ndarray, rows: np.ndarray, start: int, stop: int
) -> int:
    """Move the rows that go left to the front of `rows[start:stop]`, and say where the others begin."""
    threshold, missing_left, level_set = node["threshold"], node["missing_left"], node["level_set"]
    middle = _index(start)
    for place in range(_index(start), _index(stop)):
        row = rows[place]
        if level_set < 0:
            left = number_goes_left(column[row], threshold, missing_left)
        else:
            left = level_goes_left(column[row], level_sets, level_set)
        rows[place] = rows[middle]
        rows[middle] = row
        middle += _index(left)
    return np.int64(middle)  # type: ignore[return-value]


@kernel
def _descend(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    top: int,
    matrix: np.ndarray,
    shuffled: np.ndarray,
    slots: np.ndarray,
    rows: np.ndarray,
    spans: np.ndarray,
    queue: np.ndarray,
    leaves: np.ndarray,
) -> None:
    """Record in `leaves` where the rows in `top`'s span end up.

    A column whose slot is not negative is read from that row of `shuffled`.
    """
    queue[0] = top
    waiting = 1
    while waiting:
        waiting -= 1
        here = queue[waiting]
        node, start, stop = nodes[here], spans[here, 0], spans[here, 1]
        if node["column"] < 0:
            for place in range(_index(start), _index(stop)):
                leaves[rows[place]] = here
        elif start < stop:
            slot = slots[node["column"]]
            column = matrix[node["column"]] if slot < 0 else shuffled[slot]
            middle = _partition(column, node, level_sets, rows, start, stop)
            spans[node["left"], 0], spans[node["left"], 1] = start, middle
            spans[node["right"], 0], spans[node["right"], 1] = middle, stop
            queue[waiting], queue[waiting + 1] = node["right"], node["left"]
            waiting += 2


@kernel
def add_leaf_values(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    matrix: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add every tree's leaf values to `sums` (outputs × rows), tree after tree."""
    total = matrix.shape[1]
    rows, leaves = np.empty(_BLOCK, np.uint32), np.empty(total, np.uint32)
    spans, queue = np.empty((len(nodes), 2), np.int64), np.empty(len(nodes) + 1, np.int64)
    unshuffled = np.full(len(matrix), -1, np.int64)
    for first in range(0, total, _BLOCK):
        size = min(_BLOCK, total - first)
        for tree in range(len(roots)):
            for place in range(size):
                rows[place] = first + place
            spans[roots[tree], 0], spans[roots[tree], 1] = 0, size
            _descend(nodes, level_sets, roots[tree], matrix, matrix, unshuffled, rows, spans, queue, leaves)
            for part in range(values.shape[1]):
                output = _index(outputs[tree] + part)
                for row in range(_index(first), _index(first + size)):
                    sums[output, row] += values[leaves[row], part]

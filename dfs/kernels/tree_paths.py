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
def goes_left(
    value: float, threshold: float, missing_left: bool, level_sets: np.ndarray, level_set: int
) -> bool:
    if level_set < 0:
        return (value <= threshold) | (missing_left & (value != value))
    last = level_sets.shape[1] - 1  # Never marked: the place of missing and unknown codes.
    return level_sets[_index(level_set), _index(value if (value >= 0) & (value < last) else last)]


@inline
def _partition(
    column: np.ndarray, node: np.void, level_sets: np.ndarray, rows: np.ndarray, start: int, stop: int
) -> int:
    """Move the rows that go left to the front of `rows[start:stop]`, and say where the others begin."""
    threshold = node["threshold"]
    missing_left = node["missing_left"]
    level_set = node["level_set"]
    middle = _index(start)
    for place in range(_index(start), _index(stop)):
        row = rows[place]
        left = goes_left(column[row], threshold, missing_left, level_sets, level_set)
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
        node = nodes[here]
        start = spans[here, 0]
        stop = spans[here, 1]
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
    spans = np.empty((len(nodes), 2), np.int64)
    queue = np.empty(len(nodes) + 1, np.int64)
    unshuffled = np.full(len(matrix), -1, np.int64)
    for first in range(0, total, _BLOCK):
        size = min(_BLOCK, total - first)
        for tree in range(len(roots)):
            _start(rows, spans, roots[tree], first, size)
            _descend(nodes, level_sets, roots[tree], matrix, matrix, unshuffled, rows, spans, queue, leaves)
            for part in range(values.shape[1]):
                output = _index(outputs[tree] + part)
                for row in range(_index(first), _index(first + size)):
                    sums[output, row] += values[leaves[row], part]


@kernel
def add_shuffle_changes(
    nodes: np.ndarray,
    level_sets: np.ndarray,
    values: np.ndarray,
    roots: np.ndarray,
    outputs: np.ndarray,
    matrix: np.ndarray,
    shuffled: np.ndarray,
    slots: np.ndarray,
    unit_of: np.ndarray,
    splits: np.ndarray,
    bounds: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Add to `changes` (units × outputs × rows) what shuffling each unit does to the sums of leaf values.

    `slots[unit, column]` is the column's row in `shuffled`, or −1; the last unit shuffles nothing.
    `splits[bounds[tree]:bounds[tree + 1]]` are the tree's splits on any unit, by unit and then by node.
    """
    total = matrix.shape[1]
    rows, turned = np.empty(_BLOCK, np.uint32), np.empty(_BLOCK, np.uint32)
    leaves, ends = np.empty(total, np.uint32), np.empty(total, np.uint32)
    spans = np.empty((len(nodes), 2), np.int64)
    detours = np.empty((len(nodes), 2), np.int64)
    queue = np.empty(len(nodes) + 1, np.int64)
    # A row leaves its path at most once per tree and unit: this holds the last such pair, per row.
    left_path = np.full(total, -1, np.int64)
    for first in range(0, total, _BLOCK):
        for tree in range(len(roots)):
            if bounds[tree] == bounds[tree + 1]:
                continue
            its_splits = splits[bounds[tree] : bounds[tree + 1]]
            for split in its_splits:  # The descent does not visit a split that no row reaches.
                spans[split, 0] = spans[split, 1] = 0
            _start(rows, spans, roots[tree], first, min(_BLOCK, total - first))
            _descend(nodes, level_sets, roots[tree], matrix, matrix, slots[-1], rows, spans, queue, leaves)
            for split in its_splits:
                if spans[split, 0] == spans[split, 1]:
                    continue
                node = nodes[split]
                unit = unit_of[node["column"]]
                slot, visit = slots[unit], tree * len(slots) + unit
                column = shuffled[slot[node["column"]]]
                for old, new in ((node["left"], node["right"]), (node["right"], node["left"])):
                    here = rows[spans[old, 0] : spans[old, 1]]
                    to_left = new == node["left"]
                    count = _turning(column, node, level_sets, to_left, here, left_path, visit, turned)
                    top = np.int64(new)
                    detours[new, 0] = 0
                    detours[new, 1] = count
                    _descend(nodes, level_sets, top, matrix, shuffled, slot, turned, detours, queue, ends)
                    for part in range(values.shape[1]):
                        change = changes[unit, outputs[tree] + part]
                        for place in range(_index(count)):
                            row = turned[place]
                            change[row] += values[ends[row], part] - values[leaves[row], part]
                            left_path[row] = visit


@inline
def _start(rows: np.ndarray, spans: np.ndarray, root: int, first: int, size: int) -> None:
    for place in range(size):
        rows[place] = first + place
    spans[root, 0], spans[root, 1] = 0, size


@inline
def _turning(
    column: np.ndarray,
    node: np.void,
    level_sets: np.ndarray,
    to_left: bool,
    rows: np.ndarray,
    left_path: np.ndarray,
    visit: int,
    turned: np.ndarray,
) -> int:
    """List in `turned`, and count, the rows still on their path that `column` sends to the given side."""
    threshold = node["threshold"]
    missing_left = node["missing_left"]
    level_set = node["level_set"]
    count = _index(0)
    for place in range(_index(len(rows))):
        row = rows[place]
        left = goes_left(column[row], threshold, missing_left, level_sets, level_set)
        turned[count] = row
        count += _index((left == to_left) & (left_path[row] != visit))
    return np.int64(count)  # type: ignore[return-value]

"""Products with the indicators of categorical columns, which are counted rather than multiplied out.

`codes` is columns × rows, and `starts` says where each column's levels begin among all the levels.
"""

import numpy as np

from dfs.kernels.compiling import kernel


@kernel
def count_level_pairs(codes: np.ndarray, starts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Levels × levels: the weight of the rows that have both."""
    counts = np.zeros((starts[-1], starts[-1]))
    for a in range(len(codes)):
        for b in range(a + 1):
            first, second = codes[a], codes[b]
            table = np.zeros((starts[a + 1] - starts[a], starts[b + 1] - starts[b]))
            for i in range(len(weights)):
                table[first[i], second[i]] += weights[i]
            for row in range(table.shape[0]):
                for column in range(table.shape[1]):
                    counts[starts[a] + row, starts[b] + column] = table[row, column]
                    counts[starts[b] + column, starts[a] + row] = table[row, column]
    return counts


@kernel
def add_by_level(
    codes: np.ndarray, starts: np.ndarray, first_row: int, rows: np.ndarray, sums: np.ndarray
) -> None:
    """Add each of `rows` (rows × terms) to the `sums` (levels × terms) of the levels that it has."""
    for j in range(len(codes)):
        column, of_column = codes[j, first_row:], sums[starts[j] :]
        for i in range(len(rows)):
            level = column[i]
            for term in range(rows.shape[1]):
                of_column[level, term] += rows[i, term]

"""Whether a column is empty, constant or a counter. Most columns answer within their first few values."""

import numpy as np

from dfs.kernels.compiling import kernel

TREND = np.dtype([(name, np.float64) for name in ("first", "last", "varies", "counts_up")])
EXACT_INTEGERS = 2.0**53


def trends(values: np.ndarray) -> np.ndarray:
    """One record per column. Missing counts as a value, and `last` holds only for a column that counts up."""
    return _trends(values).view(TREND)[:, 0]


@kernel
def _trends(values: np.ndarray) -> np.ndarray:
    records = np.empty((len(values), 4))
    for j in range(len(values)):
        first = values[j, 0]
        last = -np.inf
        varies = False
        counts_up = True
        for value in values[j]:
            varies |= value != first and (value == value or first == first)
            # Huge integers that differ may round to the same float.
            counts_up = (
                counts_up
                and (value > last or (value == last and abs(value) >= EXACT_INTEGERS))
                and value % 1 == 0
            )
            last = value
            if varies and not counts_up:
                break
        records[j, 0] = first
        records[j, 1] = last
        records[j, 2] = varies
        records[j, 3] = counts_up
    return records

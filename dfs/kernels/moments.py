"""Sums and products about a shift, in float64. Infinite values count as missing.

A mean is kept as an origin, which is one of the column's values, and an offset from it: their sum would
round away the digits that matter in a column such as 1e9 ± 1.
"""

import numpy as np

from dfs.kernels.compiling import inline, kernel, summing_kernel


@inline
def _find_finite(column: np.ndarray) -> int:
    at = 0
    while at < len(column) and not abs(column[at]) < np.inf:
        at += 1
    return at


@inline
def _first_finite(column: np.ndarray) -> float:
    at = _find_finite(column)
    return np.float64(column[at]) if at < len(column) else np.nan


@summing_kernel
def pair_moments(values: np.ndarray, target: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Per column, over complete pairs: Σw, origin and offset of x and of y, centred Σx², Σy² and Σxy.

    `target` is finite.
    """
    moments = np.zeros((len(values), 8))
    for j in range(len(values)):
        column, first = values[j], _find_finite(values[j])
        if first == len(column):
            continue
        origin, shift = np.float64(column[first]), target[first]
        total = x1 = y1 = xx = yy = xy = 0.0
        for i in range(len(column)):
            x = column[i] - origin
            weight = (1.0 if weights is None else weights[i]) if abs(x) < np.inf else 0.0
            x, y = x if abs(x) < np.inf else 0.0, target[i] - shift
            total, x1, y1 = total + weight, x1 + weight * x, y1 + weight * y
            xx, yy, xy = xx + weight * x * x, yy + weight * y * y, xy + weight * x * y
        if total > 0:
            out = moments[j]
            out[0], out[1], out[2], out[3], out[4] = total, origin, x1 / total, shift, y1 / total
            out[5], out[6], out[7] = xx - x1 * x1 / total, yy - y1 * y1 / total, xy - x1 * y1 / total
    return moments


@summing_kernel
def class_moments(
    values: np.ndarray, order: np.ndarray, ends: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Per column and class: Σw, origin, offset and the centred Σx².

    `order` lists the rows class by class, `ends` is where each class stops, and `weights` is in that order.
    """
    moments, gathered = np.zeros((len(values), len(ends), 4)), np.empty(len(order))
    for j in range(len(values)):
        for i in range(len(order)):
            gathered[i] = values[j, order[i]]
        start = 0
        for k, end in enumerate(ends):
            members = gathered[start:end]
            origin, total, x1, xx = _first_finite(members), 0.0, 0.0, 0.0
            for i in range(len(members)):
                x = members[i] - origin
                weight = (
                    (1.0 if weights is None else weights[np.uint64(start + i)]) if abs(x) < np.inf else 0.0
                )
                x = x if abs(x) < np.inf else 0.0
                total, x1, xx = total + weight, x1 + weight * x, xx + weight * x * x
            if total > 0:
                out = moments[j, k]
                out[0], out[1], out[2], out[3] = total, origin, x1 / total, xx - x1 * x1 / total
            start = end
    return moments


@summing_kernel
def count_infinite(values: np.ndarray) -> np.ndarray:
    counts = np.empty(len(values))
    for j in range(len(values)):
        column, count, infinity = values[j], np.int32(0), values.dtype.type(np.inf)
        for i in range(len(column)):
            count = np.int32(count + (abs(column[i]) == infinity))
        counts[j] = count
    return counts


@kernel
def first_finite(values: np.ndarray) -> np.ndarray:
    origins = np.empty(len(values))
    for j in range(len(values)):
        origins[j] = _first_finite(values[j])
    return origins


@summing_kernel
def shift_into(
    values: np.ndarray,
    start: int,
    origins: np.ndarray,
    roots: np.ndarray | None,
    out: np.ndarray,
    gaps: np.ndarray,
) -> None:
    """Fill `out` with (values − origins) × roots from row `start`, 0 where missing; mark columns with gaps."""
    rows = out.shape[1]
    for j in range(len(values)):
        column, shifted, origin, finite = values[j, start : start + rows], out[j], origins[j], 0
        for i in range(rows):
            x = column[i] - origin
            finite += abs(x) < np.inf
            shifted[i] = (x if abs(x) < np.inf else 0.0) * (1.0 if roots is None else roots[i])
        gaps[j] = finite < rows


@summing_kernel
def centres_and_norms(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the mean and the root of the centred sum of squares."""
    centres, norms = np.zeros(len(values)), np.zeros(len(values))
    for j in range(len(values)):
        column, origin, total, x1, xx = values[j], _first_finite(values[j]), 0.0, 0.0, 0.0
        for i in range(len(column)):
            x = column[i] - origin
            weight = (1.0 if weights is None else weights[i]) if abs(x) < np.inf else 0.0
            x = x if abs(x) < np.inf else 0.0
            total, x1, xx = total + weight, x1 + weight * x, xx + weight * x * x
        if total > 0:
            centres[j], norms[j] = origin + x1 / total, np.sqrt(max(xx - x1 * x1 / total, 0.0))
    return centres, norms


@summing_kernel
def centred_dots(
    values: np.ndarray, chosen: np.ndarray, centres: np.ndarray, other: np.ndarray
) -> np.ndarray:
    """Σ (x − centre) × other for each `chosen` column, a missing x standing at its centre."""
    dots = np.empty(len(chosen))
    for k, j in enumerate(chosen):
        column, centre, total = values[j], centres[j], 0.0
        for i in range(len(column)):
            x = column[i] - centre
            total += (x if abs(x) < np.inf else 0.0) * other[i]
        dots[k] = total
    return dots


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

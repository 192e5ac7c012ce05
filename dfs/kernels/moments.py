"""Sums and products about a shift, in float64. Infinite values count as missing.

A mean is kept as an origin, which is one of the column's values, and an offset from it: their sum would
round away the digits that matter in a column such as 1e9 ± 1.
"""

import numpy as np

from dfs.kernels.compiling import inline, kernel, summing_kernel

LARGEST_SQUARED = 1e140
_GLANCE = 64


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


@inline
def _shifted(value: float, origin: float, weight: float) -> tuple[float, float]:
    """The value less the origin, and its weight. Both are zero if it is missing."""
    x = value - origin
    return x if abs(x) < np.inf else 0.0, weight if abs(x) < np.inf else 0.0


@summing_kernel
def _moments(column: np.ndarray, weights: np.ndarray | None) -> tuple[float, float, float, float]:
    """Σw, origin, offset and the centred Σx². All are zero if nothing is present."""
    origin = _first_finite(column)
    total = x1 = xx = 0.0
    for i in range(len(column)):
        x, weight = _shifted(column[i], origin, 1.0 if weights is None else weights[i])
        total += weight
        x1 += weight * x
        xx += weight * x * x
    return (total, origin, x1 / total, xx - x1 * x1 / total) if total > 0 else (0.0, 0.0, 0.0, 0.0)


@kernel
def pair_moments(values: np.ndarray, target: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Per column, over complete pairs: Σw, origin and offset of x and of y, centred Σx², Σy² and Σxy.

    `target` is finite.
    """
    moments = np.zeros((len(values), 8))
    if not len(target):
        return moments
    shifted = target - target[0]
    of_target = _target_sums(shifted, weights)
    for j in range(len(values)):
        column = values[j]
        out = moments[j]
        first = _find_finite(values[j])
        if first == len(column):
            continue
        origin, shift = np.float64(column[first]), target[0]
        # Gaps are usually absent, or frequent enough to show at once.
        x1, xx, xy = _complete_sums(column[:_GLANCE], origin, shifted, weights)
        if np.isfinite(xx):
            x1, xx, xy = _complete_sums(column, origin, shifted, weights)
        total, y1, yy = of_target
        if not np.isfinite(xx):
            shift = target[first]
            total, y1, yy, x1, xx, xy = _sums_with_gaps(column, origin, target, shift, weights)
        if total > 0:
            out[0] = total
            out[1] = origin
            out[2] = x1 / total
            out[3] = shift
            out[4] = y1 / total
            out[5] = xx - x1 * x1 / total
            out[6] = yy - y1 * y1 / total
            out[7] = xy - x1 * y1 / total
    return moments


@summing_kernel
def _target_sums(shifted: np.ndarray, weights: np.ndarray | None) -> tuple[float, float, float]:
    total = y1 = yy = 0.0
    for i in range(len(shifted)):
        weight = 1.0 if weights is None else weights[i]
        total += weight
        y1 += weight * shifted[i]
        yy += weight * shifted[i] * shifted[i]
    return total, y1, yy


@summing_kernel
def _complete_sums(
    column: np.ndarray, origin: float, shifted: np.ndarray, weights: np.ndarray | None
) -> tuple[float, float, float]:
    """Σx, Σx² and Σxy. A gap spoils them, which is cheaper to notice afterwards than to test for."""
    x1 = xx = xy = 0.0
    for i in range(len(column)):
        x = column[i] - origin
        weighed = x if weights is None else weights[i] * x
        x1 += weighed
        xx += weighed * x
        xy += weighed * shifted[i]
    return x1, xx, xy


@summing_kernel
def _sums_with_gaps(
    column: np.ndarray, origin: float, target: np.ndarray, shift: float, weights: np.ndarray | None
) -> tuple[float, float, float, float, float, float]:
    """Σw, Σy, Σy², Σx, Σx² and Σxy."""
    total = y1 = yy = x1 = xx = xy = 0.0
    for i in range(len(column)):
        x, weight = _shifted(column[i], origin, 1.0 if weights is None else weights[i])
        y = target[i] - shift
        total += weight
        y1 += weight * y
        yy += weight * y * y
        x1 += weight * x
        xx += weight * x * x
        xy += weight * x * y
    return total, y1, yy, x1, xx, xy


@kernel
def class_moments(
    values: np.ndarray, order: np.ndarray, ends: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    """Per column and class: Σw, origin, offset and the centred Σx².

    `order` lists the rows class by class, `ends` is where each class stops, and `weights` is in that order.
    """
    moments = np.zeros((len(values), len(ends), 4))
    gathered = np.empty(len(order))
    for j in range(len(values)):
        for i in range(len(order)):
            gathered[i] = values[j, order[i]]
        start = 0
        for k, end in enumerate(ends):
            if weights is None:
                found = _moments(gathered[start:end], None)
            else:
                found = _moments(gathered[start:end], weights[start:end])
            for place in range(4):
                moments[j, k, place] = found[place]
            start = end
    return moments


@summing_kernel
def count_magnitudes(values: np.ndarray) -> np.ndarray:
    """Per column, how many values are infinite, too large to square, too small to square, and in between."""
    counts = np.zeros((len(values), 4))
    for j in range(len(values)):
        column, infinity, infinite = values[j], values.dtype.type(np.inf), np.int32(0)
        for i in range(len(column)):
            infinite = np.int32(infinite + (abs(column[i]) == infinity))
        huge = tiny = usual = 0
        for i in range(len(column) if values.itemsize == 8 else 0):  # float32 holds neither extreme.
            size = abs(column[i])
            huge += (size > LARGEST_SQUARED) & (size < np.inf)
            tiny += (size > 0) & (size < 1 / LARGEST_SQUARED)
            usual += (size >= 1 / LARGEST_SQUARED) & (size <= LARGEST_SQUARED)
        counts[j, 0], counts[j, 1], counts[j, 2], counts[j, 3] = infinite, huge, tiny, usual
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
        column = values[j, start : start + rows]
        shifted = out[j]
        origin = origins[j]
        finite = 0
        for i in range(rows):
            x = column[i] - origin
            finite += abs(x) < np.inf
            shifted[i] = (x if abs(x) < np.inf else 0.0) * (1.0 if roots is None else roots[i])
        gaps[j] = finite < rows


@kernel
def centres_and_norms(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the mean and the root of the centred sum of squares."""
    centres, norms = np.empty(len(values)), np.empty(len(values))
    for j in range(len(values)):
        _, origin, offset, squares = _moments(values[j], weights)
        centres[j] = origin + offset
        norms[j] = np.sqrt(max(squares, 0.0))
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

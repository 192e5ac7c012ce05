"""Tie-averaged ranks and their products, from sorted words. Ranks are centred on zero."""

import numpy as np

from dfs.kernels.compiling import kernel, summing_kernel
from dfs.kernels.sorting import row_of, tied


@kernel
def centred_ranks(
    words: np.ndarray, present: np.ndarray, row_bits: int, weights: np.ndarray | None, ranks: np.ndarray
) -> None:
    """Fill `ranks`, in row order. A missing value gets the middle rank, 0."""
    for j in range(len(words)):
        packed, total = words[j], 0.0
        for i in range(present[j]):
            total += 1.0 if weights is None else weights[row_of(packed[i], row_bits)]
        start, below, run = 0, -total / 2, 0.0
        for i in range(present[j]):
            run += 1.0 if weights is None else weights[row_of(packed[i], row_bits)]
            if i + 1 == present[j] or not tied(packed[i], packed[i + 1], row_bits):
                for at in range(start, i + 1):
                    ranks[j, row_of(packed[at], row_bits)] = below + run / 2
                start, below, run = i + 1, below + run, 0.0
        for i in range(present[j], len(packed)):
            ranks[j, row_of(packed[i], row_bits)] = 0


@summing_kernel
def complete_rank_products(words: np.ndarray, row_bits: int, doubled: np.ndarray | None) -> np.ndarray:
    """Σx² and Σxy of the ranks of unweighted columns with nothing missing.

    A word's payload is the target's rank, doubled and counted from 0, or else a row to look up in `doubled`.
    """
    rows, sums = words.shape[1], np.empty((len(words), 2))
    for j in range(len(words)):
        packed, xy, tie_loss = words[j], 0.0, 0.0
        # A value's doubled rank is twice its position, less the ties before it, plus the ties after it. Those after
        # are settled as they come, so the loop has no branch to mispredict.
        before = np.int64(0)
        y_before = np.int64(0)
        previous = ~packed[0]
        for i in range(rows):
            same = -np.int64(tied(previous, packed[i], row_bits))
            before, y_before = before & same, y_before & same
            payload = row_of(packed[i], row_bits)
            y = np.int64(payload if doubled is None else doubled[payload]) - (rows - 1)
            xy += float((2 * i - before - (rows - 1)) * y + y_before)
            tie_loss += float(before * (before + 1))
            before = before + 1
            y_before = y_before + y
            previous = packed[i]
        sums[j, 0] = (float(rows) ** 3 - rows) / 12 - tie_loss / 4
        sums[j, 1] = xy / 4
    return sums


@kernel
def rank_target(words: np.ndarray, row_bits: int) -> tuple[np.ndarray, np.ndarray, float]:
    """For each row of a sorted column: how many distinct values lie below its own, and its rank from 0,
    doubled to make it whole. Last comes the sum of squares of the centred ranks."""
    places, doubled = np.empty(len(words), np.uint32), np.empty(len(words), np.uint32)
    start, place, squares = 0, 0, 0.0
    for i in range(len(words)):
        if i + 1 == len(words) or not tied(words[i], words[i + 1], row_bits):
            for at in range(start, i + 1):
                places[row_of(words[at], row_bits)] = place
                doubled[row_of(words[at], row_bits)] = start + i
            squares += (i + 1 - start) * ((start + i + 1 - len(words)) / 2) ** 2
            start, place = i + 1, place + 1
    return places, doubled, squares


@kernel
def weighted_rank_sums(
    values: np.ndarray,
    words: np.ndarray,
    present: np.ndarray,
    row_bits: int,
    places: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    repeats: np.ndarray,
    target_ranks: np.ndarray,
) -> np.ndarray:
    """Columns × (Σw, Σx², Σy², Σxy) × weightings, of the ranks of complete pairs.

    `repeats` is slices × weightings: several weightings share each scattered memory access.
    `places` are from `rank_target`, and `target_ranks` is scratch, distinct targets × weightings.
    """
    sums = np.empty((len(values), 4, repeats.shape[1]))
    of_target = np.empty((2, repeats.shape[1]))
    for j in range(len(values)):
        # Complete columns share the target's ranks.
        if j == 0 or min(present[j - 1], present[j]) < len(places):
            of_target = _weighted_target_ranks(values[j], places, weights, slices, repeats, target_ranks)
        xx, xy = _rank_products(
            words[j, : present[j]], row_bits, places, weights, slices, repeats, target_ranks, of_target[0]
        )
        for lane in range(repeats.shape[1]):
            sums[j, 0, lane] = of_target[0, lane]
            sums[j, 1, lane] = xx[lane]
            sums[j, 2, lane] = of_target[1, lane]
            sums[j, 3, lane] = xy[lane]
    return sums


@kernel
def _weighted_target_ranks(
    column: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    repeats: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """Fill `ranks`, distinct targets × weightings, over the rows where `column` is present. Returns Σw and Σy²."""
    lanes = repeats.shape[1]
    sums = np.zeros((2, repeats.shape[1]))
    ranks.fill(0.0)
    for row in range(len(column)):
        weight = (1.0 if weights is None else weights[row]) * (column[row] == column[row])
        place, each = places[row], slices[row]
        for lane in range(lanes):
            ranks[place, lane] += weight * repeats[each, lane]
    for place in range(len(ranks)):
        for lane in range(lanes):
            sums[0, lane] += ranks[place, lane]
    below = -sums[0] / 2
    for place in range(len(ranks)):
        for lane in range(lanes):
            run = ranks[place, lane]
            ranks[place, lane] = below[lane] + run / 2
            sums[1, lane] += run * ranks[place, lane] ** 2
            below[lane] += run
    return sums


@kernel
def _rank_products(
    packed: np.ndarray,
    row_bits: int,
    places: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    repeats: np.ndarray,
    target_ranks: np.ndarray,
    totals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Σx² and Σxy under each weighting, from the sorted words of a column's present values."""
    lanes = repeats.shape[1]
    below = -totals / 2
    xx = np.zeros(lanes)
    xy = np.zeros(lanes)
    run = np.zeros(lanes)
    run_y = np.zeros(lanes)
    # Looking rows up in a loop of their own keeps many of those cache misses in flight.
    near_places = np.empty(1024, np.uint32)
    near_slices = np.empty(1024, np.uint8)
    near_weights = np.empty(1024)
    for first in range(0, len(packed), 1024):
        count = min(1024, len(packed) - first)
        for k in range(count):
            row = row_of(packed[first + k], row_bits)
            near_places[k] = places[row]
            near_slices[k] = slices[row] if len(repeats) > 1 else 0
            near_weights[k] = 1.0 if weights is None else weights[row]
        for k in range(count):
            place = near_places[k]
            each = near_slices[k]
            weight = near_weights[k]
            i = first + k
            if i + 1 < len(packed) and tied(packed[i], packed[i + 1], row_bits):
                for lane in range(lanes):
                    run[lane] += weight * repeats[each, lane]
                    run_y[lane] += weight * repeats[each, lane] * target_ranks[place, lane]
                continue
            for lane in range(lanes):
                own = weight * repeats[each, lane]
                rank = below[lane] + (run[lane] + own) / 2
                xx[lane] += (run[lane] + own) * rank * rank
                xy[lane] += (run_y[lane] + own * target_ranks[place, lane]) * rank
                below[lane] += run[lane] + own
                run[lane] = run_y[lane] = 0.0
    return xx, xy

"""Tie-averaged ranks and their products, from sorted words. Ranks are centred on zero."""

import numpy as np

from dfs.kernels.compiling import inline, kernel, summing_kernel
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
    middle = (rows - 1) / 2
    for j in range(len(words)):
        packed = words[j]
        # Take every rank as untied, in a loop free of branches, and then correct for the ties.
        xx, xy = (float(rows) ** 3 - rows) / 12, 0.0
        for i in range(rows):
            xy += (i - middle) * (_doubled(packed[i], row_bits, doubled) - 2 * middle)
        start = 0
        while start < rows:
            end = _run_end(packed, start, rows, row_bits)
            if end - start > 1:
                xx -= (float(end - start) ** 3 - (end - start)) / 12
                for at in range(start, end):
                    xy += ((start + end - 1) / 2 - at) * (
                        _doubled(packed[at], row_bits, doubled) - 2 * middle
                    )
            start = end
        sums[j, 0], sums[j, 1] = xx, xy / 2
    return sums


@inline
def _doubled(word: np.uint64, row_bits: int, doubled: np.ndarray | None) -> float:
    payload = row_of(word, row_bits)
    return np.float64(np.int64(payload) if doubled is None else doubled[payload])


@inline
def _run_end(packed: np.ndarray, start: int, stop: int, row_bits: int) -> int:
    end = start + 1
    while end < stop and tied(packed[np.uint64(end - 1)], packed[np.uint64(end)], row_bits):
        end += 1
    return end


@kernel
def distinct_places(words: np.ndarray, row_bits: int) -> np.ndarray:
    """For each row of one sorted column, how many distinct values lie below its own."""
    places, place = np.empty(len(words), np.uint32), 0
    for i in range(len(words)):
        place += i > 0 and not tied(words[i - 1], words[i], row_bits)
        places[row_of(words[i], row_bits)] = place
    return places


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
    `places` are the target's `distinct_places`, and `target_ranks` is scratch, distinct targets × weightings.
    """
    sums, of_target = np.empty((len(values), 4, repeats.shape[1])), np.empty((2, repeats.shape[1]))
    for j in range(len(values)):
        if j == 0 or min(present[j - 1], present[j]) < len(
            places
        ):  # Complete columns share the target's ranks.
            of_target = _rank_target(values[j], places, weights, slices, repeats, target_ranks)
        xx, xy = _rank_products(
            words[j, : present[j]], row_bits, places, weights, slices, repeats, target_ranks, of_target[0]
        )
        for lane in range(repeats.shape[1]):
            sums[j, 0, lane], sums[j, 1, lane] = of_target[0, lane], xx[lane]
            sums[j, 2, lane], sums[j, 3, lane] = of_target[1, lane], xy[lane]
    return sums


@kernel
def _rank_target(
    column: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    repeats: np.ndarray,
    ranks: np.ndarray,
) -> np.ndarray:
    """Fill `ranks`, distinct targets × weightings, over the rows where `column` is present. Returns Σw and Σy²."""
    lanes, sums = repeats.shape[1], np.zeros((2, repeats.shape[1]))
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
    below, xx, xy, run, run_y = (
        -totals / 2,
        np.zeros(lanes),
        np.zeros(lanes),
        np.zeros(lanes),
        np.zeros(lanes),
    )
    # Looking rows up in a loop of their own keeps many of those cache misses in flight.
    near_places, near_slices, near_weights = (
        np.empty(1024, np.uint32),
        np.empty(1024, np.uint8),
        np.empty(1024),
    )
    for first in range(0, len(packed), 1024):
        count = min(1024, len(packed) - first)
        for k in range(count):
            row = row_of(packed[first + k], row_bits)
            near_places[k], near_slices[k] = places[row], slices[row] if len(repeats) > 1 else 0
            near_weights[k] = 1.0 if weights is None else weights[row]
        for k in range(count):
            place, each, weight, i = near_places[k], near_slices[k], near_weights[k], first + k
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

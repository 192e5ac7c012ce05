"""Tie-averaged ranks and their products, from sorted words. Ranks are centred on zero."""

import numpy as np

from dfs.kernels.compiling import inline, kernel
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


@kernel
def complete_rank_products(
    words: np.ndarray, present: np.ndarray, row_bits: int, target_ranks: np.ndarray, sums: np.ndarray
) -> None:
    """Σx² and Σxy of the ranks, for unweighted columns with nothing missing. Others are skipped."""
    rows = words.shape[1]
    for j in range(len(words)):
        if present[j] < rows:
            continue
        packed = words[j]
        # Take every rank as untied, in a loop free of branches that keeps many lookups in flight.
        xx, xy = (float(rows) ** 3 - rows) / 12, 0.0
        for i in range(rows):
            xy += (i - (rows - 1) / 2) * target_ranks[row_of(packed[i], row_bits)]
        i = 1
        while i < rows:
            start = i - 1
            while i < rows and tied(packed[i - 1], packed[i], row_bits):
                i += 1
            if i - start > 1:
                xx -= (float(i - start) ** 3 - (i - start)) / 12
                for at in range(start, i):
                    xy += ((start + i - 1) / 2 - at) * target_ranks[row_of(packed[at], row_bits)]
            i += 1
        sums[j, 1], sums[j, 3] = xx, xy


@inline
def _run_end(packed: np.ndarray, start: int, stop: int, row_bits: int) -> int:
    end = start + 1
    while end < stop and tied(packed[end - 1], packed[end], row_bits):
        end += 1
    return end


@kernel
def rank_products(
    values: np.ndarray,
    words: np.ndarray,
    present: np.ndarray,
    row_bits: int,
    chosen: np.ndarray,
    target_words: np.ndarray,
    weights: np.ndarray | None,
    slices: np.ndarray,
    slice_weights: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Σw, Σx², Σy² and Σxy of the ranks of the `chosen` columns' complete pairs.

    `slice_weights` is slices × weightings and `sums` is columns × 4 × weightings: several weightings
    share each scattered memory access, and none needs another sort.
    """
    rows, lanes = words.shape[1], slice_weights.shape[1]
    target_ranks = np.empty((rows, lanes))
    below, run, run_y = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for j in chosen:
        column, packed, total = values[j], words[j], np.zeros(len(slice_weights))
        for row in range(rows):
            if column[row] == column[row]:
                total[slices[row]] += 1.0 if weights is None else weights[row]
        for lane in range(lanes):
            sums[j, 0, lane] = sums[j, 1, lane] = sums[j, 2, lane] = sums[j, 3, lane] = 0.0
            for each in range(len(total)):
                sums[j, 0, lane] += total[each] * slice_weights[each, lane]
        for is_target in (True, False):
            order, stop = (target_words, rows) if is_target else (packed, present[j])
            squares, products = sums[j, 2 if is_target else 1], sums[j, 3]
            for lane in range(lanes):
                below[lane], run[lane], run_y[lane] = -sums[j, 0, lane] / 2, 0.0, 0.0
            start = 0
            while start < stop:
                end = _run_end(order, start, stop, row_bits)
                for at in range(start, end):
                    row = row_of(order[at], row_bits)
                    weight, each = 1.0 if weights is None else weights[row], slices[row]
                    if is_target:
                        weight *= column[row] == column[row]
                        for lane in range(lanes):
                            run[lane] += weight * slice_weights[each, lane]
                    else:
                        for lane in range(lanes):
                            run[lane] += weight * slice_weights[each, lane]
                            run_y[lane] += weight * slice_weights[each, lane] * target_ranks[row, lane]
                for at in range(start, end if is_target else 0):
                    row = row_of(order[at], row_bits)
                    for lane in range(lanes):
                        target_ranks[row, lane] = below[lane] + run[lane] / 2
                for lane in range(lanes):
                    rank = below[lane] + run[lane] / 2
                    squares[lane] += run[lane] * rank * rank
                    products[lane] += run_y[lane] * rank
                    below[lane] += run[lane]
                    run[lane] = run_y[lane] = 0.0
                start = end

"""Design effects of binned columns whose rows come in groups or periods."""

import numpy as np

from dfs.kernels.compiling import kernel


@kernel
def design_effects(
    codes: np.ndarray, sizes: np.ndarray, order: np.ndarray, ends: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """How many rows of a column are worth one independent row, given that its clusters move together.

    `order` lists the rows cluster by cluster, and `ends` is where each cluster stops. Per column, returns
    the variance of cluster totals over that of rows: averaged over the bins' indicators, and for the rank.
    Third comes the correlation of the rank's totals between one cluster and the next.
    """
    effects = np.ones((len(codes), 3))
    effects[:, 2] = 0
    for j in range(len(codes)):
        shares, squares, total = np.zeros(sizes[j]), np.zeros(sizes[j]), 0.0
        for i, code in enumerate(codes[j]):
            shares[code] += weights[i]
            squares[code] += weights[i] ** 2
            total += weights[i]
        ranks, below = np.empty(sizes[j]), -0.5
        bins_within = rank_within = 0.0
        for b in range(sizes[j]):
            shares[b] /= total
            ranks[b] = below + shares[b] / 2
            below += shares[b]
            if shares[b] > 0:
                bins_within += squares[b] * (1 / shares[b] - 1)
                rank_within += squares[b] * ranks[b] ** 2
        if rank_within > 1e-12 * total:
            bins_between, rank_between, neighbours = _between(codes[j], shares, ranks, order, ends, weights)
            effects[j, 0] = max(bins_between / bins_within, 1.0)
            effects[j, 1] = max(rank_between / rank_within, 1.0)
            effects[j, 2] = neighbours / rank_between if rank_between > 0 else 0.0
    return effects


@kernel
def _between(
    column: np.ndarray,
    shares: np.ndarray,
    ranks: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    weights: np.ndarray,
) -> tuple[float, float, float]:
    """Summed over clusters: squared totals of the indicators and of the rank, and neighbours' products."""
    inside, start = np.zeros(len(shares)), 0
    of_bins = of_rank = neighbours = previous = 0.0
    for end in ends:
        weight = rank_sum = 0.0
        for row in order[start:end]:
            inside[column[row]] += weights[row]
            weight += weights[row]
            rank_sum += weights[row] * ranks[column[row]]
        for row in order[start:end]:
            of_bins += inside[column[row]] ** 2 / shares[column[row]]
            inside[column[row]] = 0.0
        of_bins -= weight**2
        of_rank += rank_sum**2
        neighbours += rank_sum * previous
        start, previous = end, rank_sum
    return of_bins, of_rank, neighbours

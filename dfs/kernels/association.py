"""Count tables of pairs of binned columns, and what mutual information and chi-squared need of them."""

from functools import cache

import numpy as np

from dfs.kernels.compiling import inline, kernel

ASSOCIATION = np.dtype(
    [
        (name, np.float64)
        for name in (
            "weight",
            "information",  # Plug-in mutual information, in nats.
            "chance",  # What `information` would be, on average, if the two were independent.
            "phi2",  # Chi-squared over the weight.
            "bins",
            "other_bins",
            "other_entropy",
            "rarest",  # The smallest expected share of a cell.
        )
    ]
)
_LOG_MEANS = np.linspace(-20.0, 5.0, 1001)


def associate(
    codes: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    other: np.ndarray,
    weights: np.ndarray | None,
    evidence: np.ndarray,
) -> np.ndarray:
    """One record for each `chosen` column of `codes` against the uint16 codes `other`.

    `evidence` gives, per chosen column, the independent rows that one unit of weight is worth.
    """
    records = np.zeros((len(chosen), ASSOCIATION.itemsize // 8))
    _associate(codes, sizes, chosen, other, int(other.max()) + 1, weights, evidence, _poisson_bias(), records)
    return records.view(ASSOCIATION)[:, 0]


def count_pairs(codes: np.ndarray, other: np.ndarray, weights: np.ndarray | None, counts: np.ndarray) -> None:
    """Add to the table `counts`, for rows that come a batch at a time."""
    _count(codes, other.astype(np.uint16, copy=False), weights, counts)


def describe_counts(tables: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """The records that `associate` gives, from finished tables."""
    records = np.zeros((len(tables), ASSOCIATION.itemsize // 8))
    for table, rows_per_weight, record in zip(tables, evidence, records, strict=True):
        _describe(table, rows_per_weight, _poisson_bias(), record)
    return records.view(ASSOCIATION)[:, 0]


@cache
def _poisson_bias() -> np.ndarray:
    """E[c log(c / m)] for a Poisson count c of mean m. The usual ½ a cell holds only for large m."""
    counts, log_means = np.arange(1.0, 300.0), _LOG_MEANS[:, None]
    log_counts = np.log(counts)
    chances = np.exp(counts * log_means - np.exp(log_means) - log_counts.cumsum())
    return (chances * counts * (log_counts - log_means)).sum(axis=1)


@inline
def _bias(log_mean: float, table: np.ndarray) -> float:
    at = max(log_mean - _LOG_MEANS[0], 0.0) / (_LOG_MEANS[1] - _LOG_MEANS[0])
    if at >= len(table) - 1:
        return 0.5
    return table[int(at)] + (at - int(at)) * (table[int(at) + 1] - table[int(at)])


@kernel
def _associate(
    codes: np.ndarray,
    sizes: np.ndarray,
    chosen: np.ndarray,
    other: np.ndarray,
    other_size: int,
    weights: np.ndarray | None,
    evidence: np.ndarray,
    bias: np.ndarray,
    records: np.ndarray,
) -> None:
    for k, j in enumerate(chosen):
        counts = np.zeros((sizes[j], other_size))
        _count(codes[j], other, weights, counts)
        _describe(counts, evidence[k], bias, records[k])


@kernel
def _count(column: np.ndarray, other: np.ndarray, weights: np.ndarray | None, counts: np.ndarray) -> None:
    if weights is not None:
        for i in range(len(column)):
            counts[column[i], other[i]] += weights[i]
        return
    # Whole numbers add faster, and two tables let a run of equal values proceed without waiting on itself.
    width = np.uint64(counts.shape[1])
    even, odd = np.zeros(counts.size, np.uint32), np.zeros(counts.size, np.uint32)
    for i in range(len(column) // 2):
        even[column[2 * i] * width + other[2 * i]] += 1
        odd[column[2 * i + 1] * width + other[2 * i + 1]] += 1
    if len(column) % 2:
        counts[column[-1], other[-1]] += 1
    for a in range(counts.shape[0]):
        for b in range(counts.shape[1]):
            counts[a, b] += np.float64(even[a * counts.shape[1] + b]) + odd[a * counts.shape[1] + b]


@kernel
def _describe(counts: np.ndarray, evidence: float, bias: np.ndarray, record: np.ndarray) -> None:
    down, across, total = np.zeros(counts.shape[0]), np.zeros(counts.shape[1]), 0.0
    for a in range(len(down)):
        for b in range(len(across)):
            down[a], across[b], total = down[a] + counts[a, b], across[b] + counts[a, b], total + counts[a, b]
    log_rows, log_across = np.log(total * evidence), np.empty(len(across))
    information, phi2, entropy, chance = 0.0, 0.0, 0.0, _bias(log_rows, bias) if total else 0.0
    bins, other_bins, least, other_least = 0, 0, total, total
    for b in range(len(across)):
        if across[b] > 0:
            log_across[b], other_bins, other_least = (
                np.log(across[b] / total),
                other_bins + 1,
                min(other_least, across[b]),
            )
            entropy -= across[b] / total * log_across[b]
            chance -= _bias(log_rows + log_across[b], bias)
    for a in range(len(down)):
        if down[a] == 0:
            continue
        log_down, bins, least = np.log(down[a] / total), bins + 1, min(least, down[a])
        chance -= _bias(log_rows + log_down, bias)
        for b in range(len(across)):
            if across[b] > 0:
                expected = down[a] * across[b] / total
                phi2 += (counts[a, b] - expected) ** 2 / expected
                chance += _bias(log_rows + log_down + log_across[b], bias)
                if counts[a, b] > 0:
                    information += counts[a, b] * np.log(counts[a, b] / expected)
    record[0], record[1], record[2] = (
        total,
        max(information, 0.0) / total,
        max(chance, 0.0) / (total * evidence),
    )
    record[3], record[4], record[5], record[6] = phi2 / total, bins, other_bins, entropy
    record[7] = least * other_least / total**2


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
        column, shares, squares, total = codes[j], np.zeros(sizes[j]), np.zeros(sizes[j]), 0.0
        for i in range(len(column)):
            shares[column[i]] += weights[i]
            squares[column[i]] += weights[i] ** 2
            total += weights[i]
        ranks, inside, below = np.empty(sizes[j]), np.zeros(sizes[j]), -0.5
        for b in range(sizes[j]):
            shares[b] /= total
            ranks[b], below = below + shares[b] / 2, below + shares[b]
        bins_between = rank_between = neighbours = previous = 0.0
        start = 0
        for end in ends:
            weight, rank_sum = 0.0, 0.0
            for row in order[start:end]:
                inside[column[row]] += weights[row]
                weight, rank_sum = weight + weights[row], rank_sum + weights[row] * ranks[column[row]]
            for row in order[start:end]:
                bins_between += inside[column[row]] ** 2 / shares[column[row]]
                inside[column[row]] = 0.0
            bins_between -= weight**2
            rank_between += rank_sum**2
            neighbours += rank_sum * previous
            start, previous = end, rank_sum
        bins_within, rank_within = 0.0, 0.0
        for b in range(sizes[j]):
            if shares[b] > 0:
                bins_within += squares[b] * (1 / shares[b] - 1)
                rank_within += squares[b] * ranks[b] ** 2
        if rank_within > 1e-12 * total:
            effects[j, 0] = max(bins_between / bins_within, 1.0)
            effects[j, 1] = max(rank_between / rank_within, 1.0)
            effects[j, 2] = neighbours / rank_between if rank_between > 0 else 0.0
    return effects

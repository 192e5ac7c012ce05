"""Intervals for ranks. Rank 1 is the best, so the low end is the hopeful one."""

import numpy as np

from dfs.methods.base import Scores


def ranks_of(scores: Scores) -> np.ndarray:
    ranks = np.empty(len(scores.score), np.int32)
    ranks[scores.order()] = np.arange(1, len(ranks) + 1)
    return ranks


def ranks_from_bounds(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """A column is surely behind those whose intervals lie wholly above its own, and ahead of those below.

    Replicates' own ranks would not do: the luckiest of many equal columns leads in most of them.
    """
    lows, highs = np.sort(low[~np.isnan(low)]), np.sort(high[~np.isnan(high)])
    ahead = len(lows) - np.searchsorted(lows, high, side="right")
    behind = np.searchsorted(highs, low, side="left")
    return np.stack([1 + ahead, len(highs) - behind])


def ranks_from_replicates(
    own: np.ndarray, replicates: np.ndarray, level: float, stretch: float
) -> np.ndarray:
    """For an order of picking or dropping, which the scores do not give: the replicates' range, stretched."""
    best = np.quantile(replicates, (1 - level) / 2, axis=0, method="lower")
    worst = np.quantile(replicates, (1 + level) / 2, axis=0, method="higher")
    # Ranks crowd together further down, so they are stretched by ratio.
    return np.round(own * (np.stack([best, worst]) / own) ** stretch)

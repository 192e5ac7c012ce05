"""Answers that let a rehearsal go on without data. None of them leads to a refusal that data would not."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dfs.engine import Held, Job
from dfs.kernels.binning import MOST_LEVELS, Quantiles, find_bins
from dfs.kernels.trends import TREND
from dfs.summaries.bins import Bins
from dfs.summaries.evidence import DesignEffects
from dfs.summaries.long_counts import PairCounts
from dfs.summaries.magnitudes import Magnitudes
from dfs.summaries.profile import LEVELS, Levels, Trend
from dfs.summaries.projections import Spreads
from dfs.table.dataset import View

UNKNOWN: Any = object()


def assumed_summary(summary: Any, view: View) -> Any:
    """As for columns that all vary, are finite and have the fewest levels."""
    count = len(view)
    match summary:
        case Trend():
            return _records(count, TREND, varies=1)
        case Magnitudes():
            return np.zeros((count, 4))
        case Levels():
            levels = _records(count, LEVELS, distinct=2, present=view.dataset.rows)
            levels["common"].fill(np.zeros(1))
            return levels
        case DesignEffects() | Spreads():
            return np.ones((count, 2))
        case Bins():
            return _bins(summary.quantiles, view.categorical)
        case PairCounts():
            return np.ones((len(summary.pairs), *summary.shape))
    return UNKNOWN


def assumed_results(jobs: Sequence[Job], held: bool) -> Any:
    results = [Held(None) if held else _assumed_result(job) for job in jobs]
    return UNKNOWN if any(each is UNKNOWN for each in results) else results


def _assumed_result(job: Job) -> Any:
    match job.function.__name__:
        case "_clipping":
            return None
        case "_target_bins":
            return _bins(job.arguments[-1], np.zeros(1, bool))
    return UNKNOWN


def _records(count: int, dtype: np.dtype, **values: Any) -> np.ndarray:
    records = np.zeros(count, dtype)
    for name, value in values.items():
        records[name] = value
    return records


def _bins(quantiles: Quantiles, categorical: np.ndarray) -> np.ndarray:
    bins = find_bins(np.zeros((1, 1)), np.zeros(1, bool), None, quantiles).repeat(len(categorical))
    bins["count"] = np.where(categorical, MOST_LEVELS, len(quantiles.cuts))
    return bins

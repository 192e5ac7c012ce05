"""Small tables with a known signal."""

import numpy as np

from dfs.models import Data, Sample


def split(values, target, classes, levels=None, weights=None):
    """Training, stopping and test rows: the first half and two quarters."""
    levels = np.zeros(len(values), np.int64) if levels is None else np.asarray(levels)
    sample = Sample(np.ascontiguousarray(values), levels, np.asarray(target, np.float64), weights, classes)
    parts = np.split(np.arange(len(target)), [len(target) // 2, len(target) * 3 // 4])
    return [Data(sample, rows, np.arange(len(values))) for rows in parts]


def messy(classes, rows=600, seed=0, dtype=np.float64, weighted=False, infinite=True, levels=6):
    """Columns 0 (gaps), 1 (infinities) and 2 (categorical) matter. 3 and 4 are noise, 5 is constant."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(6, rows))
    values[2], values[5] = random.integers(levels, size=rows), 0.1
    signal = values[0] + values[1] + 2 * (values[2] % 2) + 0.3 * random.normal(size=rows)
    values[0, random.random(rows) < 0.1] = values[2, random.random(rows) < 0.05] = np.nan
    if infinite:
        values[1] = np.where(np.abs(values[1]) > 2, values[1] * np.inf, values[1])
    target = np.argsort(np.argsort(signal)) * classes // rows if classes else signal
    weights = random.integers(3, size=rows).astype(np.float64) if weighted else None
    return split(values.astype(dtype), target, classes, [0, 0, levels, 0, 0, 0], weights)


def singles(data):
    return list(np.arange(len(data.columns))[:, None])


def fit(model, train, stop, seed=0):
    return model.fit(train, stop if model.stops_early else None, seed)

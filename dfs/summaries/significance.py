"""Which of many p-values to believe."""

import numpy as np


def discoveries(p_values: np.ndarray, rate: float) -> np.ndarray:
    """The Benjamini–Hochberg mask at a false discovery rate. NaN is no test."""
    rising = np.sort(p_values[~np.isnan(p_values)])
    passing = rising[rising <= rate * np.arange(1, len(rising) + 1) / max(len(rising), 1)]
    return p_values <= passing.max(initial=-1.0)

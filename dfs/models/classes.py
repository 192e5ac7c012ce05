"""What the classes of the training rows mean for a fit."""

import numpy as np

from dfs.models.base import Data


def informative_rows(data: Data) -> np.ndarray:
    """Which rows limit what can be learnt: those outside the commonest class, if any, otherwise all."""
    if data.sample.classes:
        outside = data.target != np.bincount(data.target.astype(np.intp)).argmax()
        if outside.any():
            return outside
    return np.ones(len(data.rows), np.bool_)


class SeenClasses:
    """Estimators know only the classes that they were trained on; predictions must cover them all."""

    def __init__(self, train: Data) -> None:
        self.count = train.sample.classes
        self.seen = np.unique(train.target).astype(np.intp)

    def relabel(self, target: np.ndarray) -> np.ndarray:
        """Number the seen classes without gaps, as XGBoost demands."""
        return np.searchsorted(self.seen, target)

    def widen(self, chances: np.ndarray) -> np.ndarray:
        """Rows × all classes, from rows × seen classes."""
        if len(self.seen) == self.count:
            return chances
        widened = np.zeros((len(chances), self.count))
        widened[:, self.seen] = chances
        return widened

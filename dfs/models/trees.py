"""A fitted tree ensemble, served by the tree kernels whichever library grew it."""

import numpy as np

from dfs.models.base import Data, Fitted, Units
from dfs.models.ensemble import Ensemble
from dfs.models.links import Link


class FittedTrees(Fitted):
    """Predicts `link(base + sum of leaf values)`, with one `base` per output."""

    def __init__(self, ensemble: Ensemble, base: np.ndarray, link: Link, columns: int) -> None:
        self.ensemble = ensemble.with_exact_sums()
        self.base = base
        self.link = link
        self.columns = columns

    def predict(self, matrix: np.ndarray) -> np.ndarray:
        return self.link(self.ensemble.sums(matrix, np.zeros(len(self.base))) + self.base[:, None])

    def importance(self) -> np.ndarray:
        column = self.ensemble.nodes["column"]
        return np.bincount(column + 1, self.ensemble.gains, self.columns + 1)[1:].astype(np.float64)

    def shap(self, test: Data, units: Units) -> np.ndarray:
        raise NotImplementedError

"""`shap`."""

from dataclasses import dataclass

import numpy as np

from dfs.methods.model_based import ModelMethod
from dfs.models import Units
from dfs.notes import Note
from dfs.refits import Gauge, Trials
from dfs.refits.fits import Fit


@dataclass(frozen=True)
class MeanShap(Gauge):
    def read(self, fit: Fit, units: Units) -> np.ndarray:
        return fit.fitted.shap(fit.judged, units)


@dataclass(frozen=True)
class Shap(ModelMethod):
    """Mean |SHAP value| on held-out rows, averaged over classes. Exact for trees and linear models."""

    name = "shap"

    @property
    def gauge(self) -> Gauge:
        return MeanShap()

    def notes(self, trials: Trials) -> list[Note]:
        message = (
            f"SHAP values of {trials.model.name} are exact only if it is a linear or tree model. "
            "Otherwise the shap package estimates them against 32 background rows."
        )
        return [] if trials.model.knows_shap else [Note("approximate", message)]

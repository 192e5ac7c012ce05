"""`model_importance`."""

from dataclasses import dataclass

import numpy as np

from dfs.methods.model_based import ModelMethod
from dfs.models import Units
from dfs.notes import Note
from dfs.refits import Gauge, Trials
from dfs.refits.fits import Fit
from dfs.refits.on_moments import LinearFit
from dfs.summaries.least_squares import standardised_effects


@dataclass(frozen=True)
class OwnImportance(Gauge):
    needs_rows = False

    def read(self, fit: Fit, units: Units) -> np.ndarray:
        importance = fit.fitted.importance()
        return np.array([importance[unit].sum() for unit in units], np.float64)

    def read_linear(self, fit: LinearFit, units: Units) -> np.ndarray:
        return standardised_effects(fit.trained_on, fit.solution.coefficients, units)


@dataclass(frozen=True)
class ModelImportance(ModelMethod):
    """The model's own importance: gain, impurity, `feature_importances_` or standardised `coef_`."""

    name = "model_importance"

    @property
    def gauge(self) -> Gauge:
        return OwnImportance()

    def notes(self, trials: Trials) -> list[Note]:
        message = (
            "A model's own importance comes from its training rows. With trees it is biased towards columns of "
            "many distinct values, such as ids; permutation is not."
        )
        return [] if trials.model.name == "linear" else [Note("biased_importance", message)]

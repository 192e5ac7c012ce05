"""Models and metrics. LightGBM, scikit-learn and shap are imported only when used."""

from dfs.models.base import Data, Fitted, Model, Sample, Units
from dfs.models.metrics import Metric, resolve_metric
from dfs.models.resolving import resolve_model

__all__ = ["Data", "Fitted", "Metric", "Model", "Sample", "Units", "resolve_metric", "resolve_model"]

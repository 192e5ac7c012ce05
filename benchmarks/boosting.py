"""The default `boosted` model as a LightGBM estimator, so that peers fit what dfs fits."""

from collections.abc import Sequence

import lightgbm
import numpy as np
from scipy.stats import entropy
from sklearn.base import BaseEstimator, ClassifierMixin

from dfs.models.boosted import NEGLIGIBLE_GAIN
from dfs.models.boosted_settings import defaults, objective


def fit_like_boosted(
    values: np.ndarray, target: np.ndarray, classes: int, text: Sequence[int] = (), threads: int = 2
):
    """Keeps a fifth of the rows for early stopping."""
    cut = len(target) * 4 // 5
    informative = cut - np.bincount(target[:cut]).max() if classes else cut
    settings = defaults(cut, informative, values.shape[1], rough=False) | objective(classes)
    rounds, patience = settings.pop("num_iterations"), settings.pop("early_stopping_round")
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    del settings["num_threads"]
    constant_loss = entropy(np.bincount(target[:cut])) if classes else target[:cut].var()
    return kind(n_estimators=rounds, n_jobs=threads, **settings).fit(
        values[:cut],
        target[:cut],
        eval_X=values[cut:],
        eval_y=target[cut:],
        categorical_feature=list(text),
        callbacks=[
            lightgbm.early_stopping(patience, verbose=False, min_delta=NEGLIGIBLE_GAIN * constant_loss)
        ],
    )


class LikeBoosted(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.model_ = fit_like_boosted(np.asarray(X), np.asarray(y), len(self.classes_))
        return self

    def predict_proba(self, X):
        return self.model_.predict_proba(np.asarray(X))

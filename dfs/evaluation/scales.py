"""The scale on which each method's interval is built.

A score that is folded, squared or clipped at 0 is far from normal just where it matters, among the useless
columns. So the interval is made for a pivot, which is close to normal and does not grow with the rows, and
its ends are then turned into scores.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dfs.methods import (
    Chi2,
    DropColumn,
    FTest,
    Method,
    ModelImportance,
    Mrmr,
    MutualInfo,
    Ols,
    Pca,
    Pearson,
    Permutation,
    Shap,
    Spearman,
)
from dfs.methods.base import Scores
from dfs.methods.counts import cramers_v
from dfs.scans import gather, scan
from dfs.summaries.count_tables import count_tables
from dfs.summaries.moments import ClassMoments, PairMoments, correlation
from dfs.table.dataset import View

WORKING = "_"
"""Starts the names of the fields that only a scale reads."""
# A copy of the target has an infinite F, and needs a finite pivot.
_LEAST_UNEXPLAINED = 1e-13
_LARGEST_F = 1e100


@dataclass(frozen=True)
class Scale:
    """The score is its own pivot."""

    least: float = -np.inf
    most: float = np.inf

    def revealing(self, method: Method) -> Method:
        """The same method, leaving among its fields whatever the pivot needs."""
        return method

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return scores.score

    def bounds(self, estimate: Scores, view: View, error: np.ndarray, t: float) -> np.ndarray:
        """Low and high × columns, from the pivot's standard error."""
        ends = self._as_scores(self._ends(estimate, view, error, t), estimate, view)
        low, high = ends.clip(self.least, self.most)
        return np.stack([np.minimum(low, estimate.score), np.maximum(high, estimate.score)])

    def _ends(self, estimate: Scores, view: View, error: np.ndarray, t: float) -> np.ndarray:
        return self.pivot(estimate, view) + np.stack([-t * error, t * error])

    def _as_scores(self, pivots: np.ndarray, estimate: Scores, view: View) -> np.ndarray:
        return pivots

    def _dimensions(self, estimate: Scores, view: View) -> Any:
        """How many squared effects add up to the score."""
        return 1


class _Length(Scale):
    """The score rises with the size of a signed number, or with the length of a vector."""

    def _ends(self, estimate: Scores, view: View, error: np.ndarray, t: float) -> np.ndarray:
        size = np.abs(self.pivot(estimate, view))
        # Noise in every further dimension can only lengthen a vector.
        by_chance = (self._dimensions(estimate, view) - 1) * error**2
        shortest = np.sqrt(((size - t * error).clip(0) ** 2 - by_chance).clip(0))
        return np.stack([shortest, size + t * error])


class _Correlation(_Length):
    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return scores.fields["statistic"]


class _Coefficient(_Length):
    """A categorical column's effect is already corrected for chance, as a variance."""

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        signs = np.sign(scores.fields["statistic"]) if view.dataset.plan.classes <= 2 else 1
        return np.where(view.categorical, scores.score**2, signs * scores.score)

    def _dimensions(self, estimate: Scores, view: View) -> Any:
        return np.where(view.categorical, 1, _contrasts(view))

    def _as_scores(self, pivots: np.ndarray, estimate: Scores, view: View) -> np.ndarray:
        return np.where(view.categorical, np.sqrt(pivots), pivots)


class _EffectSize(_Length):
    """F is Cohen's f, squared, times a number that grows with the rows."""

    def revealing(self, method: Method) -> Method:
        return _FTestWithEffect()

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return scores.fields["_effect"]

    def _dimensions(self, estimate: Scores, view: View) -> Any:
        return _contrasts(view)

    def _as_scores(self, pivots: np.ndarray, estimate: Scores, view: View) -> np.ndarray:
        return pivots**2 * estimate.fields["_freedom"]


class _Information(_Length):
    """The root of the plug-in value, which is never clipped. Chance is taken off the ends."""

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return np.sqrt(scores.fields["statistic"])

    def _as_scores(self, pivots: np.ndarray, estimate: Scores, view: View) -> np.ndarray:
        return pivots**2 - (estimate.fields["statistic"] - estimate.score)


class _Association(_Length):
    """Phi, which is never clipped. The ends get the correction that makes V of it."""

    def revealing(self, method: Method) -> Method:
        return _Chi2WithCounts(**vars(method))

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return np.sqrt(scores.fields["_phi2"])

    def _as_scores(self, pivots: np.ndarray, estimate: Scores, view: View) -> np.ndarray:
        counts: Any = {name.removeprefix(WORKING): values for name, values in estimate.fields.items()}
        return cramers_v(counts | {"phi2": pivots**2}, counts["evidence"])


class _Square(Scale):
    """The score grows as the square of an effect, and its error grows with it.

    An estimate that came out low by luck therefore has too small an error, and its upper end must reach further.
    """

    def _ends(self, estimate: Scores, view: View, error: np.ndarray, t: float) -> np.ndarray:
        score = self.pivot(estimate, view)
        # The effect's own variance, v, from error² = 4 × score × v + 4 × v².
        variance = (np.hypot(score.clip(0), error) - score.clip(0)) / 2
        by_chance = (self._dimensions(estimate, view) - 1) * variance
        return np.stack([score - t * error - by_chance, score + t * error + t**2 * variance])


class _Communality(_Square):
    """`pca`'s score sums squared loadings over the components kept."""

    def _dimensions(self, estimate: Scores, view: View) -> Any:
        return max(estimate.details["components"], 1)


class _PerRow(_Square):
    """For a score in units of F, which grows with the rows that a replicate keeps."""

    def pivot(self, scores: Scores, view: View) -> np.ndarray:
        return scores.score.clip(max=_LARGEST_F) / np.mean(view.slices.repeats)


def scale_of(method: Method) -> Scale:
    match method:
        case Spearman() | Pearson():
            return _Correlation(0, 1)
        case Ols():
            return _Coefficient(0)
        case Pca():
            return _Communality(0, 1 if method.standardize else np.inf)
        case FTest():
            return _EffectSize(0)
        case MutualInfo():
            return _Information(0)
        case Chi2():
            return _Association(0, 1)
        case Mrmr():
            least = 0 if (method.scheme or method.measure) in ("quotient", "f_test") else -np.inf
            return {"mutual_info": _Square, "f_test": _PerRow}.get(method.measure, Scale)(least)
        case Permutation() | DropColumn():
            return _Square()
        case ModelImportance():
            return _Square(0)
        case Shap():
            return Scale(0)
    return Scale()


def _contrasts(view: View) -> int:
    return max(view.dataset.plan.classes - 1, 1)


class _FTestWithEffect(FTest):
    async def score(self, view: View) -> Scores:
        classes = view.dataset.plan.classes
        moments = PairMoments() if classes <= 2 else ClassMoments(classes)
        scores, sums = await gather(super().score(view), scan(moments, view))
        if classes <= 2:
            terms = 1
            r = correlation(sums)
        else:
            _, present, between, within = sums.T
            terms = np.maximum(present - 1, 1)
            r = np.sqrt(between / np.where(between > 0, between + within, 1))
        scores.fields["_effect"] = r / np.sqrt(np.maximum(1 - r**2, _LEAST_UNEXPLAINED))
        scores.fields["_freedom"] = (sums[:, 0] - terms - 1) / terms
        return scores


class _Chi2WithCounts(Chi2):
    async def score(self, view: View) -> Scores:
        scores, (counts, evidence) = await gather(super().score(view), count_tables(view, self.bins))
        scores.fields |= {WORKING + name: counts[name] for name in ("phi2", "weight", "bins", "other_bins")}
        scores.fields["_evidence"] = evidence.typical
        return scores

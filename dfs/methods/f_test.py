"""`f_test`."""

from dataclasses import dataclass

import numpy as np

from dfs.methods.base import Scores, leak_notes
from dfs.methods.correlations import NormalTheory, variance_p_values
from dfs.scans import gather, scan
from dfs.summaries.evidence import column_evidence
from dfs.summaries.magnitudes import check_for_sums
from dfs.summaries.moments import ClassMoments, PairMoments, correlation
from dfs.table.dataset import View


@dataclass(frozen=True)
class FTest(NormalTheory):
    """ANOVA's F for classes and the regression F otherwise, over complete pairs, from one pass."""

    name = "f_test"
    takes_categorical = signed = False

    async def score(self, view: View) -> Scores:
        (weight, terms, explained), evidence, notes = await gather(
            _explained(view), column_evidence(view), check_for_sums(view)
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            f = np.where(
                explained > 1 - 1e-13, np.inf, explained / (1 - explained) * (weight - terms - 1) / terms
            )
        f[weight <= terms + 1] = np.nan  # No freedom is left to measure noise.
        fields = {
            "statistic": f.copy(),
            "p_value": variance_p_values(explained, terms, weight * evidence.worst),
        }
        return Scores(f, fields, notes=notes + leak_notes(view, explained, weight))


async def _explained(view: View) -> tuple[np.ndarray, np.ndarray | int, np.ndarray]:
    """Per column: Σw, the degrees of freedom that the target spends, and the share of variance they explain."""
    if view.dataset.plan.classes <= 2:  # For two classes, ANOVA is the regression on their indicator.
        sums = await scan(PairMoments(), view)
        return sums[:, 0], 1, correlation(sums) ** 2
    weight, classes, between, within = (await scan(ClassMoments(view.dataset.plan.classes), view)).T
    total = np.where((between + within > 0) & (classes > 1), between + within, np.nan)
    return weight, classes - 1, np.minimum(between / total, 1.0)

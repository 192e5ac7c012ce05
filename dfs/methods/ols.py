"""`ols`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dfs.engine import Job
from dfs.errors import listing
from dfs.methods.base import NEARLY_PERFECT, Method, Scores, leak_note, no_scores
from dfs.notes import Note
from dfs.scans import compute, gather, scan
from dfs.summaries.comoments import Products
from dfs.summaries.design import Design, plan_design, require_narrow
from dfs.summaries.evidence import column_evidence
from dfs.summaries.least_squares import Solution, solve
from dfs.summaries.profile import infinity_notes, statuses
from dfs.table.dataset import Dataset, Evidence, View

_MOST_TERMS = 8000


@dataclass(frozen=True)
class Ols(Method):
    """|Standardised coefficient| in one least-squares fit of all columns, from one pass.

    Classes are one-vs-rest indicators, and a categorical column is scored by the spread of its fitted
    effect. Missing numbers take the mean.
    """

    name = "ols"
    has_p_values = reranks = True

    def check(self, dataset: Dataset) -> None:
        super().check(dataset)
        require_narrow(len(dataset.columns), "ols", _MOST_TERMS)

    async def score(self, view: View) -> Scores:
        status, (design, products), evidence, notes = await gather(
            statuses(view), _products(view), column_evidence(view), infinity_notes(view)
        )
        usable = status == "ok"
        if not usable.any():
            return (await no_scores()).spread(usable, status)
        view, evidence = view.narrowed(usable), Evidence(evidence.typical[usable], evidence.worst[usable])
        terms = design.terms_of(view.columns)
        owners = np.searchsorted(view.columns, design.owners[terms[: -design.summary.targets]])
        [fit] = await compute(
            [Job(_Fit.of, products, terms, owners, evidence, view.evidence.worst)], "Solving"
        )
        scores = fit.scores(view)
        scores.notes += notes + design.notes
        return scores.spread(usable, status)


async def _products(view: View) -> tuple[Design, Products | None]:
    design = await plan_design(view, "ols", _MOST_TERMS)
    return design, await scan(design.summary, design.view) if len(design.view) else None


@dataclass(frozen=True, eq=False)
class _Fit:
    fields: dict[str, np.ndarray]
    score: np.ndarray
    intercepts: np.ndarray
    explained: float
    tangled: np.ndarray
    leaking: np.ndarray

    @classmethod
    def of(
        cls, products: Products, terms: np.ndarray, owners: np.ndarray, evidence: Evidence, overall: float
    ) -> "_Fit":
        centred, count = products.centred()[np.ix_(terms, terms)], len(owners)
        solution, spreads = solve(centred, count), centred.diagonal()[count:]
        residual = centred[count:, count:] - centred[count:, :count] @ solution.coefficients
        freedom = products.weight * overall - solution.rank - 1
        tested = [
            _test(members, centred, solution, residual, freedom, evidence.worst[column] / overall)
            for column, members in enumerate(
                np.split(np.argsort(owners, kind="stable"), np.bincount(owners).cumsum()[:-1])
            )
        ]
        score, statistic, error, f, terms_tested = np.array(tested).T
        freedom = np.minimum(freedom, products.weight * evidence.worst - 2)
        means = np.nan_to_num(products.origins + products.offsets)[terms]
        return cls(
            {"statistic": statistic, "std_error": error, "p_value": _p_values(f, terms_tested, freedom)},
            score,
            means[count:] - means[:count] @ solution.coefficients,
            float(1 - residual.trace() / spreads.sum()),
            np.unique(owners[solution.tangled]),
            _leaking(centred, owners, score),
        )

    def scores(self, view: View) -> Scores:
        real, notes = view.columns < view.dataset.real_columns, []
        if names := view.narrowed(self.tangled[real[self.tangled]]).names:
            message = (
                f"{listing(names)} are collinear, or nearly collinear, so their separate coefficients mean little: "
                "ols gives the solution of least norm. Exclude the redundant ones, or rank by mrmr."
            )
            notes.append(Note("collinear", message, names))
        if len(self.leaking):
            notes.append(
                leak_note(view.narrowed(self.leaking).names, "together" if len(self.leaking) > 1 else "alone")
            )
        intercept: Any = self.intercepts.tolist() if len(self.intercepts) > 1 else float(self.intercepts[0])
        return Scores(
            self.score, self.fields, details={"intercept": intercept, "r2": self.explained}, notes=notes
        )


def _test(
    members: np.ndarray,
    centred: np.ndarray,
    solution: Solution,
    residual: np.ndarray,
    freedom: float,
    share: float,
) -> tuple[float, ...]:
    """One column's score, coefficient, standard error, F and number of coefficients tested."""
    alone, members = len(members) == 1, members[centred.diagonal()[members] > 0]
    spreads = centred.diagonal()[len(solution.coefficients) :]
    present = np.flatnonzero(spreads > 0)
    if not len(members) or not len(present):
        return (np.nan,) * 5
    block, beta = np.ix_(members, members), solution.coefficients[np.ix_(members, present)]
    noise = residual[np.ix_(present, present)] / (freedom * share if freedom > 0 else np.nan)
    effects = (beta * (centred[block] @ beta)).sum(axis=0)
    if len(members) > 1:  # Many levels explain some variance by chance alone.
        by_chance = (centred[block] * solution.inverse[block]).sum() * (1 - 1 / len(members))
        effects = np.maximum(effects - by_chance * np.nan_to_num(noise.diagonal()), 0)
    effects = effects / spreads[present]
    strongest, free = effects.argmax(), max(len(present) - 1, 1)  # The last class's indicator adds nothing.
    error = np.sqrt(max(noise[strongest, strongest], 0) * solution.inverse[block][0, 0])
    wald = np.nan
    if freedom > 0:
        spanned = beta[:, :free].T @ _inverse(solution.inverse[block]) @ beta[:, :free]
        floor = np.diag(spreads[present[:free]]) * 1e-16 / freedom  # An exact fit leaves only rounding.
        wald = (spanned * _inverse(noise[:free, :free] + floor)).sum()
    shown = (beta[0, strongest], error) if alone else (np.nan, np.nan)
    return np.sqrt(effects.mean()), *shown, wald / (len(members) * free), len(members) * free


def _inverse(matrix: np.ndarray) -> np.ndarray:
    return (
        1 / np.maximum(np.abs(matrix), 1e-300) if len(matrix) == 1 else np.linalg.pinv(matrix, hermitian=True)
    )


def _p_values(f: np.ndarray, tested: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    from scipy.special import fdtrc

    return np.where(freedom > 0, fdtrc(tested, freedom, np.abs(f)), np.nan)


def _leaking(centred: np.ndarray, owners: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The best column, or the best two, if they fit the target almost perfectly."""
    best, count = np.argsort(-score, kind="stable"), len(owners)
    for size in (1, 2):
        chosen = np.flatnonzero(np.isin(owners, best[:size]))
        terms = np.concatenate([chosen, np.arange(count, len(centred))])
        explained = (
            solve(centred[np.ix_(terms, terms)], len(chosen)).coefficients * centred[chosen, count:]
        ).sum()
        if explained >= NEARLY_PERFECT * centred.diagonal()[count:].sum():
            return np.sort(best[:size])
    return best[:0]

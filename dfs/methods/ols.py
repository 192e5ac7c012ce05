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
        # An exact fit leaves only rounding, which may be zero or negative.
        np.fill_diagonal(residual, np.maximum(residual.diagonal(), 1e-16 * spreads))
        noise = residual / (freedom if freedom > 0 else np.nan)
        score, statistic, error, f, terms_tested = _test_columns(
            owners, centred, solution, noise, evidence.worst / overall
        )
        freedom = np.minimum(freedom, products.weight * evidence.worst - 2)
        means = np.nan_to_num(products.origins + products.offsets)[terms]
        return cls(
            {"statistic": statistic, "std_error": error, "p_value": _p_values(f, terms_tested, freedom)},
            score,
            means[count:] - means[:count] @ solution.coefficients,
            float(1 - residual.trace() / (spreads.sum() or np.inf)),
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


def _test_columns(
    owners: np.ndarray, centred: np.ndarray, solution: Solution, noise: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Per column: its score, coefficient, standard error, F and the number of coefficients tested.

    `noise` is the residuals' covariance, and `shares` what groups leave of each column's evidence.
    """
    varying, spreads = (
        np.flatnonzero(centred.diagonal()[: len(owners)] > 0),
        centred.diagonal()[len(owners) :],
    )
    varying, present = varying[np.argsort(owners[varying], kind="stable")], np.flatnonzero(spreads > 0)
    widths, tested = np.bincount(owners[varying], minlength=len(shares)), np.full((5, len(shares)), np.nan)
    noise, free = noise[np.ix_(present, present)], max(len(present) - 1, 1)  # The last class adds nothing.
    for width in (
        np.unique(widths[widths > 0]) if len(present) else ()
    ):  # Columns of as many terms go together.
        columns, terms = (
            np.flatnonzero(widths == width),
            varying[widths[owners[varying]] == width].reshape(-1, width),
        )
        blocks, beta = (terms[:, :, None], terms[:, None]), solution.coefficients[terms][:, :, present]
        products, inverse, share = centred[blocks], solution.inverse[blocks], shares[columns]
        # Many levels explain some variance by chance alone.
        by_chance = (products * inverse).sum(axis=(1, 2)) * (1 - 1 / width) / share
        effects = (beta * (products @ beta)).sum(axis=1) - np.outer(
            by_chance, np.nan_to_num(noise.diagonal())
        )
        effects = effects.clip(0) / spreads[present]
        strongest, beta_free = effects.argmax(axis=1), beta[:, :, :free]
        spanned = beta_free.mT @ np.linalg.pinv(inverse, hermitian=True) @ beta_free
        wald = (spanned * np.linalg.pinv(np.nan_to_num(noise[:free, :free]), hermitian=True)).sum(
            axis=(1, 2)
        ) * share
        tested[0, columns], tested[3, columns], tested[4, columns] = (
            np.sqrt(effects.mean(axis=1)),
            wald / (width * free),
            width * free,
        )
        tested[1, columns] = beta[np.arange(len(columns)), 0, strongest]
        tested[2, columns] = np.sqrt(noise.diagonal()[strongest] * inverse[:, 0, 0] / share)
    tested[1:3, np.bincount(owners) > 1] = np.nan  # A categorical column has no one coefficient.
    return tested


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

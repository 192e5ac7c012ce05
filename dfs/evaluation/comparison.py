"""Scores each method's best columns by cross-validation, ranking anew inside every training fold."""

from collections.abc import Awaitable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from dfs.errors import InputError, listing
from dfs.evaluation import lineup
from dfs.evaluation.batches import at_once, in_batches
from dfs.evaluation.verdict import ALL, RANDOM, Entry, judge
from dfs.methods import Method
from dfs.methods.base import Scores, assess
from dfs.models import Model, resolve_model
from dfs.notes import Note
from dfs.refits import Fitting, Split, Trial, Trials, open_trials
from dfs.scans import gather
from dfs.selection.cuts import top
from dfs.selection.paths import learning_rows
from dfs.summaries.profile import statuses
from dfs.table.dataset import View

_LEAST_RANKED = 50  # On all rows, by a method that ranks only as far as it is asked to.
T = TypeVar("T")
Picks = dict[tuple[str, int], list[View]]
"""By method and size: the columns chosen in each fold."""


@dataclass(frozen=True, eq=False)
class Compared:
    scores: dict[str, Scores]
    """Each method on all rows."""
    curve: list[dict[str, Any]]
    verdict: dict[str, Any]
    notes: list[Note]


async def compare_methods(
    view: View,
    methods: Mapping[str, Method] | None,
    models: Sequence[Any] | None,
    sizes: Sequence[int] | None,
    fitting: Fitting,
) -> Compared:
    """None stands for the default methods, models or sizes. What was asked for by name is never left out."""
    dataset = view.dataset
    dataset.require_target("compare")
    resolved = _named_apart(models or lineup.MODELS)
    metric = fitting.metric or lineup.shared_metric(resolved, dataset.plan.classes)
    fittings = [replace(fitting, model=model, metric=metric) for model in resolved]
    metric_name = [each.resolve(dataset)[1].name for each in fittings][-1]
    contest = _Contest(view, lineup.folds(view, fitting))
    ready = contest.admit(methods, fitting)
    status = await statuses(view)
    usable = view.narrowed(status == "ok")
    sizes = contest.settle_sizes(sizes, usable)

    scores, picks = await contest.rank(ready, sizes, optional=methods is None)
    picks |= contest.random_picks(status, sizes)
    by_model = await gather(*(contest.fit(each, picks, usable, optional=models is None) for each in fittings))
    entries = [entry for each in by_model for entry in each]
    if not entries:
        raise contest.refusals[0]
    verdict = judge(entries) | {"metric": metric_name, "folds": len(contest.splits), "sizes": sizes}
    verdict |= {"models": list(dict.fromkeys(entry.model for entry in entries)), "left_out": contest.left_out}
    return Compared(
        scores, _curve(entries, metric_name), verdict, contest.notes + _verdict_notes(verdict, fitting)
    )


def _named_apart(given: Sequence[Any]) -> list[Model]:
    """The repr of an estimator is shortened, so different ones may read alike."""
    models: dict[str, Model] = {}
    for each in {each if isinstance(each, str) else id(each): each for each in given}.values():
        model = copy(resolve_model(each))
        model.name += f" #{len(models) + 1}" if model.name in models else ""
        models[model.name] = model
    return list(models.values())


@dataclass(eq=False)
class _Contest:
    view: View
    splits: list[Split]
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    refusals: list[InputError] = field(default_factory=list)
    """Of the models that could not be fitted."""

    def admit(self, methods: Mapping[str, Method] | None, fitting: Fitting) -> dict[str, Method]:
        if methods is None:
            ready, self.left_out = lineup.default_methods(self.view, fitting)
            return ready
        ready = {name: method.with_fitting(fitting) for name, method in methods.items()}
        for method in ready.values():
            method.check(self.view.dataset)
            if not method.applies_to(self.view).any():
                raise InputError(
                    f"--method {method.spec} needs numeric columns, and every candidate is categorical. "
                    "Use mutual_info or chi2 instead."
                )
        return ready

    def settle_sizes(self, asked: Sequence[int] | None, usable: View) -> list[int]:
        width, kept = _size(usable), _size(usable.narrowed(usable.always_kept))
        if not width:
            raise InputError(
                "No column can be scored: each is constant, empty or an identifier. Widen --features."
            )
        if asked is None:
            return [min(kept + size, width) for size in lineup.default_sizes(width - kept)]
        if min(asked) < kept:
            raise InputError(
                f"--sizes {min(asked)} has no room for the {kept} columns of --always-keep. Raise it."
            )
        if max(asked) > width:
            message = f"{max(asked):,} columns were asked for, and only {width:,} have a score."
            self.notes.append(Note("fewer_than_asked", message))
        return sorted({min(int(size), width) for size in asked})

    async def rank(
        self, methods: Mapping[str, Method], sizes: Sequence[int], optional: bool
    ) -> tuple[dict[str, Scores], Picks]:
        rankings = (
            _unless_refused(self._rank(each, sizes, len(methods)), optional) for each in methods.values()
        )
        scores: dict[str, Scores] = {}
        picks: Picks = {}
        for name, outcome in zip(methods, await gather(*rankings), strict=True):
            if isinstance(outcome, InputError):
                self.left_out[name] = lineup.first_sentence(outcome)
                continue
            scores[name], by_fold = outcome
            picks |= {(name, size): [fold[k] for fold in by_fold] for k, size in enumerate(sizes)}
            if (found := min(_size(fold[-1]) for fold in by_fold)) < sizes[-1]:
                message = f"{name} scores only {found:,} columns, and is fitted on those at the larger sizes."
                self.notes.append(Note("fewer_than_asked", message))
        return scores, picks

    async def _rank(
        self, method: Method, sizes: Sequence[int], sharers: int
    ) -> tuple[Scores, list[list[View]]]:
        """The scores on all rows, and the best columns of each fold at each size."""
        view = self.view
        needed = len(view) if view.dataset.columns.sets else sizes[-1]

        async def best_columns(rows: View) -> list[View]:
            return self._tops(await assess(method.needing(needed), rows), sizes)

        folds = [learning_rows(view, split) for split in self.splits]
        size = await at_once(method, view, 2 * sharers)
        on_all_rows = assess(method.needing(max(needed, _LEAST_RANKED)), view)
        scores, by_fold = await gather(on_all_rows, in_batches(best_columns, folds, size))
        return scores, by_fold

    def random_picks(self, status: np.ndarray, sizes: Sequence[int]) -> Picks:
        """Drawn anew for every fold, so that one lucky draw does not pass for the rule."""
        generator = np.random.default_rng([self.view.dataset.plan.seed, 2])
        by_fold = [
            self._tops(Scores(generator.random(len(status)), status=status), sizes) for _ in self.splits
        ]
        return {(RANDOM, size): [fold[k] for fold in by_fold] for k, size in enumerate(sizes)}

    def _tops(self, scores: Scores, sizes: Sequence[int]) -> list[View]:
        usable = np.isin(scores.status, ("ok", "not_reached", "not_applicable"))
        return [self.view.narrowed(top(scores, self.view, size) & usable) for size in sizes]

    async def fit(self, fitting: Fitting, picks: Picks, usable: View, optional: bool) -> list[Entry]:
        """One model's entries. The picks get trials of their own: all columns may be too many for `linear`."""
        picked = np.unique(np.concatenate([each.columns for views in picks.values() for each in views]))
        of_picks, of_all = await gather(
            _unless_refused(open_trials(replace(usable, columns=picked), fitting, self.splits), optional),
            _unless_refused(open_trials(usable, fitting, self.splits), True),
        )
        everything = {(ALL, _size(usable)): [usable] * len(self.splits)}
        if isinstance(of_picks, InputError):
            return self._without(fitting.model, "is left out", of_picks)
        self.notes += of_picks.notes
        if isinstance(of_all, InputError):
            return await self._entries(of_picks, picks) + self._without(
                fitting.model, "has no 'all' baseline", of_all
            )
        if len(picked) == len(usable):
            return await self._entries(of_picks, picks | everything)
        some, whole = await gather(self._entries(of_picks, picks), self._entries(of_all, everything))
        return some + whole

    def _without(self, model: Model, what: str, error: InputError) -> list[Entry]:
        self.refusals.append(error)
        self.notes.append(Note("model_left_out", f"{model.name} {what}. {lineup.first_sentence(error)}."))
        return []

    async def _entries(self, trials: Trials, picks: Picks) -> list[Entry]:
        """Equal columns in one fold are fitted once, whichever methods chose them."""
        nothing = [self.view.nothing()] * len(self.splits)
        distinct = {
            (fold, view.columns.tobytes()): view
            for views in (nothing, *picks.values())
            for fold, view in enumerate(views)
        }
        results = await gather(*(trials.run(self.splits[fold], view) for (fold, _), view in distinct.items()))
        done = dict(zip(distinct, results, strict=True))

        def by_fold(views: Sequence[View]) -> list[Trial]:
            return [done[fold, view.columns.tobytes()] for fold, view in enumerate(views)]

        return [
            Entry(method, trials.model.name, size, by_fold(views), by_fold(nothing))
            for (method, size), views in picks.items()
        ]


async def _unless_refused(work: Awaitable[T], optional: bool) -> T | InputError:
    """Some limits, such as those on a linear model's terms, are known only once the levels are counted."""
    try:
        return await work
    except InputError as error:
        if not optional:
            raise
        return error


def _size(view: View) -> int:
    """A `--together` set counts as one."""
    return len(np.unique(view.unit_numbers()))


def _curve(entries: Sequence[Entry], metric: str) -> list[dict[str, Any]]:
    return [
        {
            "method": each.method,
            "model": each.model,
            "metric": metric,
            "size": each.size,
            "fold": fold,
            "score": score,
        }
        for each in entries
        for fold, score in enumerate(each.scores)
    ]


def _verdict_notes(verdict: Mapping[str, Any], fitting: Fitting) -> list[Note]:
    notes = []
    if (folds := verdict["folds"]) < (fitting.folds or lineup.FOLDS):
        message = f"There are too few rows, groups or periods for {lineup.FOLDS} folds, so {folds} are used."
        notes.append(Note("few_folds", message))
    if left_out := verdict["left_out"]:
        reasons = "; ".join(f"{name}, as {reason}" for name, reason in left_out.items())
        notes.append(Note("methods_left_out", f"Left out: {reasons}. --method names the methods to compare."))
    if not verdict["beats_chance"]:
        tried = listing([each["method"] for each in verdict["standings"]], most=3)
        message = (
            f"The columns chosen by {tried} predict no better than a constant, beyond what luck would give."
        )
        notes.append(Note("no_signal", message))
    return notes

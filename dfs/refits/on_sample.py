"""Trials on the held sample. Each fit is one job, on one worker and one thread."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dfs.engine import Held, Job
from dfs.errors import TooFewRows
from dfs.models import Data, Fitted, Metric, Model, Sample, Units
from dfs.models.trees import constant
from dfs.notes import Note
from dfs.refits.sampling import Drawn, Samples
from dfs.refits.splits import Slices, Split
from dfs.refits.trials import Gauge, Trial, Trials
from dfs.scans import compute
from dfs.scans.requests import digest
from dfs.table.dataset import Subset, View


@dataclass(frozen=True, eq=False)
class Setup:
    """What every trial of a view shares."""

    model: Model
    metric: Metric
    seed: int
    classes: int
    levels: np.ndarray
    subset: Subset
    mean_weight: float
    bounds: tuple[float, float] | None
    unscored: tuple[int, ...]
    """Classes too small for every fold: always trained on, never scored."""

    def sample(self, drawn: Drawn, repeated: bool = True) -> Sample:
        weights = drawn.weights / self.mean_weight
        if repeated:
            weights = weights * np.maximum(self.subset.repeats, 1)[self.slices(drawn)]
        target = drawn.target if self.bounds is None else drawn.target.clip(*self.bounds)
        return Sample(
            drawn.values, self.levels, target, None if (weights == 1).all() else weights, self.classes
        )

    def slices(self, drawn: Drawn) -> np.ndarray:
        return drawn.slices[int(self.subset.stratified)]


@dataclass(frozen=True, eq=False)
class Fit:
    """One trial's rows and, once trained, its model."""

    setup: Setup
    train: Data
    stop: Data | None
    test: Data
    test_slices: np.ndarray
    judged: Data
    """The rows on which gauges read importance."""
    trained: Fitted | None = None

    @classmethod
    def of(
        cls,
        drawn: Drawn,
        holdout: Drawn | None,
        setup: Setup,
        split: Split,
        columns: np.ndarray,
        on_inner: bool,
    ) -> "Fit":
        sample, slices = setup.sample(drawn), setup.slices(drawn)
        unscored = np.isin(drawn.target, setup.unscored)

        def data(chosen: Slices, also: Any = False) -> Data:
            return Data(sample, np.flatnonzero((np.isin(slices, chosen) & ~unscored) | also), columns)

        train, inner, test = data(split.train, unscored), data(split.inner), data(split.test)
        if not split.test and holdout is not None:
            scored = np.flatnonzero(~np.isin(holdout.target, setup.unscored))
            test, slices = Data(setup.sample(holdout, repeated=False), scored, columns), setup.slices(holdout)
        if not len(train.rows) or not len(test.rows) or (split.inner and not len(inner.rows)):
            raise TooFewRows(
                "A fold of the sample has no rows. Use more data, fewer --folds or more --fit-rows."
            )
        stop = inner if setup.model.stops_early else None
        return cls(setup, train, stop, test, slices[test.rows], inner if on_inner else test)

    @property
    def fitted(self) -> Fitted:
        assert self.trained is not None
        return self.trained

    @cached_property
    def matrix(self) -> np.ndarray:
        return self.judged.matrix()

    @cached_property
    def _truth(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.judged.target, self.judged.weights

    @cached_property
    def baseline(self) -> float:
        return self.score(self.fitted.predict(self.matrix))

    def score(self, predictions: np.ndarray) -> float:
        return self.setup.metric.score(self._truth[0], predictions, self._truth[1])

    def loss(self, predictions: np.ndarray | None) -> float:
        """How much worse other predictions for the judged rows are. None stands for the same ones."""
        return 0.0 if predictions is None else self.baseline - self.score(predictions)


@dataclass(eq=False)
class SampleTrials(Trials):
    setup: Setup
    samples: Samples
    holdout: Held | None
    notes: list[Note]

    def __post_init__(self) -> None:
        self.model, self.metric = self.setup.model, self.setup.metric
        self.rows, self.shards = self.samples.rows, len(self.samples.held)

    async def run(
        self,
        split: Split,
        view: View,
        gauge: Gauge | None = None,
        *,
        on_inner: bool = False,
        rough: bool = False,
    ) -> Trial:
        setup = replace(self.setup, model=self.model.cheaper()) if rough else self.setup
        if not setup.model.stops_early and not on_inner:
            split = split.without_inner()
        columns, units = (
            np.searchsorted(self.samples.columns, view.columns),
            tuple(view.units() if gauge else ()),
        )
        name = (
            setup.model.name,
            self.metric.name,
            setup.subset,
            setup.bounds,
            split,
            view.columns,
            gauge,
            on_inner,
            rough,
        )
        per_shard = []
        for shard, held in enumerate(self.samples.held):
            rows = (held, None if split.test else self.holdout, setup, split, columns, on_inner)
            if gauge is None or not gauge.refits:
                jobs = [Job(_trial, gauge, units, *rows)]
            else:
                fitted = Job(_fit_for_refits, *rows)
                jobs = [
                    Job(_score_fitted, fitted, *rows),
                    *(Job(_refit, gauge, unit, fitted, *rows) for unit in units),
                ]
            stem = digest(*name, shard, len(self.samples.columns))
            per_shard.append([job.saved_as(f"{stem}-{k}") for k, job in enumerate(jobs)])
        label = f"Fitting {len(view):,} columns" if len(view) else "Fitting"
        results = await compute([job for jobs in per_shard for job in jobs], label)
        count = len(per_shard[0])
        shards = [results[at : at + count] for at in range(0, len(results), count)]
        return Trial.pooled(
            [replace(trial, importance=np.concatenate(rest)) if rest else trial for trial, *rest in shards]
        )


def _trial(gauge: Gauge | None, units: Units, *rows: Any) -> Trial:
    fit = Fit.of(*rows)
    trained = (
        fit.setup.model.fit(fit.train, fit.stop, fit.setup.seed)
        if len(fit.train.columns)
        else constant(fit.train)
    )
    fit = replace(fit, trained=trained)
    return replace(_evaluate(fit), importance=None if gauge is None else gauge.read(fit, units))


def _fit_for_refits(*rows: Any) -> Fitted:
    fit = Fit.of(*rows)
    return fit.setup.model.fit_for_drops(fit.train, fit.stop, fit.setup.seed)


def _score_fitted(fitted: Fitted, *rows: Any) -> Trial:
    return _evaluate(replace(Fit.of(*rows), trained=fitted))


def _refit(gauge: Gauge, unit: np.ndarray, fitted: Fitted, *rows: Any) -> np.ndarray:
    return gauge.read(replace(Fit.of(*rows), trained=fitted), [unit])


def _evaluate(fit: Fit) -> Trial:
    target, weights, metric = fit.test.target, fit.test.weights, fit.setup.metric
    predictions, seconds = _timed_predictions(fit.fitted, fit.test.matrix())
    extras: dict[str, Any] = {"predict_seconds": seconds}
    if fit.fitted.out_of_bag is not None:
        extras["out_of_bag"] = fit.fitted.out_of_bag
    if fit.setup.classes:
        extras["per_class"] = _per_class(target, predictions, weights)
    by_row = metric.row_scores(target, predictions, weights)
    if by_row is None:
        parts, shares = np.array([metric.score(target, predictions, weights)]), np.ones(1)
    else:
        totals = np.bincount(fit.test_slices, weights)
        sums = np.bincount(fit.test_slices, by_row if weights is None else by_row * weights)
        parts, shares = sums[totals > 0] / totals[totals > 0], totals[totals > 0] / totals.sum()
    if not np.isfinite(parts).all():
        raise TooFewRows(
            f"--metric {metric.name} is undefined on a fold, as when it holds one class only. "
            "Use the default metric, or fewer --folds."
        )
    return Trial(parts, shares, len(fit.train.rows), len(target), extras=extras)


def _timed_predictions(fitted: Fitted, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The best processor time of a few runs, which neither a cold cache nor another job can inflate."""
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 5 and sum(seconds) < 0.005):
        started = time.thread_time()
        predictions = fitted.predict(matrix)
        seconds.append(time.thread_time() - started)
    return predictions, min(seconds)


def _per_class(
    target: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None
) -> dict[str, Sequence]:
    actual, guessed, classes = target.astype(np.intp), predictions.argmax(axis=1), predictions.shape[1]
    weights = np.ones(len(actual)) if weights is None else weights
    right = np.bincount(actual, weights * (actual == guessed), classes)
    with np.errstate(invalid="ignore"):
        return {
            "rows": np.bincount(actual, minlength=classes).tolist(),
            "precision": (right / np.bincount(guessed, weights, classes)).tolist(),
            "recall": (right / np.bincount(actual, weights, classes)).tolist(),
        }

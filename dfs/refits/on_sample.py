"""Trials on the held sample. Each fit is one job, on one worker and one thread."""

from dataclasses import dataclass, replace

import numpy as np

from dfs.engine import Held, Job
from dfs.errors import listing
from dfs.models import Fitted, Units
from dfs.models.trees import constant
from dfs.notes import Note
from dfs.refits.fits import Order, Setup
from dfs.refits.sampling import Drawn, Samples
from dfs.refits.scoring import evaluate
from dfs.refits.splits import Split
from dfs.refits.trials import Gauge, Trial, Trials
from dfs.scans import compute, gather
from dfs.scans.requests import digest
from dfs.table.dataset import View


@dataclass(eq=False)
class SampleTrials(Trials):
    setup: Setup
    samples: Samples
    holdout: Held | None
    notes: list[Note]

    def __post_init__(self) -> None:
        self.model, self.metric = self.setup.model, self.setup.metric
        self.rows = self.samples.rows
        self.shards = len(self.samples.held)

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
        order = Order(setup, split, np.searchsorted(self.samples.columns, view.columns), on_inner)
        of_setup = digest(self.model.name, self.metric.name, setup.subset, setup.bounds, self.samples.columns)
        name = digest(of_setup, split, view.columns, gauge, on_inner, rough)
        shards = await gather(
            *(self._run_shard(order, view, gauge, shard, name) for shard in range(self.shards))
        )
        self._note_unseen(view, shards[0].extras["unseen"])
        return Trial.pooled(shards) if split.test else Trial.averaged(shards)

    async def _run_shard(self, order: Order, view: View, gauge: Gauge | None, shard: int, name: str) -> Trial:
        rows = (order, self.samples.held[shard], None if order.split.test else self.holdout)
        if gauge is None or not gauge.refits:
            jobs = [Job(_trial, *rows, gauge, tuple(view.units() if gauge else ()))]
        else:
            fitted = Job(_fit_for_refits, *rows)
            jobs = [
                Job(_score_fitted, *rows, fitted),
                *(Job(_refit, *rows, fitted, gauge, unit) for unit in view.units()),
            ]
        named = [job.saved_as(f"{name}-{shard}-{k}") for k, job in enumerate(jobs)]
        trial, *losses = await compute(named, f"Fitting {len(view):,} columns" if len(view) else "Fitting")
        return replace(trial, importance=np.concatenate(losses)) if losses else trial

    def _note_unseen(self, view: View, unseen: tuple[int, ...]) -> None:
        for each in unseen:
            message = (
                f"The class {listing([view.dataset.class_names[each]])} is missing from the training rows of a fold, "
                "so its rows are not scored there."
            )
            note = Note("unseen_classes", message, (str(view.dataset.plan.roles.target),))
            self.notes += [] if note in self.notes else [note]


def _trial(order: Order, drawn: Drawn, holdout: Drawn | None, gauge: Gauge | None, units: Units) -> Trial:
    fit, model = order.fit(drawn, holdout), order.setup.model
    trained = model.fit(fit.train, fit.stop, fit.setup.seed) if len(order.columns) else constant(fit.train)
    fit = replace(fit, trained=trained)
    return replace(evaluate(fit), importance=None if gauge is None else gauge.read(fit, units))


def _fit_for_refits(order: Order, drawn: Drawn, holdout: Drawn | None) -> Fitted:
    fit = order.fit(drawn, holdout)
    return fit.setup.model.fit_for_drops(fit.train, fit.stop, fit.setup.seed)


def _score_fitted(order: Order, drawn: Drawn, holdout: Drawn | None, fitted: Fitted) -> Trial:
    return evaluate(order.fit(drawn, holdout, fitted))


def _refit(
    order: Order, drawn: Drawn, holdout: Drawn | None, fitted: Fitted, gauge: Gauge, unit: np.ndarray
) -> np.ndarray:
    return gauge.read(order.fit(drawn, holdout, fitted), [unit])

"""One split's way through elimination: at each size a fit, and a ranking that says what to drop next."""

from dataclasses import dataclass, field

import numpy as np

from dfs.methods.base import Method, Scores, assess
from dfs.methods.model_based import ModelMethod, per_column
from dfs.refits import Split, Trial, Trials
from dfs.scans import gather
from dfs.selection.cuts import top
from dfs.table.dataset import View

ROUGH_ABOVE = 2000


@dataclass(frozen=True, eq=False)
class Round:
    view: View
    trial: Trial
    scores: Scores
    came_from: "Round | None"

    def history(self) -> list["Round"]:
        """From all columns down to this round."""
        rounds = [self]
        while rounds[-1].came_from is not None:
            rounds.append(rounds[-1].came_from)
        return rounds[::-1]


@dataclass(eq=False)
class Path:
    method: Method
    trials: Trials
    split: Split
    rounds: dict[int, Round] = field(default_factory=dict)
    """By size, in which a `--together` set counts as one."""

    async def start(self, view: View, scores: Scores | None = None) -> None:
        self.rounds[len(view.units())] = await self._round(view, scores, None)

    async def shrink(self, larger: int, size: int) -> None:
        before = self.rounds[larger]
        kept = top(_all_ranked(before.scores), before.view, size)
        # Most statistics of a column do not depend on the others, and need no further pass.
        scores = None if self.method.reranks else before.scores.narrowed(kept)
        self.rounds[size] = await self._round(before.view.narrowed(kept), scores, before)

    async def _round(self, view: View, scores: Scores | None, before: Round | None) -> Round:
        rough = is_rough(self.trials, view)
        if isinstance(self.method, ModelMethod):
            gauge = self.method.gauge
            trial = await self.trials.run(self.split, view, gauge, on_inner=gauge.needs_rows, rough=rough)
            return Round(view, trial, Scores(per_column(view, trial)), before)
        fitting = self.trials.run(self.split, view, rough=rough)
        if scores is not None:
            return Round(view, await fitting, scores, before)
        trial, scores = await gather(fitting, assess(self.method, learning_rows(view, self.split)))
        return Round(view, trial, scores, before)


def learning_rows(view: View, split: Split) -> View:
    return view.on(view.slices.only(split.learning))


def is_rough(trials: Trials, view: View) -> bool:
    return len(view) > ROUGH_ABOVE and trials.model.cheaper() is not trials.model


def _all_ranked(scores: Scores) -> Scores:
    """A column that has no score in this fold is the first to go, but not before its turn."""
    return Scores(np.zeros(len(scores.score)), places=np.argsort(scores.order()).astype(float))

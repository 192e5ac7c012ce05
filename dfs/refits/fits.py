"""The rows of one trial, picked from the sample inside its job."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dfs.errors import TooFewRows
from dfs.models import Data, Fitted, Metric, Model, Sample
from dfs.refits.sampling import Drawn
from dfs.refits.splits import Slices, Split
from dfs.table.dataset import Subset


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
    unseen: tuple[int, ...]
    """Classes that the training rows lack. Their rows are not scored."""
    timed: bool
    trained: Fitted | None = None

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


@dataclass(frozen=True, eq=False)
class Order:
    """What one trial asks for."""

    setup: Setup
    split: Split
    columns: np.ndarray
    """Positions in the sample."""
    on_inner: bool

    def fit(self, drawn: Drawn, holdout: Drawn | None, trained: Fitted | None = None) -> Fit:
        setup, split = self.setup, self.split
        sample, slices = setup.sample(drawn), setup.slices(drawn)
        learning = np.isin(slices, split.train) | np.isin(drawn.target, setup.unscored)
        train = Data(sample, np.flatnonzero(learning), self.columns)
        counts = (
            np.bincount(train.target.astype(np.intp), minlength=setup.classes)
            if setup.classes
            else np.ones(1)
        )
        unseen = tuple(np.flatnonzero(counts == 0).tolist())

        def scored(rows: Sample, within: Slices | None) -> Data:
            chosen = ~np.isin(rows.target, setup.unscored + unseen)
            return Data(
                rows,
                np.flatnonzero(chosen if within is None else chosen & np.isin(slices, within)),
                self.columns,
            )

        inner, test = scored(sample, split.inner), scored(sample, split.test)
        if holdout is not None:
            test = scored(setup.sample(holdout, repeated=False), None)
            slices = setup.slices(holdout)
        if not len(train.rows) or not len(test.rows) or (split.inner and not len(inner.rows)):
            raise TooFewRows(
                "A fold has no rows to fit, or none of a class that it was fitted on. "
                "Use more data, fewer --folds or more --fit-rows."
            )
        stop = inner if setup.model.stops_early else None
        judged = inner if self.on_inner else test
        return Fit(setup, train, stop, test, slices[test.rows], judged, unseen, split.untouched, trained)

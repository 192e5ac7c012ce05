"""Default `select` against other selectors: `python -m benchmarks.quality [TABLE]...`.

Each chooses from 70% of the rows. LightGBM with stock settings is then fitted on its choice, and scored on the
rest by accuracy or R². A cell gives that score, the columns kept, in brackets the false ones, and the time.
Small tables give the mean of three splits. SelectKBest and mrmr-selection are told how many columns dfs kept.
RFECV drops a twentieth of the columns a step. Boruta stops after 30 rounds, and keeps its undecided columns.

Set DFS_BENCHMARK_DATA to a folder of madelon, dexter, adult and diabetes130 as Parquet.
"""

import os
import sys
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.feature_selection import RFECV, SelectKBest, f_classif, f_regression
from sklearn.model_selection import GroupKFold, GroupShuffleSplit

import dfs
from benchmarks.racing import print_table, timed

_FEW_ROWS = 2600
_SPLITS = 3


@dataclass
class Problem:
    X: pd.DataFrame
    y: pd.Series
    classes: bool = True
    relevant: set[str] | None = None
    groups: pd.Series | None = None

    def taken(self, rows: np.ndarray) -> "Problem":
        groups = None if self.groups is None else self.groups.iloc[rows]
        return Problem(self.X.iloc[rows], self.y.iloc[rows], self.classes, self.relevant, groups)

    @property
    def numbers(self) -> pd.DataFrame:
        """As the peers need it: codes for labels, and nothing missing."""
        labels = self.X.select_dtypes("category")
        return self.X.assign(**{name: labels[name].cat.codes for name in labels}).fillna(-1)

    def model(self, **settings):
        return (LGBMClassifier if self.classes else LGBMRegressor)(verbose=-1, random_state=0, **settings)


def public(name: str, target: str, group: str | None = None, drop: tuple[str, ...] = ()) -> Problem:
    frame = pd.read_parquet(Path(os.environ["DFS_BENCHMARK_DATA"], f"{name}.parquet")).drop(
        columns=list(drop)
    )
    y, groups = frame.pop(target), frame.pop(group) if group else None
    return Problem(
        frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category")), y, groups=groups
    )


def bundled(load, classes: bool = True) -> Problem:
    X, y = load(return_X_y=True, as_frame=True)
    return Problem(X.set_axis([f"x{j}" for j in range(X.shape[1])], axis=1), y, classes)


def generated(X: np.ndarray, y: np.ndarray, signals: int, classes: bool) -> Problem:
    names, order = [f"x{j}" for j in range(X.shape[1])], np.random.default_rng(0).permutation(X.shape[1])
    return Problem(pd.DataFrame(X, columns=names).iloc[:, order], pd.Series(y), classes, set(names[:signals]))


def weak_signals() -> Problem:
    random = np.random.default_rng(0)
    X = random.normal(size=(5000, 100))
    return generated(X, X[:, :25] @ np.geomspace(1, 0.15, 25) + random.normal(size=5000), 25, False)


TABLES = {
    "madelon": lambda: public("madelon", "target"),
    "dexter": lambda: public("dexter", "target"),
    "adult": lambda: public("adult", "income"),
    "diabetes130": lambda: public("diabetes130", "readmitted", "patient_nbr", drop=("encounter_id",)),
    "breast_cancer": lambda: bundled(datasets.load_breast_cancer),
    "digits": lambda: bundled(datasets.load_digits),
    "diabetes": lambda: bundled(datasets.load_diabetes, classes=False),
    "friedman": lambda: generated(*datasets.make_friedman1(3000, 100, noise=1, random_state=0), 5, False),
    "clusters": lambda: generated(
        *datasets.make_classification(
            5000, 100, n_informative=8, n_redundant=8, shuffle=False, random_state=0
        ),
        16,
        True,
    ),
    "weak_signals": weak_signals,
}


def k_best(problem: Problem, count: int) -> list[str]:
    selector = SelectKBest(f_classif if problem.classes else f_regression, k=count)
    return list(selector.fit(problem.numbers, problem.y).get_feature_names_out())


def mrmr_selection(problem: Problem, count: int) -> list[str]:
    import mrmr

    choose = mrmr.mrmr_classif if problem.classes else mrmr.mrmr_regression
    return choose(problem.numbers, problem.y, K=count, show_progress=False, n_jobs=1)


def boruta(problem: Problem, _count: int) -> list[str]:
    from boruta import BorutaPy

    forest = (RandomForestClassifier if problem.classes else RandomForestRegressor)(
        max_depth=5, max_features="sqrt", n_jobs=2
    )
    # Its own choice for 20,000 columns would be 4,000 trees.
    trees = "auto" if problem.X.shape[1] <= 1000 else 300
    selector = BorutaPy(forest, n_estimators=trees, max_iter=30, random_state=0)
    selector.fit(problem.numbers.to_numpy(), problem.y.to_numpy())
    return list(problem.X.columns[selector.support_ | selector.support_weak_])


def rfecv(problem: Problem, _count: int) -> list[str]:
    model, folds = (
        problem.model(importance_type="gain", n_jobs=1),
        3 if problem.groups is None else GroupKFold(3),
    )
    selector = RFECV(model, step=max(1, problem.X.shape[1] // 20), cv=folds, n_jobs=2)
    groups = {} if problem.groups is None else {"groups": problem.groups}
    return list(selector.fit(problem.numbers, problem.y, **groups).get_feature_names_out())


PEERS = {"SelectKBest": k_best, "mrmr-selection": mrmr_selection, "Boruta": boruta, "RFECV": rfecv}


def contest(name: str) -> list[str]:
    problem = TABLES[name]()
    groups = np.arange(len(problem.y)) if problem.groups is None else problem.groups
    splitter = GroupShuffleSplit(_SPLITS if len(problem.y) <= _FEW_ROWS else 1, test_size=0.3, random_state=0)
    by_split = [
        outcomes(problem.taken(train), problem.taken(test))
        for train, test in splitter.split(groups, groups=groups)
    ]
    return [name, *(_cell(problem, *means) for means in np.mean(by_split, axis=0))]


def outcomes(train: Problem, test: Problem) -> list[tuple[int, int, float, float]]:
    """For all columns, dfs and each peer: the columns kept, the false ones, the score and the seconds."""

    def judged(seconds: float, kept: list[str]) -> tuple[int, int, float, float]:
        score = train.model().fit(train.X[kept], train.y).score(test.X[kept], test.y) if kept else np.nan
        return len(kept), len(set(kept) - (train.relevant or set(kept))), score, seconds

    ours = timed(lambda: dfs.select(train.X, train.y, group=train.groups).features, 1)
    theirs = [timed(partial(peer, train, max(len(ours[1]), 1)), 1) for peer in PEERS.values()]
    return [judged(*each) for each in ((0, list(train.X)), ours, *theirs)]


def _cell(problem: Problem, kept: float, false: float, score: float, seconds: float) -> str:
    columns = f"{round(kept, 1):g}" + (f" ({round(false, 1):g})" if problem.relevant else "")
    return f"{score:.3f}, {columns}" + (f", {float(f'{seconds:.2g}'):g} s" if seconds else "")


def rows(names: list[str]) -> Iterator[list[str]]:
    dfs.select("example:wine")
    public_tables = [] if "DFS_BENCHMARK_DATA" in os.environ else list(TABLES)[:4]
    return (contest(name) for name in names or TABLES if name not in public_tables)


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # The peers' own.
    print_table(["table", "all columns", "dfs", *PEERS], rows(sys.argv[1:]))

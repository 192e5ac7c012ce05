"""The model methods and `select` against their fastest peers."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold

import dfs
from benchmarks.boosting import LikeBoosted
from benchmarks.racing import Lap, agree, on_two_threads, read_matrix, time_rank, timed
from benchmarks.tables import MEDIUM, Shape, madelon
from dfs.models import Data, Sample, resolve_metric, resolve_model

_SCORED_ROWS = 40_000


def fitted_twice():
    """The same trees as a LightGBM estimator and in dfs, with rows that they have not seen."""
    values, target = read_matrix(MEDIUM.path())
    values = values.astype(np.float32)  # As dfs gives them to an estimator, so that both grow the same trees.
    sample = Sample(np.ascontiguousarray(values.T), np.zeros(MEDIUM.columns, np.int64), target * 1.0, None, 2)
    train, test = (
        Data(sample, rows, np.arange(MEDIUM.columns))
        for rows in np.split(np.arange(len(target)), [-_SCORED_ROWS])
    )
    estimator = LGBMClassifier(random_state=0, n_jobs=1, verbose=-1)
    ours = resolve_model(estimator).fit(train, None, 0)
    theirs = estimator.fit(values[train.rows], target[train.rows]).set_params(n_jobs=2)
    return ours, theirs, test, np.ascontiguousarray(values[test.rows])


def permutation_and_shap() -> Iterator[Lap]:
    from woodelf.explainer import WoodelfExplainer

    fitted, estimator, test, values = fitted_twice()
    units, metric = list(test.columns[:, None]), resolve_metric("neg_log_loss", 2)
    # scikit-learn shuffles every column alike, from a seed that it draws.
    order = np.random.RandomState(np.random.RandomState(0).randint(2**31)).permutation(_SCORED_ROWS)

    def permute():
        matrix, target = test.matrix(), test.target
        base = metric.score(target, fitted.predict(matrix), None)

        def losses(some):
            return [
                0 if each is None else base - metric.score(target, each, None)
                for each in fitted.shuffled(matrix, order, some)
            ]

        return np.array(on_two_threads(losses, [units[::2], units[1::2]])).T.ravel()

    ours, found = timed(permute)
    options = {"scoring": "neg_log_loss", "n_repeats": 1, "random_state": 0}
    theirs, expected = timed(lambda: permutation_importance(estimator, values, test.target, **options))
    agree(found, expected.importances_mean, 1e-6)
    yield Lap("`permutation` of a fitted model, 40k × 200", "scikit-learn", theirs, ours, 50)

    halves = [Data(test.sample, rows, test.columns) for rows in np.split(test.rows, 2)]
    ours, found = timed(
        lambda: np.mean(on_two_threads(lambda half: fitted.shap(half, units), halves), axis=0)
    )
    theirs, expected = timed(
        lambda: np.abs(estimator.predict(values, pred_contrib=True)[:, :-1]).mean(axis=0)
    )
    agree(found, expected, 1e-6)
    yield Lap("`shap`, the same model", "LightGBM `pred_contrib`", theirs, ours, 15)
    frame = pd.DataFrame(values, columns=estimator.booster_.feature_name())
    theirs, _ = timed(
        lambda: np.abs(WoodelfExplainer(estimator.booster_).shap_values(frame, verbose=False)).mean(axis=0)
    )
    yield Lap("`shap`, the same model", "woodelf", theirs, ours, 2)


def lofo_seconds(path: str, model, scoring: str, folds: int, columns: int) -> float:
    """Its refits all cost the same, so a few stand for them all."""
    from lofo import Dataset, LOFOImportance

    frame = pd.read_parquet(path)
    lofo = LOFOImportance(
        Dataset(frame, "y", list(frame.columns[:-1])), scoring, model, cv=KFold(folds, shuffle=True)
    )
    seconds, _ = timed(lambda: [lofo._get_cv_score(name) for name in frame.columns[:columns]], 1)
    return seconds / columns * len(frame.columns)


def drop_column() -> Iterator[Lap]:
    ours, found = time_rank(MEDIUM.path(), "drop_column", model="linear", folds=4, task="regression")
    assert set(found.nsmallest(10, "rank").feature) == {f"x{j}" for j in range(10)}
    theirs = lofo_seconds(MEDIUM.path(), LinearRegression(), "r2", 4, 2)
    yield Lap(
        "`drop_column`, linear, medium", "lofo-importance", theirs, ours, 100, "peer scaled from 2 columns"
    )

    # The second is as many rows of medium as dfs fits on.
    for shape, folds in ((Shape(20_000, 100, positives=0.1), 4), (replace(MEDIUM, rows=60_000), 2)):
        ours, ranking = timed(lambda: dfs.rank(shape.path(), "y", "drop_column", folds=folds), 1)
        assert set(ranking.top(8)) <= set(shape.names[:10])
        theirs = lofo_seconds(shape.path(), LikeBoosted(), "neg_log_loss", folds, 6)
        job = f"`drop_column`, boosted, {shape.rows:,} × {shape.columns}, {folds} folds"
        yield Lap(job, "lofo-importance, same model", theirs, ours, 3, "peer scaled from 6 columns")


def select() -> Iterator[Lap]:
    from boruta import BorutaPy

    path = madelon()
    frame = pd.read_parquet(path)
    train, test = frame[:2000], frame[2000:]

    def boruta():
        columns = pd.read_parquet(path)[:2000].drop(columns="target")
        forest = RandomForestClassifier(max_depth=5, n_jobs=2, class_weight="balanced")
        return columns.columns[
            BorutaPy(forest, n_estimators="auto", random_state=0)
            .fit(columns.to_numpy(), train.target)
            .support_
        ]

    def described(columns):
        accuracy = (
            LGBMClassifier(verbose=-1).fit(train[columns], train.target).score(test[columns], test.target)
        )
        return f"{len(columns)} columns, accuracy {accuracy:.3f}"

    ours, selection = timed(lambda: dfs.select(pd.read_parquet(path)[:2000], "target"), 3)
    theirs, kept = timed(boruta, 1)
    yield Lap(
        "`select`, Madelon",
        "Boruta",
        theirs,
        ours,
        8,
        f"dfs {described(selection.features)}; peer {described(kept)}",
    )


def start_up() -> Iterator[Lap]:
    for arguments, limit in ((["--help"], 0.3), (["rank", "example:wine"], 2.5)):
        command = [sys.executable, "-m", "dfs", *arguments]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        yield Lap(f"`dfs {' '.join(arguments)}`, whole process", "the limit", limit, seconds, 1)


RACES = [permutation_and_shap, drop_column, select, start_up]

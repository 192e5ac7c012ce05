"""The statistical methods against their fastest peers, from Parquet files to the answer."""

from collections.abc import Iterator

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from scipy.stats import rankdata
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_regression, mutual_info_classif
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import StandardScaler

from benchmarks.racing import Lap, agree, on_two_threads, read_matrix, time_rank, timed
from benchmarks.tables import MEDIUM, TALL, WIDE


def scipy_spearman(values: np.ndarray, target: np.ndarray) -> list[float]:
    ranks = rankdata(target)
    return on_two_threads(lambda column: np.corrcoef(rankdata(column), ranks)[0, 1], values.T)


def spearman() -> Iterator[Lap]:
    ours, found = time_rank(TALL.path(), "spearman")
    theirs, expected = timed(lambda: scipy_spearman(*read_matrix(TALL.path())))
    agree(found.statistic, expected, 1e-9)
    yield Lap("`spearman`, tall", "SciPy `rankdata`, two threads", theirs, ours, 12)


def pearson() -> Iterator[Lap]:
    ours, found = time_rank(TALL.path(), "pearson")
    yield Lap(
        "`pearson`, tall",
        "pyarrow, only reading",
        timed(lambda: pq.read_table(TALL.path()))[0],
        ours,
        1 / 1.5,
    )
    query = pl.scan_parquet(f"{TALL.path()}/*.parquet").select(
        pl.corr(f"x{j}", "y") for j in range(TALL.columns)
    )
    theirs, expected = timed(query.collect)
    agree(found.statistic, expected.row(0), 1e-5)
    yield Lap("`pearson`, tall", "Polars", theirs, ours, None)


def f_test() -> Iterator[Lap]:
    ours, found = time_rank(TALL.path(), "f_test")
    theirs, (expected, _) = timed(lambda: f_regression(*read_matrix(TALL.path())))
    agree(found.score, expected, 1e-2)  # The peer sums in float32.
    yield Lap("`f_test`, tall", "scikit-learn", theirs, ours, 3)


def scikit_learn_pca(values: np.ndarray, components: int) -> np.ndarray:
    fitted = PCA(components, copy=False).fit(values)
    return fitted.explained_variance_ @ fitted.components_**2


def pca_and_ols() -> Iterator[Lap]:
    path, pca = TALL.path(), "pca:components=10,standardize=false"
    alone, found = time_rank(path, pca)
    theirs, expected = timed(lambda: scikit_learn_pca(read_matrix(path)[0], 10))
    agree(found.score, expected, 1e-3)
    yield Lap("`pca`, tall", "scikit-learn, not standardised", theirs, alone, 1.7)
    theirs, _ = timed(
        lambda: scikit_learn_pca(StandardScaler(copy=False).fit_transform(read_matrix(path)[0]), 10)
    )
    yield Lap(
        "`pca`, tall", "scikit-learn, standardised", theirs, time_rank(path, "pca:components=10")[0], None
    )
    ours, found = time_rank(path, "ols")
    theirs, fitted = timed(lambda: LinearRegression(copy_X=False).fit(*read_matrix(path)))
    agree(found.statistic, fitted.coef_, 1e-3)
    yield Lap("`ols`, tall", "scikit-learn", theirs, ours, 2)
    together, _ = time_rank(path, ["pearson", "f_test", pca, "ols"])
    yield Lap("`pearson`, `f_test`, `pca` and `ols`, tall", "dfs, `pca` alone", alone, together, 1 / 1.3)


def mutual_info() -> Iterator[Lap]:
    ours, found = time_rank(MEDIUM.path(), "mutual_info")
    theirs, expected = timed(
        lambda: mutual_info_classif(*read_matrix(MEDIUM.path(), 25), n_jobs=2, random_state=0), 2
    )
    agree(found.score, expected, 0.08)  # Nearest neighbours and bins estimate the same quantity.
    yield Lap(
        "`mutual_info`, medium",
        "scikit-learn, two jobs",
        theirs * 8,
        ours,
        100,
        "peer scaled from 25 columns",
    )


def mrmr() -> Iterator[Lap]:
    from fast_select import mRMR

    values, target = read_matrix(MEDIUM.path())
    codes = np.column_stack([(rankdata(column) - 0.5) * 32 // len(column) for column in values.T]).astype(
        np.int32
    )
    mRMR(2).fit(codes[:99, :3], target[:99])
    theirs, fitted = timed(lambda: mRMR(30).fit(codes, target))
    textbook, found = time_rank(MEDIUM.path(), "mrmr:k=30,bins=32,screen=false,adjust=false")
    assert picks(found) == list(fitted.top_features_)
    ours, _ = time_rank(MEDIUM.path(), "mrmr:k=30")
    yield Lap("`mrmr`, 30 picks, medium", "fast-select, already binned", theirs, ours, 25)
    yield Lap(
        "the same with the peer's settings", "fast-select, already binned", theirs, textbook, 25, "same picks"
    )


def picks(found) -> list[int]:
    return [int(name[1:]) for name in found.sort_values("rank").feature[:30]]


def mrmr_f_test() -> Iterator[Lap]:
    import mrmrs

    def peer(path):
        frame = pl.read_parquet(f"{path}/*.parquet")
        return [int(each.name[1:]) for each in mrmrs.mrmr(frame.drop("y"), frame["y"], 30, "regression")]

    for name, shape, target in (("tall", TALL, 4), ("wide", WIDE, 1)):
        ours, found = time_rank(shape.path(), "mrmr:measure=f_test,k=30,screen=false")
        theirs, expected = timed(lambda: peer(shape.path()))
        # Implementations floor the redundancy differently, which reorders columns that are all but independent.
        assert picks(found)[0] == expected[0] and set(picks(found)[:10]) <= set(expected)
        yield Lap(f"`mrmr:measure=f_test`, 30 picks, {name}", "mrmrs", theirs, ours, target)


def intervals() -> Iterator[Lap]:
    path, random = TALL.path(), np.random.default_rng(0)
    for method in ("pearson", "f_test", "pca:components=10", "ols"):
        with_intervals, _ = time_rank(path, method, intervals=True, replicates=100)
        yield Lap(
            f"`{method}`, 100 replicates, tall",
            "dfs, one ranking",
            time_rank(path, method)[0],
            with_intervals,
            1 / 3,
        )
    peers = {
        "spearman": (MEDIUM, "SciPy", scipy_spearman),
        "f_test": (TALL, "scikit-learn", f_regression),
        "mutual_info": (
            MEDIUM,
            "scikit-learn",
            lambda values, y: mutual_info_classif(values[:, :10], y, n_jobs=2),
        ),
    }
    for method, (shape, name, peer) in peers.items():
        values, target = read_matrix(shape.path())
        rows = np.flatnonzero(random.random(len(target)) < 0.8)
        once, _ = timed(lambda: peer(values[rows], target[rows]), 2)
        once *= 20 if method == "mutual_info" else 1
        ours, _ = time_rank(shape.path(), method, intervals=True, replicates=100)
        table = "tall" if shape is TALL else "medium"
        yield Lap(
            f"`{method}`, 100 replicates, {table}",
            f"{name} in a loop",
            100 * once,
            ours,
            20,
            "peer scaled from one replicate",
        )


RACES = [spearman, pearson, f_test, pca_and_ols, mutual_info, mrmr, mrmr_f_test, intervals]

"""The usual tool for each job of the grid, timed from Parquet files or from a pandas frame.

Where a peer takes no weights, text or gaps, it gets the easier problem: no weights, codes and zeros.
"""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.feature_selection import f_classif, f_regression, mutual_info_classif, mutual_info_regression
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.boosting import fit_like_boosted
from benchmarks.racing import on_two_threads, timed
from benchmarks.statistic_races import scipy_spearman
from benchmarks.tables import Shape

FIT_ROWS = 5000  # Keeps the grid to minutes.
APPLIED = 10
_FOLDS = 5
_SHUFFLES = 5
Data = str | pd.DataFrame


@dataclass(frozen=True)
class Peer:
    name: str
    module: str
    """What a script would have to import."""
    seconds: Callable[[Data, Shape], float]


def best(call: Callable[[], object]) -> float:
    return timed(call, 3, patience=1)[0]


def numeric(shape: Shape) -> list[str]:
    return [f"x{j}" for j in range(shape.columns) if not shape.is_text(j)]


def matrix(data: Data, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Rows × columns, with codes for text, and the target."""
    if isinstance(data, str):
        table = pq.read_table(data, columns=[*names, "y"])
    else:
        table = pa.Table.from_pandas(data, columns=[*names, "y"])
    columns = [
        column if pa.types.is_floating(column.type) else column.combine_chunks().dictionary_encode().indices
        for column in table.columns[:-1]
    ]
    values = pa.table(columns, names=names).to_tensor(null_to_nan=True, row_major=False).to_numpy()
    return values, table["y"].to_numpy()


def filled(data: Data, shape: Shape, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    values, target = matrix(data, names)
    return np.nan_to_num(values) if shape.missing else values, target


def lazily(data: Data, names: list[str]) -> pl.LazyFrame:
    if isinstance(data, str):
        return pl.scan_parquet(f"{data}/*.parquet").select(*names, "y")
    return pl.from_pandas(data[[*names, "y"]]).lazy()


def reading(data: Data, shape: Shape) -> float:
    return best(lambda: pq.read_table(shape.path()))


def spearman(data: Data, shape: Shape) -> float:
    def with_gaps(values: np.ndarray, target: np.ndarray) -> list:
        return on_two_threads(lambda x: spearmanr(x[x == x], target[x == x]), values.T)

    return best(lambda: (with_gaps if shape.missing else scipy_spearman)(*matrix(data, numeric(shape))))


def pearson(data: Data, shape: Shape) -> float:
    names = numeric(shape)
    return best(lambda: lazily(data, names).select(pl.corr(name, "y") for name in names).collect())


def f_test(data: Data, shape: Shape) -> float:
    return best(lambda: (f_classif if shape.classes else f_regression)(*filled(data, shape, numeric(shape))))


def mutual_info(data: Data, shape: Shape) -> float:
    """Scaled up from two numeric columns, on two threads. Text columns, which cost less, are not counted."""
    estimate = mutual_info_classif if shape.classes else mutual_info_regression
    values, target = filled(data, shape, numeric(shape)[:2])
    seconds = best(lambda: on_two_threads(lambda column: estimate(column[:, None], target), values.T))
    return best(lambda: matrix(data, shape.names)) + seconds * len(numeric(shape)) / 2


def pca(data: Data, shape: Shape) -> float:
    def fit() -> None:
        values = StandardScaler(copy=False).fit_transform(filled(data, shape, numeric(shape))[0])
        PCA(svd_solver="covariance_eigh", copy=False).fit(values)

    return best(fit)


def ols(data: Data, shape: Shape) -> float:
    def fit() -> None:
        values, target = filled(data, shape, shape.names)
        if (text := np.array([shape.is_text(j) for j in range(shape.columns)])).any():
            values = sparse.hstack([values[:, ~text], OneHotEncoder().fit_transform(values[:, text])], "csr")
        LinearRegression(copy_X=False).fit(values, np.eye(shape.classes)[target] if shape.classes else target)

    return best(fit)


def with_model(explain: Callable[..., float]) -> Callable[[Data, Shape], float]:
    """The same model on as many rows, scaled up from one fold as if the two cores shared the folds perfectly.

    `explain` gives what that fold adds to its fit.
    """

    def seconds(data: Data, shape: Shape) -> float:
        loading, (values, target) = timed(lambda: matrix(data, shape.names), 2)
        rows = min(FIT_ROWS, len(target))
        train, test = np.split(np.arange(rows), [rows - rows // _FOLDS])
        text = [j for j in range(shape.columns) if shape.is_text(j)]
        fit = partial(fit_like_boosted, values[train], target[train], shape.classes, text, threads=1)
        fitting, model = timed(fit, 2, patience=1)
        return loading + _FOLDS / 2 * (fitting + explain(model, values[test], target[test], fitting))

    return seconds


def _shuffling(model, values: np.ndarray, target: np.ndarray, _fitting: float) -> float:
    """The predictions alone of a loop such as scikit-learn's."""
    return best(lambda: model.predict(values)) * values.shape[1] * _SHUFFLES


def _contributions(model, values: np.ndarray, _target: np.ndarray, _fitting: float) -> float:
    return best(lambda: model.predict(values, pred_contrib=True))


def _refitting(_model, values: np.ndarray, _target: np.ndarray, fitting: float) -> float:
    return fitting * values.shape[1]


def apply(data: Data, shape: Shape) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return best(lambda: lazily(data, shape.names[:APPLIED]).sink_parquet(f"{folder}/narrow"))


READING = Peer("reading", "pyarrow.parquet", reading)
PEERS = {
    "spearman": Peer("SciPy", "scipy.stats", spearman),
    "pearson": Peer("Polars", "polars", pearson),
    "f_test": Peer("scikit-learn", "sklearn.feature_selection", f_test),
    "mutual_info": Peer("scikit-learn", "sklearn.feature_selection", mutual_info),
    "pca": Peer("scikit-learn", "sklearn.decomposition", pca),
    "ols": Peer("scikit-learn", "sklearn.linear_model", ols),
    "model_importance": Peer("LightGBM", "lightgbm", with_model(lambda *_: 0)),
    "permutation": Peer("LightGBM", "lightgbm", with_model(_shuffling)),
    "drop_column": Peer("LightGBM", "lightgbm", with_model(_refitting)),
    "shap": Peer("LightGBM", "lightgbm", with_model(_contributions)),
    "apply": Peer("Polars", "polars", apply),
}

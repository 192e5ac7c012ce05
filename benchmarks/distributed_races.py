"""Optional peers that also scale out, on the same table and cores. They need `pyspark` with Java, and `dask-ml`."""

from collections.abc import Iterator

from benchmarks.racing import Lap, agree, time_rank, timed
from benchmarks.tables import TALL, Shape

_PCA = "pca:components=10,standardize=false"


def spark() -> Iterator[Lap]:
    from pyspark.ml.feature import PCA, UnivariateFeatureSelector, VectorAssembler
    from pyspark.ml.regression import LinearRegression
    from pyspark.sql import SparkSession

    local = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
    }
    session = (
        SparkSession.builder.master("local[2]")
        .config(map=local | {"spark.driver.memory": "8g"})
        .getOrCreate()
    )
    k_best = UnivariateFeatureSelector(labelCol="y").setFeatureType("continuous").setLabelType("continuous")
    peers = {
        "f_test": k_best.setSelectionThreshold(10),
        _PCA: PCA(k=10, inputCol="features"),
        "ols": LinearRegression(labelCol="y", solver="normal"),
    }

    def fit(estimator, shape: Shape):
        return estimator.fit(
            VectorAssembler(inputCols=TALL.names, outputCol="features").transform(
                session.read.parquet(shape.path())
            )
        )

    with session:
        for method, estimator in peers.items():
            fit(estimator, Shape(20_000, TALL.columns))
            (theirs, fitted), (ours, found) = (
                timed(lambda: fit(estimator, TALL), 1),
                time_rank(TALL.path(), method),
            )
            if method == "ols":
                agree(found.statistic, fitted.coefficients.toArray(), 1e-6)
            yield Lap(f"`{method.partition(':')[0]}`, tall", "Spark MLlib", theirs, ours, None)


def dask_ml() -> Iterator[Lap]:
    import dask.dataframe as dd
    from dask_ml.decomposition import PCA

    def fit():
        values = dd.read_parquet(TALL.path())[TALL.names].to_dask_array(lengths=True)
        return PCA(10, svd_solver="tsqr").fit(values)

    (theirs, fitted), (ours, found) = timed(fit, 1), time_rank(TALL.path(), _PCA)
    agree(found.score, fitted.explained_variance_ @ fitted.components_**2, 1e-3)
    yield Lap("`pca`, tall", "dask-ml", theirs, ours, None)


RACES = [spark, dask_ml]

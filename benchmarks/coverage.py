"""How often 95% intervals hold the true score, on simulated tables: `python -m benchmarks.coverage`.

Every variable is normal, so each statistic's true value follows from the correlations. A model's importance
has no such formula: its true value is its mean over further tables of the same size.
"""

import argparse
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal, norm

import dfs
from dfs.kernels.binning import Quantiles

ROWS, GROUP_ROWS, LEVELS = 400, 4, 4
KINDS = ("strong", "weak", "faint", "useless")
CALIBRATED = ("spearman", "pearson", "ols")
_REFERENCE_TABLES = 30


@dataclass(frozen=True)
class World:
    """A law that tables are drawn from."""

    strengths: tuple[float, ...]
    """Each kind of column's correlation with the target."""
    counts: tuple[int, ...]
    independent: bool
    """Whether columns add up to the target. Otherwise they are noisy copies of it."""
    grouped: bool = False
    """Whether half of every variable's variance is shared within groups."""
    classes: int = 0
    categorical: bool = False

    @property
    def correlations(self) -> np.ndarray:
        return np.repeat(self.strengths, self.counts)

    @property
    def kinds(self) -> np.ndarray:
        return np.repeat(KINDS, self.counts)

    def table(self, seed: int) -> dfs.Table:
        generator, r = np.random.default_rng(seed), self.correlations
        normals = generator.normal(size=(ROWS, len(r) + 1))
        if self.grouped:
            shared = generator.normal(size=(ROWS // GROUP_ROWS, len(r) + 1)).repeat(GROUP_ROWS, axis=0)
            normals = (normals + shared) / np.sqrt(2)
        x, y = normals[:, 1:], normals[:, 0]
        if self.independent:
            y = x @ r + np.sqrt(1 - r @ r) * y
        else:
            x = np.outer(y, r) + np.sqrt(1 - r**2) * x
        frame = pd.DataFrame(_cut(x, LEVELS) if self.categorical else x).add_prefix("x")
        return dfs.Table(
            frame.assign(y=_cut(y, self.classes) if self.classes else y),
            "y",
            group=np.arange(ROWS) // GROUP_ROWS if self.grouped else None,
            categorical="x*" if self.categorical else (),
        )


# Weak is about three standard errors from nothing, and faint about one and a half.
COPIES = World((0.7, 0.16, 0.08, 0), (20, 20, 20, 20), independent=False)
MANY_COPIES = replace(COPIES, counts=(60, 120, 60, 120))
SUM = World((0.3, 0.11, 0.05, 0), (6, 6, 4, 6), independent=True)
SMALL_SUM = World((0.45, 0.15, 0, 0), (3, 3, 0, 4), independent=True)


def _edges(parts: int) -> np.ndarray:
    return norm.ppf(np.linspace(0, 1, parts + 1))


def _cut(values: np.ndarray, parts: int) -> np.ndarray:
    return np.digitize(values, _edges(parts)[1:-1])


def _variance_kept(parts: int) -> float:
    """The share of a normal's variance that lies between its equally likely parts."""
    return parts * float((np.diff(norm.pdf(_edges(parts))) ** 2).sum()) if parts else 1.0


@cache
def _binned(r: float) -> tuple[float, float]:
    """Mutual information and Cramér's V of two normals, in the bins that the methods use."""
    bins = len(Quantiles.plan(ROWS).cuts) + 1
    corners = np.stack(np.meshgrid(*[_edges(bins).clip(-8, 8)] * 2), axis=-1)
    cells = np.diff(np.diff(multivariate_normal(cov=[[1, r], [r, 1]], seed=0).cdf(corners), axis=0), axis=1)
    lift = cells * bins**2
    return (
        (float((cells * np.log(lift)).sum()), float(np.sqrt((lift - 1).var() / (bins - 1)))) if r else (0, 0)
    )


def _communalities(r: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.outer(r, r) + np.diag(1 - r**2))
    return values[-1] * vectors[:, -1] ** 2


@cache
def _mean_scores(method: str, world: World) -> np.ndarray:
    """Columns of one kind are interchangeable, so they share their mean."""
    tables = (world.table(1_000_000 + seed) for seed in range(_REFERENCE_TABLES))
    means = np.mean([_ranking(table, method)["score"] for table in tables], axis=0)
    return pd.Series(means).groupby(world.kinds).transform("mean").to_numpy()


def true_scores(method: str, world: World) -> np.ndarray:
    r, terms = world.correlations, max(world.classes - 1, 1)
    explained = r**2 * _variance_kept(world.classes) * _variance_kept(LEVELS * world.categorical)
    match method:
        case "pearson" | "ols":
            return np.sqrt(explained / terms)
        case "spearman" | "mrmr:measure=spearman":
            return 6 / np.pi * np.arcsin(r / 2)
        case "f_test":
            return explained / (1 - explained) * (ROWS - terms - 1) / terms
        case "mutual_info" | "mrmr":
            return np.array([_binned(each)[0] for each in r])
        case "chi2":
            return np.array([_binned(each)[1] for each in r])
        case "pca":
            return _communalities(r)
    return _mean_scores(method, world)


def _ranking(table: dfs.Table, method: str, **options: object) -> pd.DataFrame:
    frame = dfs.rank(table, method=method, workers=1, **options).to_frame()
    return frame.set_index("feature").loc[table.data.columns[:-1]]


@dataclass(frozen=True)
class Case:
    method: str
    world: World
    tables: int
    resample: str = "subsample"

    @property
    def name(self) -> str:
        world = self.world
        marks = [
            world.grouped * "grouped",
            world.categorical * "categorical",
            bool(world.classes) * "3 classes",
        ]
        return ", ".join([self.method, *filter(None, marks)])

    def coverage(self, first_seed: int = 0) -> dict[str, float]:
        """Per kind of column, the share of intervals that hold the true score; then the same for all ranks."""
        truth, held, ranks_held = true_scores(self.method, self.world).round(12), [], []
        # Equal columns may come in any order, so each has a run of true ranks.
        best, worst = 1 + (truth > truth[:, None]).sum(axis=1), (truth >= truth[:, None]).sum(axis=1)
        for seed in range(first_seed, first_seed + self.tables):
            found = _ranking(self.world.table(seed), self.method, resample=self.resample, seed=seed)
            held.append((found["low"] <= truth) & (truth <= found["high"]))
            ranks_held.append(((found["rank_low"] <= worst) & (best <= found["rank_high"])).mean())
        by_kind = pd.Series(np.mean(held, axis=0)).groupby(self.world.kinds, sort=False).mean()
        return by_kind.to_dict() | {"ranks": float(np.mean(ranks_held))}

    def required(self, kind: str) -> tuple[float, float]:
        if self.name.removesuffix(", grouped") not in CALIBRATED or kind == "ranks":
            return 0.90, 1.0
        # Near 0, folding turns misses on the far side into hits.
        return (0.92, 0.98) if kind in ("strong", "weak") else (0.92, 1.0)


def cases() -> Iterator[Case]:
    plain = [
        *(Case(method, MANY_COPIES, 40) for method in ("spearman", "pearson")),
        Case("ols", SUM, 50),
    ]
    others = [
        *(Case(method, COPIES, 12) for method in ("chi2", "mutual_info", "pca")),
        Case("f_test", MANY_COPIES, 12),
        Case("f_test", replace(COPIES, classes=3), 12),
        Case("mutual_info", replace(COPIES, grouped=True), 12),
        Case("ols", replace(SUM, classes=3), 15),
        Case("ols", replace(SUM, categorical=True), 10),
        Case("mrmr", SUM, 10),
        *(Case(f"{method}:model=linear", SMALL_SUM, 12) for method in ("permutation", "drop_column")),
        Case("model_importance", SMALL_SUM, 24),
        *(Case(method, SMALL_SUM, 8) for method in ("permutation", "shap")),
        Case("drop_column", SMALL_SUM, 2),
    ]
    for case in (
        *plain,
        *(replace(each, world=replace(each.world, grouped=True)) for each in plain),
        *others,
    ):
        yield from (case, replace(case, resample="bootstrap"))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run only the cases whose name holds one of these")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the number of tables")
    given, missed = parser.parse_args(arguments), 0
    heads = ["method", "resample", "tables", *KINDS, "ranks", "CPU seconds"]
    print("| " + " | ".join(heads) + " |\n|" + " --- |" * len(heads))
    for case in cases():
        if given.only and not any(part in case.name for part in given.only):
            continue
        case, started = replace(case, tables=max(1, round(case.tables * given.scale))), time.process_time()
        cells = dict.fromkeys((*KINDS, "ranks"), "")
        for kind, share in case.coverage().items():
            least, most = case.required(kind)
            cells[kind] = f"{share:.1%}" + ("" if least <= share <= most else " (missed)")
            missed += not least <= share <= most
        row = [case.name, case.resample, case.tables, *cells.values(), f"{time.process_time() - started:.1f}"]
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())

"""One small run of each shape that a report must cope with. Each is made once."""

import json
import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import dfs
from dfs.results.kinds import from_record
from tests.helpers import noise, planted

CLOSING_TAG = "</script><img src=x onerror=alert(1)>"
AWKWARD = [
    "<script>",
    "$x_1$",
    "_private",
    "年齢",
    "$\\frac{$",
    CLOSING_TAG,
    "a\nb\x00",
    "long_" * 400 + "end",
]


def awkward_table():
    frame = planted(200, len(AWKWARD) + 2)
    return frame.rename(columns=dict(zip(frame.columns, AWKWARD, strict=False))).assign(flat=1.0)


def _many_classes():
    frame = noise(3000, 3).assign(y=[f"c{row % 1000}" for row in range(3000)])
    return dfs.select(frame, "y", "f_test", k=2, model="linear")


_MAKERS = {
    "elimination": lambda: dfs.select(planted(400, 8), "y", "ols", model="linear"),
    "stepwise": lambda: dfs.select(planted(400, 5), "y", "ols", model="linear", step=1, against="previous"),
    "probes": lambda: dfs.select(planted(400, 8), "y", "pearson", probes=20, intervals=True),
    "several methods": lambda: dfs.rank(planted(200, 30).assign(kind=list("ab") * 100), "y", ["chi2", "pca"]),
    "comparison": lambda: dfs.compare(planted(300, 8), "y", ["pearson", "pca"], "linear", [1, 3]),
    "no winner": lambda: dfs.compare(
        noise(100, 6).rename(columns={"x0": "y"}), "y", "pearson", "linear", [2]
    ),
    "awkward names": lambda: dfs.select(awkward_table(), "y", "pearson", k=len(AWKWARD)),
    "nothing selected": lambda: dfs.select(noise(200, 5), "x0", "ols", model="linear"),
    "nothing scored": lambda: dfs.select(noise(50, 1).assign(flat=1.0), "x0", "pearson", k=1),
    "infinite score": lambda: dfs.rank(
        noise(60, 2).assign(copy=[0.0, 1.0] * 30, y=[0, 1] * 30), "y", "f_test"
    ),
    "one column": lambda: dfs.select(planted(200, 3)[["x0", "y"]], "y", "ols", model="linear"),
    "no target": lambda: dfs.rank(noise(50, 4), method="pca"),
    "many classes": _many_classes,
}
SHAPES = list(_MAKERS)


@cache
def run(shape):
    return _MAKERS[shape]()


@cache
def page(shape):
    return run(shape).to_html()


def altered(result, **facts):
    return from_record(replace(result.record, run=result.run | facts))


def wide(columns, methods=("pearson", "f_test", "chi2")):
    """A ranking of many columns, each method in an order of its own, without the cost of measuring them."""
    random, names = np.random.default_rng(0), np.array([f"sensor_{j}" for j in range(columns)])
    figures = {"rank": np.arange(1, columns + 1), "status": "ok"}
    ranking = pd.concat(
        pd.DataFrame({"method": method, "feature": random.permutation(names), **figures}).assign(
            score=np.sort(random.exponential(size=columns))[::-1]
        )
        for method in methods
    )
    result = altered(run("no target"), columns=columns, methods={method: {} for method in methods})
    return from_record(replace(result.record, ranking=ranking.reset_index(drop=True), tables={}))


def table_of(html):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html, re.S)[1])

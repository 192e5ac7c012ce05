"""A seeded part of `python -m benchmarks.coverage`."""

from dataclasses import replace

import pytest

from benchmarks.coverage import COPIES, MANY_COPIES, SMALL_SUM, SUM, Case

GROUPED = replace(MANY_COPIES, grouped=True)
QUICK = [
    Case("pearson", MANY_COPIES, 12),
    Case("pearson", GROUPED, 12, "bootstrap"),
    Case("spearman", MANY_COPIES, 12, "bootstrap"),
    Case("spearman", GROUPED, 12),
    *(Case(method, MANY_COPIES, 3) for method in ("f_test", "chi2", "mutual_info")),
]
SLOW = [
    Case("ols", SUM, 50),
    Case("ols", replace(SUM, grouped=True), 50, "bootstrap"),
    Case("pca", COPIES, 12),
    Case("mrmr", SUM, 10),
    Case("permutation:model=linear", SMALL_SUM, 12),
]


@pytest.mark.parametrize(
    "case",
    [*QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in SLOW)],
    ids=lambda case: f"{case.name}, {case.resample}",
)
def test_intervals_cover_at_their_level(case):
    for kind, share in case.coverage().items():
        least, most = case.required(kind)
        assert least <= share <= most, kind

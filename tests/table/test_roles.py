import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dfs
from dfs.kernels.hashing import seeded_places
from dfs.refits import Splitter
from dfs.refits.sampling import quotas
from dfs.table.tiles import join_rows, read_rows
from tests.helpers import codes, noise, opened, planted, ranked


def candidates(frame, **options):
    return opened(frame, target="y", **options).columns.names


def test_an_exact_name_wins_over_a_pattern(tmp_path):
    frame = planted(50, 12)
    assert candidates(frame, features="x1*") == ["x1", "x10", "x11"]
    assert candidates(frame, features=["x1*", "x10"], exclude="x1?") == ["x1", "x10"]
    assert candidates(frame, features="x1*", exclude="x1", weight=frame.x0**2) == ["x10", "x11"]
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfx3\r\n\r\nx2 \r\n")
    assert candidates(frame, features=f"@{tmp_path}/names.txt") == ["x2", "x3"]


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b"] * 20, "classification"),
        ([True, False] * 20, "classification"),
        ([0.0, -0.0, 1.0, 1.0] * 10, "classification"),
        (list(range(20)) * 2, "classification"),
        (pd.Categorical([0.5, 1.5] * 20), "classification"),
        ([*range(20), 20] + [0] * 19, "regression"),
        ([0.5, 1.5] * 20, "regression"),
        ([1, 2, 3, 3, 4], "regression"),
    ],
)
def test_the_task_follows_the_target(values, task):
    assert dfs.rank(noise(len(values), 2).assign(y=values), "y").run["task"] == task


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "Y"}, "Did you mean 'y'"),
        ({"target": None}, "needs a target"),
        ({"target": "flat"}, "one class only"),
        ({"target": "void"}, "missing in 60 rows"),
        ({"where": "x0 > 99"}, "no rows.*x0 > 99"),
        ({"target": "word", "task": "regression"}, "holds text"),
        ({"balance": "weights"}, "needs classes"),
        ({"weight": "word"}, "column of numbers"),
        ({"time": "word"}, "needs numbers, dates"),
        ({"time": "void"}, "missing values"),
        ({"exclude": "x"}, "matches no column"),
        ({"features": "y"}, "both --features and --target"),
        ({"exclude": "*"}, "No candidate"),
        ({"features": "@nowhere.txt"}, "nowhere.txt"),
        ({"together": "x*"}, "NAME=GLOB"),
        ({"together": ["a=x*", "b=x1"]}, "both 'a' and 'b'"),
    ],
)
def test_bad_roles_are_explained(options, message):
    frame = planted(60, 3).assign(flat=1, void=np.nan, word=["a", "b"] * 30)
    with pytest.raises(dfs.InputError, match=message):
        dfs.rank(frame, **{"target": "y"} | options)


def test_rows_without_a_target_are_left_out_and_counted(any_partitioning):
    frame = planted(400, 3)
    ranking = dfs.rank(frame.assign(y=frame.y.mask(frame.index < 100)), "y", "spearman")
    assert (ranking.run["rows"], codes(ranking)) == (300, {"missing_target"})
    assert ranking.to_frame().equals(dfs.rank(frame[100:], "y", "spearman").to_frame())


def test_a_filter_equals_filtering_first():
    frame = planted(400, 3)
    for target, method in (("y", "permutation"), (None, "pca")):
        found = dfs.rank(frame, target, method, where=["x2 > -0.5", "x1 < 1"]).to_frame()
        pd.testing.assert_frame_equal(
            found, dfs.rank(frame.query("x2 > -0.5 and x1 < 1"), target, method).to_frame()
        )


def test_levels_match_by_value_across_files(tmp_path):
    for name, levels in (("first", "ac"), ("second", "ba")):
        city = pa.array(list(levels) * 50).dictionary_encode()
        pq.write_table(
            pa.table({"city": city, "y": [each == "a" for each in levels] * 50}), tmp_path / f"{name}.parquet"
        )
    assert ranked(str(tmp_path), "mutual_info:adjust=false").score["city"] == pytest.approx(np.log(2))


def test_dates_decimals_and_flags_are_numbers():
    steps = np.random.default_rng(0).integers(0, 500, 200).tolist()
    table = pa.table(
        {
            "date": [datetime.date(2020, 1, 1) + datetime.timedelta(step) for step in steps],
            "moment": pa.array(steps, pa.timestamp("ms", "UTC")),
            "clock": pa.array(steps, pa.time32("s")),
            "span": pa.array(steps, pa.duration("us")),
            "price": [decimal.Decimal(step) / 100 for step in steps],
            "half": np.array(steps, np.float16),
            "y": steps,
        }
    )
    assert dfs.rank(table, "y", ["pearson", "spearman"]).to_frame().score.tolist() == pytest.approx([1] * 12)
    assert "date_selected" in codes(dfs.select(table, "y", "pearson", k=1))


def test_numbers_named_as_categorical_lose_their_order():
    frame = pd.DataFrame({"zip": np.arange(3000) % 100}).assign(y=lambda frame: frame.zip % 2)
    assert ranked(frame, "mutual_info").score["zip"] < 0.05
    assert ranked(frame, "mutual_info", categorical="zip").score["zip"] > 0.6


def slices_of(frame, stratified=True, **roles):
    dataset = opened(frame, target="y", **roles)
    return dataset, join_rows(
        [read_rows(piece.reader, cursor, False) for piece, cursor in dataset.pieces]
    ).rows.slices(stratified)


def test_a_rare_class_is_dealt_evenly_and_groups_stay_whole(any_partitioning):
    frame = noise(3000, 1).assign(y=np.arange(3000) >= 2880, g=np.arange(3000) % 120)
    assert set(np.bincount(slices_of(frame)[1][frame.y])) == {2}
    grouped = frame.assign(slice=slices_of(frame, group="g")[1])
    assert set(grouped.groupby("g").slice.nunique()) == {1}
    assert set(grouped.groupby("slice").g.nunique()) == {2}


def test_with_time_every_split_trains_on_the_past():
    frame = planted(2000, 3).assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(2000) * 7 % 90, "D")
    )
    dataset, slices = slices_of(frame, time="day")
    final, rest = Splitter.of(dataset.view()).set_aside(elsewhere=False)
    for split in (final, *rest.folds(5)):
        train, inner, test = (
            frame.day[np.isin(slices, part)] for part in (split.train, split.inner, split.test)
        )
        assert train.max() < inner.min() <= inner.max() < test.min()


@given(st.lists(st.integers(0, 3), min_size=1, max_size=300), st.integers(0, 99), st.data())
def test_seeded_places_are_an_order_of_each_class_however_rows_are_cut(classes, seed, data):
    strata, cut = np.array(classes, np.int32), data.draw(st.integers(0, len(classes)))
    sizes = np.bincount(strata, minlength=4)
    places = seeded_places(strata, np.zeros(4, np.int64), sizes, seed)
    for stratum, size in enumerate(sizes):
        assert sorted(places[strata == stratum]) == list(range(size))
    assert (
        seeded_places(strata[cut:], np.bincount(strata[:cut], minlength=4), sizes, seed).tolist()
        == places[cut:].tolist()
    )


@given(st.lists(st.integers(1, 10**7), min_size=1, max_size=8), st.integers(100, 10**6))
def test_a_sample_keeps_rare_classes_within_its_budget(sizes, budget):
    sizes = np.array(sizes)
    taken = np.array(quotas(sizes, budget))
    assert min(budget, sizes.sum()) - len(sizes) <= taken.sum() <= budget
    assert (np.minimum(sizes, budget // 2 // len(sizes)) <= taken)[sizes < sizes.mean() / 4].all()
    assert (taken <= sizes).all()


def test_balancing_by_weight_equals_giving_those_weights():
    frame = planted(600, 3).assign(y=lambda frame: frame.y > 2)
    by_hand = frame.assign(w=300 / frame.groupby("y").y.transform("size"))
    assert ranked(frame, "f_test", balance="weights").score.tolist() == pytest.approx(
        ranked(by_hand, "f_test", weight="w").score.tolist()
    )


@pytest.mark.parametrize("form", ["%Y-%m", "%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ"])
def test_time_may_be_iso_text(form):
    months = pd.Series(pd.date_range("2020-01-01", periods=30, freq="MS").repeat(10))
    frame = planted(300, 3)
    as_text, as_dates = (
        slices_of(frame.assign(t=each), time="t")[1] for each in (months.dt.strftime(form), months)
    )
    assert as_text.tolist() == as_dates.tolist()

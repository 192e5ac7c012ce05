import numpy as np
import pandas as pd
import pytest

import dfs
from dfs.evaluation import batches, intervals
from dfs.evaluation.ranks import ranks_from_bounds
from dfs.methods import METHODS, Permutation
from dfs.refits.sampling import Draw
from tests.helpers import codes, cut_into_pieces, noise, planted, ranked

BOUNDS = ["low", "high", "rank_low", "rank_high"]
FITTING = ("model_importance", "permutation", "drop_column", "shap")
EVERY_METHOD = [f"{name}:model=linear" if name in FITTING else name for name in METHODS]


@pytest.mark.parametrize("resample", ["subsample", "bootstrap"])
def test_every_method_keeps_its_estimate_and_bounds_it(resample):
    frame = planted(300, 5).assign(flat=1.0)
    plain = dfs.rank(frame, "y", EVERY_METHOD).to_frame()
    found = dfs.rank(frame, "y", EVERY_METHOD, resample=resample, replicates=10).to_frame()
    pd.testing.assert_frame_equal(found.drop(columns=BOUNDS), plain, check_like=True, rtol=1e-9)
    scored = found[found.status == "ok"]
    assert ((scored.low <= scored.score) & (scored.score <= scored.high) & (scored.low < scored.high)).all()
    assert ((scored.rank_low <= scored["rank"]) & (scored["rank"] <= scored.rank_high)).all()
    assert scored.rank_low.min() == 1 and scored.rank_high.max() == 5
    assert found.loc[found.feature == "flat", BOUNDS].isna().all(axis=None)


@pytest.mark.parametrize("resample", ["subsample", "bootstrap"])
def test_a_correlation_has_its_textbook_error(resample):
    frame = noise(1000, 60).assign(y=noise(1000, 1, seed=1).x0)
    found = ranked(frame, "pearson", resample=resample)
    assert (found.high - found.score).mean() == pytest.approx(2.02 / np.sqrt(1000), rel=0.06)
    assert 0.85 < (found.low == 0).mean() <= 1


def test_the_sign_of_a_column_changes_no_bound():
    frame, methods = planted(300, 5), ["pearson", "spearman", "ols", "f_test"]
    flipped = frame.assign(x0=-frame.x0, x4=-frame.x4)
    first, second = (dfs.rank(each, "y", methods, replicates=10).to_frame() for each in (frame, flipped))
    pd.testing.assert_frame_equal(first[BOUNDS], second[BOUNDS])


def test_f_is_bounded_as_the_correlation_is():
    frame = planted(1000, 5)
    r, f = (ranked(frame, method, intervals=True) for method in ("pearson", "f_test"))
    np.testing.assert_allclose(np.sqrt(f.high / (f.high + 998)), r.high, atol=0.004)


@pytest.mark.parametrize("method", ["mutual_info", "chi2"])
def test_a_score_clipped_at_zero_still_has_an_upper_bound(method):
    found = ranked(planted(500, 30), method, intervals=True)
    clipped = found[found.score == 0]
    assert len(clipped) > 5 and (clipped.low == 0).all() and (clipped.high > 0).all()


def test_a_copy_of_the_target_has_bounds():
    frame = planted(200, 3)
    found = dfs.rank(
        frame.assign(x2=frame.y), "y", ["pearson", "f_test", "mrmr:measure=f_test"], replicates=5
    )
    copy = found.to_frame().query("feature == 'x2'").set_index("method")
    assert copy.low["pearson"] == pytest.approx(1) and copy.high["f_test"] == np.inf
    assert copy[BOUNDS].notna().all(axis=None)


def test_columns_that_mrmr_does_not_reach_have_a_frequency_but_no_bounds():
    found = dfs.select(planted(400, 12), "y", "mrmr", k=4, replicates=20).to_frame()
    unreached = found[found.status == "not_reached"]
    assert len(unreached) == 8 and unreached[BOUNDS].isna().all(axis=None) and unreached.frequency.sum() > 0
    assert found.rank_high[0] < 4 < found.rank_high[3]


def test_a_set_shares_one_interval():
    frame = planted(400, 5)
    alone = ranked(frame, "pearson", replicates=20)
    found = ranked(frame, "pearson", replicates=20, together={"pair": ["x4", "x1"]})
    for member in ("x1", "x4"):
        assert found.loc[member, ["low", "high"]].tolist() == alone.loc["x1", ["low", "high"]].tolist()


def test_ranks_span_the_columns_whose_intervals_overlap():
    low, high = np.array([0.8, 0.3, 0.2, 0.0, np.nan]), np.array([0.9, 0.5, 0.4, 0.25, np.nan])
    assert ranks_from_bounds(low, high)[:, :4].T.tolist() == [[1, 1], [2, 3], [2, 4], [3, 4]]


@pytest.mark.parametrize("role", ["group", "time"])
def test_repeating_rows_within_groups_or_periods_adds_no_certainty(role):
    once = planted(240, 20).assign(unit=np.arange(240))
    repeated = once.loc[once.index.repeat(9)]

    def reach(frame, **options):
        found = ranked(frame, "pearson", intervals=True, **options)
        return (found.high - found.score).mean()

    assert reach(repeated, **{role: "unit"}) == pytest.approx(reach(once, exclude="unit"), rel=0.1)
    assert reach(repeated, exclude="unit") == pytest.approx(reach(once, exclude="unit") / 3, rel=0.1)


def test_saying_how_to_make_intervals_asks_for_them():
    frame = planted(300, 4)
    narrow = dfs.rank(frame, "y", "pearson", level=0.5)
    usual = dfs.rank(frame, "y", "pearson", intervals=True)
    made = {"resample": "subsample", "replicates": 100, "level": 0.5, "slices": 60}
    assert made.items() <= narrow.run["intervals"].items()
    assert (narrow.to_frame().high < usual.to_frame().high).all()
    assert "50% intervals, from 100 subsamples" in str(narrow)


def test_each_method_has_its_own_count_of_replicates():
    found = dfs.rank(planted(200, 3), "y", ["pearson", "permutation"], model="linear", intervals=True)
    assert found.run["intervals"]["replicates_by_method"] == {"pearson": 100, "permutation": 20}


@pytest.mark.parametrize(
    "rule",
    [{"k": 3}, {"fdr": 0.01}, {"probes": 20}, {"k": 3, "model": "linear"}, {"model": "linear"}],
    ids=str,
)
def test_selection_says_how_often_each_column_is_chosen(rule):
    frame = planted(600, 8)
    plain, found = (dfs.select(frame, "y", "f_test", **rule, **more) for more in ({}, {"replicates": 6}))
    pd.testing.assert_frame_equal(found.to_frame().drop(columns=[*BOUNDS, "frequency"]), plain.to_frame())
    frequency = found.to_frame().set_index("feature").frequency
    assert (frequency[["x0", "x1", "x2"]] == 1).all() and frequency.drop(["x0", "x1", "x2"]).mean() < 0.3


def test_twins_share_their_frequency():
    frame = planted(400, 6)
    twins = frame.assign(x4=frame.x0 + 0.01 * frame.x4, x5=frame.x0 + 0.01 * frame.x5).drop(columns="x0")
    frequency = dfs.select(twins, "y", "pearson", k=1, resample="bootstrap").to_frame().frequency
    assert frequency[:2].sum() == pytest.approx(1) and frequency[1] > 0


def test_few_groups_make_few_slices_and_too_few_are_refused():
    frame = planted(200, 3)
    found = dfs.rank(frame, "y", "pearson", group=np.arange(200) % 8, intervals=True)
    assert found.run["intervals"]["slices"] == 8 and "few_slices" in codes(found)
    with pytest.raises(dfs.InputError, match="--intervals needs at least 5 groups"):
        dfs.rank(frame, "y", "pearson", group=np.arange(200) % 4, intervals=True)


@pytest.mark.parametrize("resample", ["subsample", "bootstrap"])
@pytest.mark.parametrize("target", [[1] + [0] * 59, [2, 1] + [0] * 58, np.linspace(0, 1, 5)], ids=len)
def test_replicates_may_lack_a_class_or_nearly_all_rows(target, resample):
    frame = noise(len(target), 3).assign(y=target)
    methods = ["f_test", "chi2", "mutual_info", "mrmr", "ols", "pca", *["spearman"] * int(max(target) == 1)]
    found = dfs.rank(frame, "y", methods, resample=resample, replicates=20)
    assert found.to_frame().query("status == 'ok'")[BOUNDS].notna().all(axis=None)
    assert codes(found) & {"rough_intervals", "few_slices"}


def test_replicates_that_cannot_be_fitted_are_counted():
    frame = planted(300, 3).assign(unit=np.arange(300) % 9)
    found = dfs.rank(
        frame, "y", "permutation", model="linear", group="unit", folds=5, resample="bootstrap", replicates=20
    )
    assert "replicates_left_out" in codes(found) and 10 <= found.run["intervals"]["replicates"] < 20


def test_a_fault_is_not_taken_for_a_small_replicate(monkeypatch):
    score = Permutation.score

    async def failing(method, view):
        if view.subset is not None and not view.subset.repeats[0]:
            raise dfs.InputError("The disk is full.")
        return await score(method, view)

    monkeypatch.setattr(Permutation, "score", failing)
    with pytest.raises(dfs.InputError, match=r"^The disk is full"):
        dfs.rank(planted(200, 3), "y", "permutation", model="linear", intervals=True)


def test_replicates_too_small_for_their_folds_are_refused():
    frame = planted(200, 3).assign(unit=np.arange(200) % 5)
    with pytest.raises(dfs.InputError, match=r"--intervals: 20 of 20 replicates .* fewer --folds"):
        dfs.rank(frame, "y", "permutation", model="linear", folds=5, group="unit", intervals=True)


@pytest.mark.parametrize("method", ["pearson", "f_test", "pca", "ols", "spearman", "mutual_info", "chi2"])
def test_intervals_add_no_pass(method, monkeypatch):
    reads = cut_into_pieces(monkeypatch, [100, 250])
    dfs.rank(planted(400, 4), "y", method)
    without = reads["x0"]
    reads.clear()
    dfs.rank(planted(400, 4), "y", method, intervals=True)
    assert reads["x0"] <= without
    assert reads["x0"] == 400


def test_models_draw_their_sample_once(monkeypatch):
    drawn, summarise = [], Draw.summarise
    monkeypatch.setattr(Draw, "summarise", lambda draw, tile: drawn.append(1) or summarise(draw, tile))
    dfs.rank(planted(200, 3), "y", "model_importance", folds=2, replicates=5)
    assert len(drawn) == 1


def test_little_memory_means_smaller_batches_and_the_same_result(monkeypatch):
    frame, sizes = planted(300, 5), []
    together = dfs.rank(frame, "y", "mrmr", replicates=10).to_frame()
    monkeypatch.setattr(dfs.methods.Mrmr, "held_bytes", lambda _, view: view.dataset.engine.task_memory // 4)
    monkeypatch.setattr(
        intervals, "in_batches", lambda *given: sizes.append(given[2]) or batches.in_batches(*given)
    )
    pd.testing.assert_frame_equal(dfs.rank(frame, "y", "mrmr", replicates=10).to_frame(), together)
    assert sizes == [3]


def test_workers_and_pieces_change_nothing(two_workers, monkeypatch):
    frame, methods = planted(400, 5, classes=2), ["spearman", "f_test", "chi2", "mrmr", "ols", "permutation"]
    options = {"replicates": 5, "resample": "bootstrap", "folds": 2}
    expected = dfs.rank(frame, "y", methods, **options).to_frame()
    on_workers = dfs.rank(frame, "y", methods, cluster=two_workers, **options).to_frame()
    cut_into_pieces(monkeypatch, [1, 3, 3, 150], batch=97)
    for found in (on_workers, dfs.rank(frame, "y", methods, **options).to_frame()):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    ("command", "options", "named"),
    [
        (dfs.rank, {"level": 95}, "--level"),
        (dfs.rank, {"replicates": 1}, "--replicates"),
        (dfs.rank, {"resample": "jackknife"}, "--resample"),
        (dfs.rank, {"model": "forest"}, "--model has no effect"),
        (dfs.rank, {"clip": False}, "--no-clip has no effect"),
        (dfs.select, {"method": "pearson", "k": 2, "metric": "r2"}, "--metric has no effect"),
        (dfs.select, {"method": "pearson", "k": 2, "model": "linear", "folds": 3}, "--folds has no effect"),
    ],
)
def test_bad_and_idle_options_are_refused(command, options, named):
    with pytest.raises(dfs.InputError, match=named):
        command(planted(50, 3), "y", **options)

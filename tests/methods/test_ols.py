import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dfs
from tests.helpers import codes, cut_into_pieces, noise, planted, ranked


def least_squares(columns, y):
    design = np.column_stack([np.ones(len(columns)), columns])
    beta = np.linalg.lstsq(design, y)[0]
    residual = y - design @ beta
    return beta, residual.T @ residual, np.linalg.inv(design.T @ design)


def test_ols_equals_the_textbook_with_missing_values_at_the_mean(any_partitioning):
    frame = planted(500, 5)
    frame.loc[:120, "x1"] = frame.loc[frame.x4 > 0.5, "x2"] = np.nan
    columns = frame.drop(columns="y").fillna(frame.mean())
    beta, squares, inverse = least_squares(columns, frame.y.to_numpy())
    errors = np.sqrt(squares / 494 * inverse.diagonal())[1:]
    found = ranked(frame, "ols")
    assert found.statistic.tolist() == pytest.approx(beta[1:], rel=1e-10)
    assert found.std_error.tolist() == pytest.approx(errors, rel=1e-10)
    assert found.p_value.tolist() == pytest.approx(2 * stats.t.sf(np.abs(beta[1:] / errors), 494), rel=1e-6)
    assert found.score.tolist() == pytest.approx(np.abs(beta[1:]) * columns.std() / frame.y.std())
    assert dfs.rank(frame, "y", "ols").details["ols"]["intercept"] == pytest.approx(beta[0])


def test_classes_are_indicators_whatever_their_labels():
    frame = planted(600, 4, classes=3)
    columns, indicators = frame.drop(columns="y"), pd.get_dummies(frame.y, dtype=float)
    beta = least_squares(columns, indicators.to_numpy())[0][1:]
    standardised = beta * columns.std().to_numpy()[:, None] / indicators.std().to_numpy()
    for labels in ({0: 0, 1: 1, 2: 2}, {0: 7, 1: 0, 2: 3}):
        found = ranked(frame.assign(y=frame.y.map(labels)), "ols")
        assert found.score.tolist() == pytest.approx(np.sqrt((standardised**2).mean(axis=1)))


def test_a_categorical_column_gets_one_partial_f_test(any_partitioning):
    frame = planted(600, 3).assign(city=np.random.default_rng(5).choice(list("abcd"), 600))
    frame["y"] += frame.city.map({"a": 0, "b": 0.2, "c": -0.1, "d": 0.1})
    numbers = frame[["x0", "x1", "x2"]]
    full = least_squares(
        numbers.join(pd.get_dummies(frame.city, drop_first=True, dtype=float)), frame.y.to_numpy()
    )
    f = (least_squares(numbers, frame.y.to_numpy())[1] - full[1]) / 3 / (full[1] / 593)
    found = ranked(frame, "ols")
    assert found.p_value["city"] == pytest.approx(stats.f.sf(f, 3, 593))
    assert found.statistic[:3].tolist() == pytest.approx(full[0][1:4])


def test_collinear_columns_share_the_coefficient_and_are_named():
    frame = planted(400, 4)
    alone, ranking = ranked(frame, "ols"), dfs.rank(frame.assign(copy=frame.x0), "y", "ols")
    found = ranking.to_frame().set_index("feature").statistic
    assert found[["x0", "copy", "x1"]].tolist() == pytest.approx(
        [*[alone.statistic["x0"] / 2] * 2, alone.statistic["x1"]]
    )
    assert [note.columns for note in ranking.notes if note.code == "collinear"] == [("x0", "copy")]


def test_two_columns_that_add_up_to_the_target_are_a_possible_leak():
    ranking = dfs.rank(noise(300, 5).assign(y=lambda frame: frame.x1 - frame.x3), "y", "ols")
    assert [note.columns for note in ranking.notes if note.code == "possible_leak"] == [("x1", "x3")]


def test_too_many_terms_are_refused_before_the_pass(monkeypatch):
    reads = cut_into_pieces(monkeypatch, [])
    with pytest.raises(dfs.InputError, match="at most 8,000 terms.*mrmr"):
        dfs.rank(noise(5, 8001).assign(y=np.linspace(0, 1, 5)), "y", "ols")
    assert set(reads) == {"y"}


def nist_digits(public_data, known_answers, name):
    ranking = dfs.rank(public_data / "nist" / f"{name}.parquet", "y", "ols", task="regression")
    found = ranking.to_frame().set_index("feature").statistic.to_dict() | {
        "intercept": ranking.details["ols"]["intercept"]
    }
    worst = max(
        abs(found[term] / certified - 1) for term, certified in known_answers["nist"][name]["coef"].items()
    )
    return -np.log10(worst + 1e-17), codes(ranking)


@pytest.mark.parametrize(
    ("name", "digits"),
    [("longley", 9), ("norris", 9), ("pontius", 9), ("wampler1", 5), ("wampler2", 5), ("wampler3", 5)],
)
def test_nist_certified_coefficients(public_data, known_answers, name, digits, any_partitioning):
    assert nist_digits(public_data, known_answers, name)[0] >= digits


@pytest.mark.parametrize("name", ["wampler4", "wampler5", "filip"])
def test_harder_nist_sets_are_right_or_said_to_be_collinear(
    public_data, known_answers, name, any_partitioning
):
    digits, notes = nist_digits(public_data, known_answers, name)
    assert digits >= 4 or "collinear" in notes


def test_four_methods_read_each_column_once(monkeypatch):
    reads, frame = cut_into_pieces(monkeypatch, [100, 350]), planted(500, 6)
    dfs.rank(frame, "y", ["pearson", "f_test", "pca", "ols"])
    assert {reads[name] for name in frame.columns[:-1]} == {500}


def test_rank_and_bin_methods_share_one_read_too(monkeypatch):
    reads, frame = cut_into_pieces(monkeypatch, [100, 350]), planted(500, 6)
    dfs.rank(frame, "y", ["spearman", "mutual_info", "chi2", "mrmr", "pearson"])
    assert {reads[name] for name in frame.columns[:-1]} == {500}


def test_levels_gaps_and_weights_together_equal_the_dense_design(any_partitioning):
    random, frame = np.random.default_rng(3), planted(600, 3)
    frame.loc[random.random(600) < 0.2, "x1"] = np.nan
    frame = frame.assign(
        city=random.choice(["a", "b", "c", None], 600),
        era=np.repeat(["old", "new", "next"], 200),  # Constant within most pieces.
        w=random.integers(1, 4, 600),
    )
    frame["y"] += (frame.city == "b") + 0.5 * (frame.era == "new")
    rows = frame.loc[frame.index.repeat(frame.w)].fillna({"city": "none"})
    design = pd.get_dummies(rows.drop(columns=["y", "w"]), drop_first=True, dtype=float)
    beta = least_squares(design.fillna(design.mean()), rows.y.to_numpy())[0]
    assert ranked(frame, "ols", weight="w").statistic[:3].tolist() == pytest.approx(beta[1:4], rel=1e-10)

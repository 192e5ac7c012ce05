import numpy as np
import pytest
from scipy.stats import false_discovery_control

import dfs
from tests.helpers import codes, noise, planted


def test_k_and_fraction_take_the_top():
    frame = planted(500, 10).assign(flat=0)
    assert dfs.select(frame, "y", "pearson", k=1).features == ["x0"]
    assert dfs.select(frame, "y", "pearson", fraction=0.25).features == ["x0", "x1", "x2"]
    everything = dfs.select(frame, "y", "pearson", k=99)
    assert (len(everything.features), codes(everything), everything.scores) == (
        10,
        {"fewer_than_asked"},
        None,
    )


def test_kept_columns_count_towards_k_and_a_set_counts_as_one():
    frame = planted(500, 10)
    assert dfs.select(frame, "y", "pearson", k=2, always_keep="x9").features == ["x0", "x9"]
    assert dfs.select(frame, "y", "pearson", k=2, together="pair=x[07]").features == ["x0", "x7", "x1"]


def test_fdr_is_benjamini_hochberg():
    frame = noise(400, 60).assign(y=lambda frame: frame.iloc[:, :20] @ np.linspace(0, 1, 20))
    found = dfs.select(frame, "y", "pearson", fdr=0.1).to_frame()
    assert found.selected.tolist() == (false_discovery_control(found.p_value) <= 0.1).tolist()
    assert 0 < found.selected.sum() < 25


@pytest.mark.parametrize(
    "method", [name for name in dfs.methods.METHODS if name not in ("pca", "drop_column")]
)
def test_signals_beat_probes(method):
    selection = dfs.select(planted(1500, 10), "y", method, probes=20)
    assert {"x0", "x1", "x2"} <= set(selection.features)
    assert len(selection.features) <= 6
    assert len(selection.to_frame()) == 10


def pure_noise(kind, seed):
    """200 useless columns, and options under which counting rows would find many of them significant."""
    random, rows = np.random.default_rng(seed + 500), 2000
    frame = noise(rows, 200, seed).assign(y=random.normal(size=rows))
    if kind == "balanced":
        return frame.assign(y=random.random(rows) < 0.02), {"balance": "weights"}
    if kind == "weighted":
        return frame.assign(w=random.lognormal(0, 1, rows)), {"weight": "w"}
    if kind == "rare class upweighted":
        return frame.assign(y=np.arange(rows) < 40, w=lambda frame: 1 + 4 * frame.y), {"weight": "w"}
    if kind == "grouped":
        customer = random.integers(0, 100, rows)
        return frame.iloc[customer].assign(customer=customer), {"group": "customer"}
    if kind == "drifting":
        return frame.ewm(alpha=0.1).mean().assign(day=np.arange(rows)), {"time": "day"}
    return frame, {}


KINDS = ["plain", "balanced", "weighted", "rare class upweighted", "grouped", "drifting"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["spearman", "f_test", "mutual_info", "chi2"])
def test_noise_passes_fdr_and_probes_only_as_often_as_promised(method, kind):
    by_fdr, by_probes = [], []
    for seed in range(8):
        frame, options = pure_noise(kind, seed)
        by_fdr.append(len(dfs.select(frame, "y", method, fdr=0.05, seed=seed, **options).features))
        by_probes.append(len(dfs.select(frame, "y", method, probes=20, seed=seed, **options).features))
    assert np.count_nonzero(by_fdr) <= 2
    assert np.mean(by_probes) / 200 < 0.11


def test_groups_cost_no_power_where_rows_vary_freely():
    frame = noise(20_000, 5).assign(
        shop=np.arange(20_000) % 10, y=lambda frame: 0.1 * frame.x0 + noise(20_000, 1, 3).x0
    )
    for method in ("pearson", "mutual_info", "ols"):
        assert dfs.select(frame, "y", method, fdr=0.01, group="shop").features == ["x0"]


@pytest.mark.parametrize(
    "rule",
    [
        {"method": "model_importance", "probes": 1},
        {"method": "spearman", "fraction": 0.2},
        {"method": "permutation", "probes": 1},
    ],
    ids=str,
)
def test_giving_a_model_scores_any_rule_on_untouched_rows(rule):
    frame = planted(3000, 15).assign(y=lambda frame: frame.y > frame.y.quantile(0.9))
    selection = dfs.select(frame, "y", balance="downsample", model="forest:n_estimators=30", **rule)
    scores = selection.scores
    assert {"x0", "x1"} <= set(selection.features)
    assert (selection.run["rows"], scores["rows_scored"]) == (600, 120)
    assert min(scores["all"], scores["selected"]) > scores["constant"] == pytest.approx(-np.log(2))
    assert min(*scores["predict_seconds"].values(), *scores["out_of_bag"].values()) > 0


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"k": 3, "fdr": 0.1}, "different rules"),
        ({"k": 0}, "--k must be a whole number"),
        ({"k": 2.5}, "--k must be a whole number"),
        ({"fraction": 20}, "at most 1"),
        ({"k": 3, "step": 1}, "steer elimination"),
        ({"tolerance": "two"}, "such as 2%"),
        ({"fdr": 0.1}, "permutation has none"),
        ({"against": "last"}, "'best' or 'previous'"),
        ({"fold": 3}, "Did you mean 'folds'"),
    ],
)
def test_a_bad_rule_is_explained(rule, message):
    with pytest.raises(dfs.InputError, match=message):
        dfs.select(planted(50), "y", **rule)

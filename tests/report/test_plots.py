import io
import pickle

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from dfs.errors import InputError
from dfs.report.wording import shorten_apart
from tests.report.runs import AWKWARD, run

pytestmark = pytest.mark.filterwarnings("error")


def axes_of(shape, *kind, **options):
    return run(shape).plot(*kind, **options).axes[0]


def labelled(axes, label):
    handles, labels = axes.get_legend_handles_labels()
    return handles[labels.index(label)]


def names_on(axes):
    return [label.get_text() for label in axes.get_yticklabels()]


@pytest.mark.parametrize(
    ("shape", "title"),
    [
        ("elimination", "Score as columns are dropped"),
        ("probes", "Top columns by pearson"),
        ("comparison", "Methods under the linear model"),
        ("no target", "Top columns by pca"),
    ],
)
def test_the_default_suits_the_result(shape, title):
    figure = run(shape).plot()
    assert isinstance(figure, Figure)
    assert figure.axes[0].get_title() == title


def test_bars_show_scores_intervals_and_the_probe():
    result, axes = run("probes"), axes_of("probes", count=5)
    best = result.to_frame().head(5)
    assert names_on(axes) == best["feature"].tolist()
    assert [bar.get_width() for bar in axes.patches] == best["score"].tolist()
    whiskers = np.array(labelled(axes, "95% interval").get_segments())[:, :, 0]
    np.testing.assert_allclose(whiskers, best[["low", "high"]])
    assert labelled(axes, "best probe").get_xdata()[0] == result.run["rule"]["probe_score"]


def test_each_method_has_its_own_bars_and_one_sorted_curve():
    assert len(run("several methods").plot().axes) == 2
    curve = labelled(axes_of("several methods", "importance"), "pca").get_ydata()
    assert len(curve) == 30 and curve[0] == 1 and (np.diff(curve) <= 0).all()


def test_the_size_kept_lies_in_the_tolerance_band():
    rule, axes = run("elimination").run["rule"], axes_of("elimination")
    band, kept = labelled(axes, "tolerance"), labelled(axes, "kept: 3")
    assert band.get_y() + band.get_height() == pytest.approx(rule["best_score"])
    assert band.get_height() == pytest.approx(rule["tolerance"])
    assert band.get_y() <= kept.get_ydata()[0] <= rule["best_score"] + 1e-9


def test_comparison_curves_are_means_over_folds():
    curve, axes = run("comparison").curve, axes_of("comparison")
    for method, label in [("pearson", "pearson"), ("random", "random columns")]:
        means = curve[curve["method"] == method].groupby("size")["score"].mean()
        np.testing.assert_allclose(labelled(axes, label).get_ydata(), means)
    everything = curve["score"][curve["method"] == "all"].mean()
    assert labelled(axes, "all columns").get_ydata()[0] == pytest.approx(everything)


def test_the_scree_shows_eigenvalues():
    drawn = axes_of("no target", "scree").lines[0].get_ydata()
    np.testing.assert_allclose(drawn, run("no target").eigenvalues["eigenvalue"])


def test_the_heat_map_follows_the_selection():
    result, axes = run("elimination"), axes_of("elimination", "redundancy")
    pairs = result.record.tables["redundancy"].set_index(["feature", "other"])["association"]
    assert names_on(axes) == result.features
    assert axes.images[0].get_array()[0, 2] == pairs[result.features[0], result.features[2]]


def test_an_infinite_score_is_the_longest_bar_and_says_so():
    axes = axes_of("infinite score")
    widths = [bar.get_width() for bar in axes.patches]
    assert np.isfinite(widths).all() and widths[0] > widths[1]
    assert [text.get_text().strip() for text in axes.texts] == ["∞"]


@pytest.mark.parametrize("kind", ["top", "redundancy"])
def test_names_stay_plain_text_whatever_the_users_settings(kind):
    with matplotlib.rc_context({"text.usetex": True}):
        figure = run("awkward names").plot(kind)
        figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
    labels = figure.axes[0].get_yticklabels()
    assert {"<script>", "$x_1$", "_private", "年齢"} <= set(names_on(figure.axes[0]))
    assert not any(label.get_parse_math() or label.get_usetex() for label in labels)
    assert any(name.startswith("long_") and name.endswith("end") for name in names_on(figure.axes[0]))
    assert len(labels) >= len(AWKWARD)


def test_long_names_that_differ_in_the_middle_are_told_apart():
    labels = shorten_apart([f"customer_mean_amount_{days}_days_before_the_order" for days in (7, 30)], 20)
    assert labels == ["…nt_7_days…the_order", "…nt_30_day…the_order"]


def test_a_figure_shows_itself_and_leaves_no_trace():
    before = dict(matplotlib.rcParams.copy())
    figure = pickle.loads(pickle.dumps(run("one column").plot()))
    assert figure._repr_png_()[0].startswith(b"\x89PNG")
    assert figure.canvas.manager is None  # Were it pyplot's, a notebook would show it a second time.
    assert dict(matplotlib.rcParams.copy()) == before


@pytest.mark.parametrize("kind", ["scree", "bars"])
def test_a_kind_the_run_cannot_give_names_those_it_can(kind):
    with pytest.raises(InputError, match="Choose from 'top', 'importance', 'redundancy'"):
        run("probes").plot(kind)


def test_other_plots_that_cannot_be_drawn():
    with pytest.raises(InputError, match="No column of this run has a score"):
        run("nothing scored").plot()
    with pytest.raises(InputError, match="count must be a whole number"):
        run("probes").plot(count=0)

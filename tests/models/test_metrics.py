import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from dfs.errors import InputError
from dfs.models import resolve_metric

BY_ROW = [("r2", 0), ("neg_mean_squared_error", 0), ("neg_mean_absolute_error", 0)] + [
    (name, classes) for name in ("neg_log_loss", "neg_brier_score", "accuracy") for classes in (2, 4)
]
OTHERS = [("neg_root_mean_squared_error", 0), ("explained_variance", 0), ("roc_auc", 2), ("f1", 2)]
OTHERS += [("average_precision", 2), ("roc_auc_ovr", 4), ("f1_macro", 4), ("top_k_accuracy", 4)]


def fitted_example(classes, seed, weighted):
    random = np.random.default_rng(seed)
    target = np.arange(60) % classes if classes else random.normal(size=60)
    features = random.normal(size=(60, 3)) + target[:, None]
    model = (LogisticRegression() if classes else LinearRegression()).fit(features, target)
    predictions = model.predict_proba(features) if classes else model.predict(features)
    return model, features, target.astype(float), predictions, random.random(60) if weighted else None


@given(st.sampled_from(BY_ROW + OTHERS), st.integers(0, 99), st.booleans())
def test_scores_equal_scikit_learn(case, seed, weighted):
    name, classes = case
    model, features, target, predictions, weights = fitted_example(classes, seed, weighted)
    metric = pickle.loads(pickle.dumps(resolve_metric(name, classes)))
    expected = metrics.get_scorer(name)(model, features, target, sample_weight=weights)
    assert metric.score(target, predictions, weights) == pytest.approx(expected, abs=1e-12)
    by_row = metric.row_scores(target, predictions, weights)
    if case in BY_ROW:
        assert np.average(by_row, weights=weights) == pytest.approx(expected, abs=1e-12)
    else:
        assert by_row is None


@pytest.mark.filterwarnings("ignore")
def test_every_scorer_name_serves_some_task():
    def serves(name, classes):
        try:
            return resolve_metric(name, classes).perfect == (not name.startswith("neg_"))
        except InputError:
            return False

    names = [name for name in metrics.get_scorer_names() if not name.endswith("_samples")]  # Multi-label.
    assert [name for name in names if not any(serves(name, classes) for classes in (0, 2, 3))] == []


@pytest.mark.parametrize("name", ["neg_log_loss", "roc_auc_ovr", "roc_auc_ovo", "top_k_accuracy", "f1_macro"])
@pytest.mark.parametrize("present", [1, 2, 3])
def test_classes_may_be_absent_from_the_scored_rows(name, present):
    _, _, target, predictions, _ = fitted_example(4, 0, False)
    kept = target >= 4 - present
    metric = resolve_metric(name, 4)
    if "roc_auc" in metric.name and len(set(target[kept])) == 1:
        with pytest.raises(InputError, match="hold one class"):
            metric.score(target[kept], predictions[kept], None)
        return
    good, bad = (metric.score(target[kept], each[kept], None) for each in (predictions, predictions[:, ::-1]))
    assert good > bad


def test_r2_of_a_constant_target():
    target, r2 = np.full(245, 0.1), resolve_metric("r2", 0)
    assert (r2.score(target, target, None), r2.score(target, target + 1, None)) == (1, 0)


def test_scorer_objects_and_callables():
    _, _, target, predictions, _ = fitted_example(0, 0, False)
    worst = np.abs(target - predictions).max()
    for scorer in (
        metrics.make_scorer(metrics.max_error, greater_is_better=False),
        lambda model, features, truth: -np.abs(model.predict(features) - truth).max(),
    ):
        metric = resolve_metric(scorer, 0)
        assert (metric.score(target, predictions, None), metric.perfect) == (-worst, 0)


@pytest.mark.parametrize(
    ("spec", "classes", "message"),
    [
        ("roc_acu", 2, "Did you mean 'roc_auc'"),
        ("accuracy", 0, "task is regression"),
        ("roc_auc", 0, "task is regression"),
        ("r2", 2, "task is classification"),
        ("f1", 3, "f1_macro"),
        ("roc_auc", 3, "roc_auc_ovr"),
        (metrics.f1_score, 2, "make_scorer"),
    ],
)
def test_unsuitable_metrics_are_refused(spec, classes, message):
    with pytest.raises(InputError, match=message):
        resolve_metric(spec, classes)

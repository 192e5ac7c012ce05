import pickle
from concurrent.futures import ThreadPoolExecutor

import lightgbm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine

from dfs.models import Model, resolve_metric, resolve_model
from tests.models.tables import messy, singles, split

BOOSTED = resolve_model("boosted")


def score(fitted, test, name):
    predictions = fitted.predict(test.matrix())
    return resolve_metric(name, test.sample.classes).score(test.target, predictions, test.weights)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_it_is_lightgbm(classes):
    train, _, test = messy(classes, infinite=False)
    model = resolve_model("boosted:n_estimators=12,num_leaves=7,early_stopping_rounds=0")
    params = model._problem(train, None, 0).params
    assert (params["num_iterations"], params["num_leaves"], model.stops_early) == (12, 7, False)
    own = lightgbm.train(params, lightgbm.Dataset(train.matrix().T, train.target, categorical_feature=[2]))
    fitted = model.fit(train, None, 0)
    predictions = fitted.predict(test.matrix())
    expected = own.predict(test.matrix().T)
    np.testing.assert_allclose(predictions[:, 1] if classes == 2 else predictions, expected, atol=1e-5)
    np.testing.assert_allclose(fitted.importance(), own.feature_importance("gain"), rtol=1e-4)


@pytest.mark.parametrize("rows", [40, 178])
def test_small_tables_learn(rows):
    features, target = load_wine(return_X_y=True)
    order = np.random.default_rng(0).permutation(178)[:rows]
    train, stop, test = split(features[order].T, target[order], 3)
    assert score(BOOSTED.fit(train, stop, 0), test, "accuracy") >= 0.8


def test_noise_can_end_at_the_constant():
    random = np.random.default_rng(0)
    train, stop, test = split(random.normal(size=(20, 2000)), random.normal(size=2000), 0)
    fitted = BOOSTED.fit(train, stop, 0)
    np.testing.assert_allclose(fitted.predict(test.matrix()), train.target.mean())
    assert not fitted.importance().any()
    assert not fitted.shap(test, singles(test)).any()


def test_rare_positives_beat_the_constant():
    random = np.random.default_rng(0)
    values = random.normal(size=(4, 500_000))
    target = random.random(500_000) < 1 / (1 + np.exp(12.5 - 2.5 * values[0] - 1.5 * values[1]))
    train, stop, test = split(values, target, 2)
    constant = BOOSTED.fit(train.without(np.arange(4)), None, 0)
    baseline = score(constant, test.without(np.arange(4)), "neg_log_loss")
    assert score(BOOSTED.fit(train, stop, 0), test, "neg_log_loss") > 0.75 * baseline


def test_a_noise_column_with_many_levels_does_no_harm():
    random = np.random.default_rng(0)
    values = np.array([random.normal(size=8000), random.integers(255, size=8000)])
    train, stop, test = split(values, values[0] + random.normal(size=8000), 0, [0, 255])
    alone = BOOSTED.fit(train.without([1]), stop.without([1]), 0)
    assert score(BOOSTED.fit(train, stop, 0), test, "r2") > score(alone, test.without([1]), "r2") - 0.02


def test_another_objective_keeps_its_link():
    random = np.random.default_rng(0)
    values = random.normal(size=(2, 2000))
    train, stop, test = split(values, random.poisson(np.exp(2 + values[0] / 2)), 0)
    assert score(resolve_model("boosted:objective=poisson").fit(train, stop, 0), test, "r2") > 0.6


def test_the_cheaper_model_still_finds_the_signal():
    values = np.random.default_rng(0).normal(size=(300, 1000))
    train, stop, _ = split(values, values[7] + values[200] > 0, 2)
    assert set(np.argsort(-BOOSTED.cheaper().fit(train, stop, 0).importance())[:2]) == {7, 200}


@given(
    st.sampled_from(["boosted", "boosted:num_leaves=3", "boosted:n_estimators=9,early_stopping_rounds=0"]),
    st.sampled_from([0, 2, 3]),
    st.integers(0, 999),
    st.booleans(),
)
def test_drops_equal_plain_refits(spec, classes, seed, weighted):
    model = resolve_model(spec)
    train, stop, test = messy(classes, rows=400, seed=seed, weighted=weighted)
    stop = stop if model.stops_early else None
    fitted = model.fit_for_drops(train, stop, seed)
    if seed % 2:
        fitted = pickle.loads(pickle.dumps(fitted))
    units = [*singles(train), np.array([4, 0]), np.arange(6)]
    with ThreadPoolExecutor(2) as pool:
        fast = list(
            pool.map(lambda unit: model.predict_without(fitted, unit, train, stop, test, seed), units)
        )
    assert fast[5] is None
    for unit, got in zip(units, fast, strict=True):
        expected = Model.predict_without(model, fitted, unit, train, stop, test, seed)
        np.testing.assert_allclose(
            fitted.predict(test.matrix()) if got is None else got, expected, atol=1e-12
        )


def test_drops_with_random_settings_are_plain_refits():
    model = resolve_model("boosted:feature_fraction=0.5")
    train, stop, test = messy(2)
    fitted, unit = model.fit_for_drops(train, stop, 0), np.array([3])
    expected = model.fit(train.without(unit), stop.without(unit), 0).predict(test.without(unit).matrix())
    np.testing.assert_array_equal(model.predict_without(fitted, unit, train, stop, test, 0), expected)

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import dfs
from dfs.methods import pca
from tests.helpers import codes, noise, ranked


def factors(rows, columns):
    frame, hidden = noise(rows, columns), noise(rows, 2, seed=1).to_numpy()
    frame.iloc[:, :20] += 2 * hidden[:, :1]
    frame.iloc[:, 20:30] -= 2 * hidden[:, 1:]
    frame.iloc[::7, 3] = np.nan
    return frame * np.linspace(1, 2, columns)


def by_scikit_learn(frame, components, standardize=True):
    filled = frame.fillna(frame.mean())
    fitted = PCA(components, svd_solver="full").fit(filled / filled.std() if standardize else filled)
    return fitted, fitted.explained_variance_ @ fitted.components_**2


@pytest.mark.parametrize("shape", [(500, 40), (60, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize(("components", "standardize"), [(3, True), (3, False), (0.6, True)])
def test_pca_equals_scikit_learn(shape, components, standardize, any_partitioning):
    frame = factors(*shape)
    fitted, expected = by_scikit_learn(frame, components, standardize)
    ranking = dfs.rank(frame, method=dfs.methods.Pca(components, standardize))
    assert ranking.to_frame().set_index("feature").score[frame.columns].tolist() == pytest.approx(
        expected, abs=1e-10
    )
    eigenvalues = ranking.eigenvalues.query("kept")
    assert eigenvalues.eigenvalue.tolist() == pytest.approx(fitted.explained_variance_)
    assert eigenvalues.variance_share.tolist() == pytest.approx(fitted.explained_variance_ratio_)
    assert pytest.approx(fitted.components_[:2], abs=1e-9) == ranking.loadings[["pc1", "pc2"]].to_numpy().T


@pytest.mark.parametrize("shape", [(500, 40), (150, 300)], ids=["tall", "wide"])
def test_the_default_keeps_the_components_above_noise(shape):
    assert dfs.rank(factors(*shape), method="pca").details["pca"] == {"components": 2, "exact": True}


def test_past_the_exact_limit_it_iterates_and_says_so(monkeypatch, any_partitioning):
    monkeypatch.setattr(pca, "LARGEST_EXACT", 100)
    frame = factors(400, 300)
    ranking = dfs.rank(frame, method="pca:components=2")
    found = ranking.to_frame().set_index("feature").score[frame.columns]
    assert found.tolist() == pytest.approx(by_scikit_learn(frame, 2)[1], abs=2e-3)
    assert "approximate" in codes(ranking)


def test_a_counter_stays_out_of_the_components():
    frame = factors(1200, 40)
    with_counter = ranked(frame.assign(row=np.arange(1200)), "pca:components=3", target=None)
    assert with_counter.score[:-1].tolist() == pytest.approx(by_scikit_learn(frame, 3)[1])


def test_madelons_top_twenty_are_its_relevant_columns(public_data, known_answers):
    top = dfs.rank(public_data / "madelon.parquet", "target", "pca").top(20)
    assert set(top) == set(known_answers["madelon"]["relevant"])


@pytest.mark.parametrize(("rows", "components"), [(900, 4), (900, 100), (260, 4)])
def test_a_large_matrix_gives_the_same_leading_components(rows, components):
    frame = noise(rows, 300)
    frame += np.random.default_rng(1).normal(size=(rows, 4)) @ np.random.default_rng(2).normal(size=(4, 300))
    values, vectors = np.linalg.eigh(frame.corr())
    expected = vectors[:, -components:] ** 2 @ values[-components:]
    found = ranked(frame, f"pca:components={components}", target=None)
    assert found.score.tolist() == pytest.approx(expected, rel=1e-9)


def test_equal_eigenvalues_of_a_balanced_one_hot_block():
    ranking = dfs.rank(pd.get_dummies(np.arange(2200) % 220).add_prefix("c"), None, "pca")
    assert ranking.to_frame().score.sum() == pytest.approx(220 / 219)


@pytest.mark.parametrize("scale", [1e-85, 1e80])
def test_unstandardised_scores_follow_the_scale(scale):
    frame, method = noise(400, 250), "pca:standardize=false,components=2"
    scaled = ranked(frame * scale, method, target=None).score / scale**2
    assert scaled.tolist() == pytest.approx(ranked(frame, method, target=None).score, rel=1e-6)

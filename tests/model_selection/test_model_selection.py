import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import ca_learn as ca
from ca_learn.model_selection import (
    bootstrap_loadings,
    parallel_analysis,
    permutation_test,
    select_n_components,
)
from tests.helpers import assert_close, blobs, low_rank, name_of, with_gaps

X = low_rank(300, 20, 3, noise=1)
VIEWS = np.hsplit(X, [12])


@pytest.mark.parametrize(
    "data", [X, X * np.logspace(-6, 6, 20) + 1e7, with_gaps(X, 0.1)], ids=["plain", "units", "gaps"]
)
def test_parallel_analysis_finds_the_rank(data):
    assert parallel_analysis(data, n_permutations=30, random_state=0).n_components == 3


def test_parallel_analysis_finds_nothing_in_noise():
    assert (
        parallel_analysis(
            np.random.default_rng(0).normal(size=(200, 15)), random_state=0
        ).n_components
        == 0
    )


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (ca.PCA(), [X]),
        (ca.PCA(), [with_gaps(X, 0.1)]),
        (make_pipeline(StandardScaler(), ca.FactorAnalysis()), [X]),
        (ca.ExponentialFamilyPCA(), [X]),
        (ca.OCA(), [X]),
        (ca.NMF(), [np.abs(X[:, :3]) @ np.abs(X[:3]) + np.random.default_rng(0).random(X.shape)]),
        (ca.CCA(), VIEWS),
        (ca.PLS(), VIEWS),
        (ca.ReducedRankRegression(), VIEWS),
        (ca.ProbabilisticCCA(), VIEWS),
        (ca.LinearDiscriminantAnalysis(), blobs(300, 8, 4, separation=2.5)),
    ],
    ids=lambda value: name_of(value) if hasattr(value, "fit") else "",
)
def test_cross_validation_finds_the_rank(estimator, data):
    sizes = 3 if isinstance(estimator, ca.LinearDiscriminantAnalysis) else 6
    assert (
        select_n_components(estimator, *data, n_components=sizes, random_state=0).n_components == 3
    )


@pytest.mark.parametrize(
    "estimator", [ca.PCA(), ca.PCA(scale=True), ca.PPCA(), ca.CCA(), ca.PLS()], ids=name_of
)
def test_one_fit_per_fold_gives_the_scores_of_a_grid_search(estimator, monkeypatch):
    sizes, cv, fits = [1, 2, 5, 8], KFold(3), []
    expected = (
        GridSearchCV(estimator, {"n_components": sizes}, cv=cv)
        .fit(*VIEWS)
        .cv_results_["mean_test_score"]
    )
    solve = type(estimator)._solve
    monkeypatch.setattr(
        type(estimator), "_solve", lambda *arguments: fits.append(solve(*arguments))
    )
    assert_close(select_n_components(estimator, *VIEWS, n_components=sizes, cv=cv).scores, expected)
    assert len(fits) == 3


@pytest.mark.parametrize(
    ("estimator", "data"), [(ca.CCA(), VIEWS), (ca.PCA(6, scale=True), [X])], ids=["CCA", "PCA"]
)
def test_the_permutation_test_finds_the_rank(estimator, data):
    assert permutation_test(estimator, *data, n_permutations=59, random_state=0).n_components == 3


@pytest.mark.parametrize("d", [3, 30], ids=["tall", "wide"])
def test_p_values_are_uniform_on_null_data(d):
    rng = np.random.default_rng(0)
    p = np.array(
        [
            permutation_test(
                ca.CCA(1), *rng.normal(size=(2, 20, d)), n_permutations=9, random_state=rng
            ).p_value
            for _ in range(60)
        ]
    )
    assert abs(p.mean() - 0.55) < 0.11  # three standard errors
    assert np.mean(p <= 0.1) < 0.22


def test_the_permutation_test_has_power_on_wide_views():
    assert (
        permutation_test(
            ca.CCA(1),
            *np.hsplit(low_rank(25, 120, 1, noise=3), 2),
            n_permutations=39,
            random_state=0,
        ).p_value
        < 0.05
    )


def test_bootstrap_aligns_components_that_swap_and_flip():
    rng, mixing = np.random.default_rng(0), np.array([[1, -1, 0], [0, 1, -1.0]])
    result = bootstrap_loadings(
        ca.FastICA(random_state=0),
        rng.uniform(-(3**0.5), 3**0.5, (1000, 2)) @ mixing,
        n_resamples=50,
        random_state=0,
    )
    assert result.standard_error.max() < 0.06
    assert np.all((result.lower <= result.loadings) & (result.loadings <= result.upper))


def test_the_bootstrap_error_of_a_standard_deviation():
    result = bootstrap_loadings(
        ca.PCA(1), np.random.default_rng(0).normal(size=(2000, 2)) * [3, 1], random_state=0
    )
    assert result.standard_error[0, 0] == pytest.approx(3 / np.sqrt(2 * 2000), rel=0.15)


@pytest.mark.parametrize(
    ("function", "key"),
    [
        (lambda **options: parallel_analysis(X, n_permutations=4, **options), "thresholds"),
        (
            lambda **options: select_n_components(ca.OCA(), X, n_components=2, cv=4, **options),
            "scores",
        ),
        (lambda **options: permutation_test(ca.PCA(2), X, n_permutations=4, **options), "null"),
        (lambda **options: bootstrap_loadings(ca.PCA(2), X, n_resamples=4, **options), "samples"),
    ],
    ids=["parallel_analysis", "select_n_components", "permutation_test", "bootstrap_loadings"],
)
def test_jobs_change_nothing_and_progress_shows_on_request(function, key, capsys):
    serial = function(random_state=0)[key]
    assert capsys.readouterr().out == ""
    assert_close(function(random_state=0, n_jobs=2, verbose=True)[key], serial)
    assert "4 of 4" in capsys.readouterr().out

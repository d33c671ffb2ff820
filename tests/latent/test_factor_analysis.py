import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn import decomposition

from ca_learn import FactorAnalysis
from tests.helpers import assert_close, assert_never_rises, low_rank


def factors(n=400, d=9, k=3, seed=0):
    return low_rank(n, d, k, noise=0, seed=seed) + np.random.default_rng(seed + 99).normal(
        size=(n, d)
    ) * np.linspace(1, 3, d)


@pytest.mark.parametrize("shape", [(400, 9), (30, 70)])
def test_the_likelihood_climbs_to_the_sample_variances(shape):
    X = factors(*shape)
    model = FactorAnalysis(3, tol=1e-13).fit(X)
    assert_never_rises(model.loss_curve_)
    np.testing.assert_allclose(np.diag(model.get_covariance()), X.var(axis=0), rtol=1e-5)
    density = multivariate_normal(X.mean(axis=0), model.get_covariance()).logpdf(X)
    assert_close(model.score_samples(X), density)
    assert_close([model.loglike_[-1], -len(X) * model.loss_curve_[-1]], [density.sum()] * 2)


def test_agrees_with_scikit_learn():
    X = factors()
    ours = FactorAnalysis(3, tol=1e-13).fit(X)
    theirs = decomposition.FactorAnalysis(3, tol=1e-11, max_iter=10**5, svd_method="lapack").fit(X)
    assert_close(ours.noise_variance_, theirs.noise_variance_, 1e-4)
    assert_close(
        ours.transform(X) @ ours.components_, theirs.transform(X) @ theirs.components_, 1e-4
    )


@pytest.mark.parametrize("seed", range(12))
def test_too_many_factors_still_converge_to_a_stationary_point(seed):
    X = factors(60, 10, 2, seed)
    default, tight = FactorAnalysis(5).fit(X), FactorAnalysis(5, tol=1e-12).fit(X)
    assert default.score(X) == pytest.approx(tight.score(X), abs=1e-3)
    assert_close(tight.communalities_ + tight.uniquenesses_, np.ones(10), 1e-4)


def test_the_default_counts_the_factors_above_the_noise():
    assert FactorAnalysis().fit(low_rank(500, 30, 3, noise=2)).n_components_ == 3
    assert FactorAnalysis().fit(np.random.default_rng(0).normal(size=(500, 12))).n_components_ == 1


def test_unidentified_factors_fit_with_a_warning():
    X = factors(d=4)
    with pytest.warns(UserWarning, match="do not identify"):
        assert_close(FactorAnalysis(3).fit(X).get_covariance(), np.cov(X.T, bias=True), 1e-3)


@pytest.mark.parametrize("rotation", [None, "varimax", "oblimin"])
def test_bartlett_scores_are_unbiased(rotation):
    model = FactorAnalysis(3, scores="bartlett", rotation=rotation).fit(factors())
    assert_close(model.transform(model.mean_ + model.components_), np.eye(3))


@pytest.mark.parametrize("rotation", ["varimax", "quartimax", "oblimin"])
def test_a_rotation_recovers_perfect_clusters(rotation):
    L = np.kron(np.diag([0.9, 0.8, 0.7]), np.array([[1], [0.9], [0.8], [0.7]]))
    Phi = np.eye(3) + (0.4 * (1 - np.eye(3)) if rotation == "oblimin" else 0)
    R = L @ Phi @ L.T
    np.fill_diagonal(R, 1)
    model = FactorAnalysis(3, rotation=rotation, tol=1e-13).fit_covariance(R, 1000)
    assert_close(model.loadings_, L, 1e-4)
    assert_close(model.factor_correlation_, Phi, 1e-4)


def test_samples_have_the_models_covariance():
    model = FactorAnalysis(3, rotation="promax", random_state=0).fit(factors())
    assert_close(np.cov(model.sample(100_000).T), model.get_covariance(), 0.02)

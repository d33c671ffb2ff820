import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_iris

from ca_learn import PCA, ExponentialFamilyPCA
from tests.helpers import assert_close, assert_never_rises, low_rank, with_gaps

families = pytest.mark.parametrize("family", ["bernoulli", "poisson"])


def planted(family, n=300, d=50):
    rng = np.random.default_rng(0)
    theta = rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))
    return (
        rng.random((n, d)) < expit(2.5 * theta)
        if family == "bernoulli"
        else rng.poisson(np.exp(theta / 2))
    ) * 1.0


def test_gaussian_without_a_ridge_is_pca():
    X = low_rank(80, 7, 4) + 5
    assert_close(ExponentialFamilyPCA(3).fit_transform(X), PCA(3).fit_transform(X))


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian"])
def test_the_gradients_vanish(family):
    X = planted(family, 80, 20)
    model = ExponentialFamilyPCA(2, family=family, alpha=1.5, tol=1e-13).fit(X)
    Z, W = model.transform(X), model.components_
    errors = model.inverse_transform(Z) - X
    assert_never_rises(model.loss_curve_)
    assert_close(errors @ W.T, -1.5 * Z, 1e-6)
    assert_close(Z.T @ errors, -1.5 * W, 1e-3)


@families
def test_beats_pca_on_held_out_cells(family):
    X = planted(family)
    gappy = with_gaps(X, 0.2, seed=1)
    ours, pca = (
        np.mean((m.fit(gappy).impute(gappy) - X) ** 2)
        for m in (ExponentialFamilyPCA(3, family=family), PCA(3))
    )
    assert ours < 0.95 * pca


@families
def test_constant_columns_stay_finite(family):
    X = np.c_[planted(family, 60, 10), np.zeros(60), np.ones(60)]
    model = ExponentialFamilyPCA(family=family)
    assert_close(model.inverse_transform(model.fit_transform(X))[:, -2:], X[:, -2:], 1e-3)
    assert np.abs(model.intercept_).max() < 20


def test_values_outside_the_family_are_refused():
    with pytest.raises(ValueError, match=r"\[0, 1\]"):
        ExponentialFamilyPCA(family="bernoulli").fit(planted("poisson"))
    with pytest.raises(ValueError, match="Negative"):
        ExponentialFamilyPCA(family="poisson").fit(-planted("poisson"))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("units", [1e-6, 1, 1e6])
def test_gaussian_gaps_are_filled_better_than_by_the_means(k, units):
    gappy = with_gaps(X := units * load_iris().data, 0.1)
    errors = (ExponentialFamilyPCA(k).fit(gappy).impute(gappy) - X) / X.std(axis=0)
    assert np.sqrt(np.mean(errors[np.isnan(gappy)] ** 2)) < 0.6

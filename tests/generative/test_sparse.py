import numpy as np
import pytest
from sklearn import decomposition
from sklearn.linear_model import ElasticNet

from ca_learn import PCA, SparseCoding, SparsePCA
from ca_learn._core.eigen import polar
from ca_learn._core.iteration import run
from ca_learn._solvers.dictionary import elastic_net_pca
from tests.helpers import assert_close, assert_columns_match, assert_never_rises, low_rank

formulations = pytest.mark.parametrize("formulation", ["dictionary", "elastic_net"])


def planted(n=1500, d=20, k=30):
    rng = np.random.default_rng(0)
    atoms = rng.normal(size=(k, d))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = rng.normal(size=(n, k)) * (rng.random((n, k)).argsort(axis=1) < 3)
    return codes @ atoms + 0.01 * rng.normal(size=(n, d)), atoms


@pytest.mark.parametrize(("units", "seed"), [(1e-9, 0), (1, 1), (1e9, 2)])
def test_a_planted_dictionary_is_recovered(units, seed):
    X, atoms = planted()
    model = SparseCoding(30, random_state=seed).fit(units * X)
    assert np.abs(model.components_ @ atoms.T).max(axis=0).min() > 0.99
    assert np.linalg.norm(model.components_, axis=1).max() <= 1 + 1e-12
    assert_never_rises(model.loss_curve_)


@pytest.mark.parametrize("alpha", [0.3, 1e-3])
def test_codes_meet_the_optimality_conditions(alpha):
    X = planted(100)[0]
    model = SparseCoding(30, alpha=alpha, tol=1e-2, random_state=0)
    Z = model.fit_transform(X)
    gradient = (X - Z @ model.components_) @ model.components_.T
    assert np.abs(gradient).max() <= alpha * (1 + 1e-6)
    assert_close(gradient[Z != 0], alpha * np.sign(Z[Z != 0]), 1e-6)


@formulations
@pytest.mark.parametrize("shape", [(80, 8), (12, 30)])
def test_no_penalty_gives_pca(formulation, shape):
    X = low_rank(*shape, 4)
    sparse, pca = SparsePCA(3, alpha=0, formulation=formulation).fit(X), PCA(3).fit(X)
    assert_close(sparse.components_, pca.components_, 1e-6)
    assert_close(sparse.explained_variance_ratio_, pca.explained_variance_ratio_, 1e-6)


def test_agrees_with_scikit_learn():
    X = low_rank(60, 12, 3, noise=1)
    ours, theirs = (
        SparsePCA(3, alpha=6, tol=1e-12).fit(X),
        decomposition.SparsePCA(3, alpha=6, tol=1e-12, random_state=0).fit(X),
    )
    order = np.abs(ours.components_ @ theirs.components_.T).argmax(axis=1)
    assert ours.error_[-1] == pytest.approx(theirs.error_[-1])
    assert_columns_match(ours.transform(X), theirs.transform(X)[:, order], 1e-3)


def test_the_elastic_net_loadings_are_elastic_net_regressions():
    X = low_rank(60, 10, 3, noise=1)
    X -= X.mean(axis=0)
    A = run(elastic_net_pca(X.T @ X, PCA(2).fit(X).components_, 200, 30, 1e-15), 10**4).state
    net = ElasticNet(130 / 60, l1_ratio=100 / 130, fit_intercept=False, tol=1e-12, max_iter=10**5)
    assert_close(A, net.fit(X, X @ polar(A @ X.T @ X).T).coef_, 1e-4)


@pytest.mark.parametrize(("formulation", "alpha"), [("dictionary", 6), ("elastic_net", 200)])
def test_explained_variance_is_adjusted_for_correlated_scores(formulation, alpha):
    X = low_rank(60, 12, 3, noise=1)
    model = SparsePCA(3, alpha=alpha, formulation=formulation).fit(X)
    triangle = np.linalg.qr((X - X.mean(axis=0)) @ model.components_.T, mode="r")
    assert np.mean(model.components_ == 0) > 0.2
    assert_close(model.explained_variance_, np.diag(triangle) ** 2 / 59)
    assert_never_rises(model.loss_curve_)

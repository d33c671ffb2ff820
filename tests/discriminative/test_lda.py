import numpy as np
import pytest
import scipy.linalg
from scipy.special import log_softmax
from sklearn import discriminant_analysis
from sklearn.covariance import oas

from ca_learn import LinearDiscriminantAnalysis as LDA
from tests.helpers import assert_close, assert_columns_match, blobs, low_rank


def scatter(X, y):
    """The between and pooled within covariances, and the residuals."""
    means = np.array([X[y == j].mean(axis=0) for j in np.unique(y)])[y]
    return np.cov(means.T, bias=True), np.cov((X - means).T, bias=True), X - means


def correlated(n, d, c):
    X, y = blobs(n, d, c, separation=2)
    return X @ (np.eye(d) + np.random.default_rng(1).normal(size=(d, d)) / 2), y


def test_two_classes_give_fishers_direction():
    X, y = correlated(100, 5, 2)
    fisher = np.linalg.solve(scatter(X, y)[1], X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))
    assert_close(LDA().fit(X, y).coef_[0], fisher)


@pytest.mark.parametrize("shape", [(200, 6), (25, 60)])
@pytest.mark.parametrize("shrinkage", [0.3, "auto"])
def test_shrinkage_is_toward_the_diagonal(shape, shrinkage):
    X, y = correlated(*shape, 4)
    between, within, residuals = scatter(X, y)
    model = LDA(shrinkage=shrinkage, store_covariance=True).fit(X, y)
    a = oas(residuals / residuals.std(axis=0))[1] if shrinkage == "auto" else shrinkage
    shrunk = (1 - a) * within + a * np.diag(np.diag(within))
    values, vectors = scipy.linalg.eigh(between, shrunk)
    assert model.shrinkage_ == pytest.approx(a)
    assert_close(model.covariance_, shrunk)
    assert_close(model.eigenvalues_, values[:-4:-1])
    assert_columns_match(model.scalings_, vectors[:, :-4:-1], 1e-8)


def test_the_default_shrinks_only_without_three_degrees_of_freedom_a_dimension():
    assert LDA().fit(*correlated(33, 10, 3)).shrinkage_ == 0
    assert LDA().fit(*correlated(32, 10, 3)).shrinkage_ > 0


@pytest.mark.parametrize("c", [2, 4])
def test_agrees_with_scikit_learn(c):
    X, y = correlated(200, 6, c)
    ours, theirs = (
        LDA().fit(X, y),
        discriminant_analysis.LinearDiscriminantAnalysis(solver="eigen").fit(X, y),
    )
    assert_close(ours.predict_proba(X), theirs.predict_proba(X))
    assert_close(ours.explained_variance_ratio_, theirs.explained_variance_ratio_)
    assert_columns_match(ours.scalings_, theirs.scalings_[:, : c - 1])
    assert_close(ours.decision_function(X), (X @ ours.coef_.T + ours.intercept_).squeeze())


def test_prediction_uses_every_direction():
    X, y = correlated(200, 6, 4)
    assert_close(LDA(1).fit(X, y).predict_proba(X), LDA().fit(X, y).predict_proba(X))


def test_collinear_class_means_leave_a_null_component():
    X = np.random.default_rng(0).normal(size=(30, 3))
    X, y = np.vstack([X, X + 1, X + 2]), np.arange(90) // 30
    assert not LDA().fit_transform(X, y)[:, 1].any()


@pytest.mark.parametrize("n_classes", [2, 5, 70])
def test_posteriors_are_the_softmax_of_the_decisions_however_far_the_row(n_classes):
    X, y = low_rank(700, 6, 6), np.arange(700) % n_classes
    model, X = LDA().fit(X, y), X * np.logspace(0, 6, 700)[:, None]
    decisions = model.decision_function(X)
    expected = log_softmax(np.c_[0 * y, decisions] if n_classes == 2 else decisions, axis=1)
    assert np.allclose(model.predict_log_proba(X), expected, rtol=1e-12, atol=1e-14)
    assert_close(model.predict_proba(X), np.exp(expected), 1e-13)

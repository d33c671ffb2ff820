from itertools import islice

import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

from ca_learn import PCA, RobustPCA
from ca_learn._solvers.deviations import least_deviations
from ca_learn._solvers.robust import m_estimator, reweighted_scores
from tests.helpers import assert_close, assert_never_rises, assert_same_span, low_rank, with_gaps

methods = pytest.mark.parametrize(
    "model", [RobustPCA(), RobustPCA(3, method="m_estimator")], ids=["pursuit", "m_estimator"]
)


def corrupted(n, d, size=100):
    clean, rng = low_rank(n, d, 3, noise=0), np.random.default_rng(1)
    return clean, clean + (rng.random((n, d)) < 0.05) * rng.uniform(-size, size, (n, d))


@methods
@pytest.mark.parametrize(("units", "size"), [(1e-9, 10), (1, 1e6), (1e9, 100)])
def test_low_rank_is_recovered_under_gross_errors(model, units, size):
    clean, X = corrupted(170, 100, size)
    model.fit(units * X[:150])
    assert model.n_components_ == 3
    assert_close(model.low_rank_, units * clean[:150], 1e-5)
    assert_close(model.low_rank_ + model.sparse_, units * X[:150])
    assert_close(
        model.inverse_transform(model.transform(units * X[150:])), units * clean[150:], 1e-5
    )


@methods
def test_gaps_and_gross_errors_together(model):
    clean, X = corrupted(200, 150)
    gappy = with_gaps(X, 0.3)
    assert_close(model.fit(gappy).impute(gappy)[np.isnan(gappy)], clean[np.isnan(gappy)], 1e-4)


def test_pursuit_reaches_the_optimum_of_plain_admm():
    X, alpha = low_rank(30, 20, 3, noise=1), 30**-0.5
    E, M, step = 0 * X, 0 * X, X.size / (4 * np.abs(X).sum())
    for _ in range(3000):
        u, s, vt = np.linalg.svd(X - E + M / step, full_matrices=False)
        Y = u * (s - 1 / step).clip(0) @ vt
        E = (V := X - Y + M / step) - V.clip(-alpha / step, alpha / step)
        M += step * (X - Y - E)
    assert RobustPCA().fit(X).loss_curve_[-1] == pytest.approx(
        np.linalg.norm(Y, "nuc") + alpha * np.abs(X - Y).sum(), rel=1e-4
    )


def test_pursuit_converges_beside_a_timestamp():
    X = np.c_[load_wine().data, np.linspace(1e9, 1.7e9, 178)]
    model = RobustPCA().fit(X)
    assert model.n_iter_ < 1000
    assert model.loss_curve_[-1] == pytest.approx(
        np.linalg.norm(model.low_rank_, "nuc") + np.abs(model.sparse_).sum() / 178**0.5, rel=1e-9
    )


def test_pursuit_is_not_spoilt_by_a_huge_fill_value():
    clean, X = corrupted(150, 100)
    X[3, 5] = 9.97e36
    model = RobustPCA().fit(X)
    assert_close(model.low_rank_, clean, 1e-5)
    assert_close(model.inverse_transform(model.transform(X)), clean, 1e-5)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_pursuit_converges_on_columns_in_different_units(load):
    assert RobustPCA(max_iter=2500).fit(load().data).converged_


@pytest.mark.parametrize("share", [0, 0.2])
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_least_deviations_reach_the_optimum_of_the_linear_programme(load, share):
    X = load().data
    axes, rows = PCA(7, center=False).fit(X).components_, with_gaps(X[:20], share)
    for x, z in zip(rows, least_deviations(rows, axes), strict=True):
        seen = ~np.isnan(x)
        dual = linprog(-x[seen], A_eq=axes[:, seen], b_eq=np.zeros(7), bounds=(-1, 1))
        assert np.nansum(np.abs(x - z @ axes)) == pytest.approx(-dual.fun, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_pursuit_fills_a_training_row_as_its_low_rank_does(load):
    gappy = with_gaps(X := load().data, 0.1)
    model = RobustPCA().fit(gappy)
    errors = (model.impute(gappy) - model.low_rank_) / X.std(axis=0)
    assert np.median(np.abs(errors[np.isnan(gappy)])) < 0.01


def test_the_m_estimator_holds_rows_with_fewer_entries_than_components():
    gappy = with_gaps(X := load_iris().data, 0.15)
    gappy[3] = [np.nan, np.nan, np.nan, X[3, 3]]
    model = RobustPCA(2, method="m_estimator").fit(gappy)
    for filled in model.low_rank_, model.impute(gappy):
        assert np.abs(filled - X).max() < 3


def test_least_deviations_of_rows_that_say_little():
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 3)))[0].T
    rows = np.full((3, 8), np.nan)
    rows[1], rows[2, :2] = 0, [1, 2]
    scores = least_deviations(rows, axes)
    assert not scores[:2].any()
    assert_close((scores[2] @ axes)[:2], [1, 2])


def test_the_bounded_loss_falls_at_fixed_scales_and_is_near_pca_on_clean_data():
    X = low_rank(300, 20, 3, noise=0.3)
    model = RobustPCA(3, method="m_estimator", tol=1e-12).fit(X)
    assert_never_rises(model.loss_curve_[-8:])
    assert_same_span(model.components_.T, PCA(3).fit(X).components_.T, 0.01)


def test_the_bounded_loss_falls_at_fixed_scales_with_gaps():
    X = with_gaps(low_rank(300, 20, 3, noise=0.3), 0.3)
    steps = list(islice(m_estimator(X, 3, tol=0), 60))
    losses = [s.loss for s in steps if np.array_equal(s.state.scales, steps[-1].state.scales)]
    assert losses[-1] < losses[0]
    assert_never_rises(losses)


def test_infinite_scales_give_the_least_squares_scores():
    pca = PCA(3).fit(X := corrupted(30, 20)[1])
    assert_close(
        reweighted_scores(X - pca.mean_, pca.components_, *np.full((2, 20), 1e8)), pca.transform(X)
    )

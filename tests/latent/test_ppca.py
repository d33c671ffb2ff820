import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn.datasets import load_breast_cancer, load_wine

from ca_learn import PPCA
from tests.helpers import assert_close, assert_never_rises, low_rank, with_gaps


@pytest.mark.parametrize("shape", [(200, 8), (15, 40)])
def test_the_closed_form_and_em_reach_it(shape):
    X = low_rank(*shape, 4, noise=0.5)
    values, vectors = np.linalg.eigh(np.cov(X.T, bias=True))
    values[:-3] = values[:-3].mean()
    closed, em = PPCA(3).fit(X), PPCA(3, solver="em", random_state=0).fit(X)
    assert_close(closed.get_covariance(), vectors * values @ vectors.T)
    assert_close(em.components_, closed.components_, 1e-3)
    assert_never_rises(em.loss_curve_)
    assert_close([closed.loss_curve_[-1], em.loss_curve_[-1]], [-closed.score(X)] * 2, 1e-8)


def test_the_density_splits_within_and_from_the_subspace():
    X = low_rank(100, 7, 3)
    model = PPCA().fit(X)
    t_squared, q = model.distances(X)
    constant = np.log(
        2 * np.pi * np.r_[model.explained_variance_, [model.noise_variance_] * 5]
    ).sum()
    assert_close(-2 * model.score_samples(X), t_squared + q / model.noise_variance_ + constant)


def test_transform_is_the_posterior_mean():
    X = low_rank(100, 7, 3)
    model = PPCA().fit(X)
    assert_close(
        model.transform(X), (X - model.mean_) @ model.get_precision() @ model.components_.T
    )


@pytest.mark.parametrize("n", [30, 30000], ids=["lapack", "compiled"])
def test_gaps_condition_the_gaussian(n):
    model = PPCA(6).fit(low_rank(100, 9, 7))
    rows, C, mean = with_gaps(low_rank(n, 9, 7), 0.3), model.get_covariance(), model.mean_
    for row, filled, density in zip(
        rows[-10:], model.impute(rows)[-10:], model.score_samples(rows)[-10:], strict=True
    ):
        seen = ~np.isnan(row)
        assert_close(
            filled, mean + C[:, seen] @ np.linalg.solve(C[seen][:, seen], (row - mean)[seen])
        )
        assert density == pytest.approx(
            multivariate_normal(mean[seen], C[seen][:, seen]).logpdf(row[seen])
        )


def test_held_out_likelihood_finds_the_rank():
    train, test = np.split(low_rank(400, 15, 4, noise=1), 2)
    assert max(range(1, 10), key=lambda k: PPCA(k).fit(train).score(test)) == 4


@pytest.mark.parametrize("k", [2, 5, 7])
def test_the_density_of_many_rows_and_of_few_is_the_gaussian_one(k):
    X = np.random.default_rng(0).normal(size=(200, 8)) * np.geomspace(1, 1e-3, 8) + 5
    model = PPCA(k).fit(X)
    expected = multivariate_normal(model.mean_, model.get_covariance()).logpdf(X)
    assert_close(model.score_samples(X), expected, 1e-8)
    assert_close(model.score_samples(X[:5]), expected[:5], 1e-8)


@pytest.mark.parametrize(("load", "k"), [(load_wine, 8), (load_breast_cancer, 12)])
def test_em_finds_components_far_smaller_than_the_first(load, k):
    X = load().data
    by_em = PPCA(k, solver="em", random_state=0).fit(X)
    assert by_em.score(X) == pytest.approx(PPCA(k).fit(X).score(X), abs=1e-6)

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine

import ca_learn as ca
from tests.helpers import assert_close, assert_never_rises, name_of, small, taking, with_gaps

IMPUTERS = [
    ca.PCA(3),
    ca.PCA(3, scale=True),
    ca.PPCA(3),
    ca.FactorAnalysis(3),
    ca.NMF(3),
    ca.NMF(3, solver="mu"),
    ca.Tucker((None, 3)),
    ca.ExponentialFamilyPCA(3),
]
takers = pytest.mark.parametrize("cls", taking("missing"), ids=name_of)


def planted(n=300, d=30, noise=0.05):
    rng = np.random.default_rng(0)
    clean = rng.exponential(size=(n, 3)) @ rng.exponential(size=(3, d))
    return clean, np.abs(clean + noise * rng.normal(size=(n, d)))


@pytest.mark.parametrize("estimator", IMPUTERS, ids=name_of)
def test_low_rank_is_recovered_to_the_noise_level(estimator):
    clean, X = planted()
    gappy = with_gaps(X, 0.3)
    filled, hidden = clone(estimator).fit(gappy).impute(gappy), np.isnan(gappy)
    assert np.sqrt(np.mean((filled - clean)[hidden] ** 2)) < 0.05
    assert np.array_equal(filled[~hidden], X[~hidden])


@pytest.mark.parametrize("estimator", [*IMPUTERS, ca.NMF(3, beta_loss=1)], ids=name_of)
def test_the_loss_never_rises_in_any_units(estimator):
    gappy = with_gaps(planted(80, 12, 0.3)[1], 0.2)
    plain, scaled = clone(estimator).fit(gappy), clone(estimator).fit(gappy * 1e-9)
    assert_never_rises(plain.loss_curve_)
    assert_close(scaled.impute(gappy * 1e-9) * 1e9, plain.impute(gappy), 1e-3)


@pytest.mark.parametrize("fit_with_gaps", [False, True])
@pytest.mark.parametrize(("load", "k"), [(load_iris, 3), (load_wine, 9), (load_breast_cancer, 10)])
@pytest.mark.parametrize(
    "make",
    [ca.NMF, partial(ca.NMF, beta_loss=1), lambda k: ca.Tucker((k, k)), ca.ExponentialFamilyPCA],
    ids=["NMF", "Kullback-Leibler", "Tucker", "ExponentialFamilyPCA"],
)
def test_with_many_components_gaps_are_filled_better_than_by_means(make, load, k, fit_with_gaps):
    X = load().data
    gappy = with_gaps(X, 0.3)
    filled = make(k).fit(gappy if fit_with_gaps else X).impute(gappy)
    errors, by_means = (((a - X) / X.std(axis=0))[np.isnan(gappy)] for a in (filled, X.mean(0)))
    assert np.linalg.norm(errors) < np.linalg.norm(by_means)


def test_nmf_learned_in_batches_fills_gaps_as_well_as_by_one_fit():
    X = np.random.default_rng(0).permutation(load_iris().data)
    gappy, model = with_gaps(X, 0.3), ca.NMF(3)
    for batch in np.split(X, 5) * 10:
        model.partial_fit(batch)
    online, whole = (np.linalg.norm(m.impute(gappy) - X) for m in (model, ca.NMF(3).fit(X)))
    assert online < 1.1 * whole


@pytest.mark.parametrize("estimator", [ca.NMF(3), ca.Tucker((3, 3))], ids=name_of)
def test_the_reconstruction_error_is_that_of_the_observed_entries(estimator):
    gappy = with_gaps(planted(80, 12, 0.5)[1], 0.2)
    model = clone(estimator).set_params(tol=1e-9).fit(gappy)
    if isinstance(model, ca.Tucker):
        fitted = model.factors_[0] @ model.core_ @ model.factors_[1].T
    else:
        fitted = model.inverse_transform(model.transform(gappy))
    assert model.reconstruction_err_**2 == pytest.approx(np.nansum((fitted - gappy) ** 2), 1e-4)


@pytest.mark.parametrize("cls", [ca.PPCA, ca.FactorAnalysis], ids=name_of)
def test_em_maximises_the_likelihood_of_the_observed_entries(cls):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 1)) * [1, 2, 1, 2] + rng.normal(size=(150, 4))
    X[X[:, 1] > 0.5, 0] = np.nan  # so the mean of what is seen is biased
    lacking = np.isnan(X[:, 0])

    def loss(p):
        C = np.outer(p[:4], p[:4]) + np.eye(4) * np.exp(p[8:])
        whole = multivariate_normal(p[4:8], C).logpdf(X[~lacking]).sum()
        return -(whole + multivariate_normal(p[5:8], C[1:, 1:]).logpdf(X[lacking, 1:]).sum()) / 150

    best = minimize(loss, np.r_[np.ones(4), np.zeros(5 if cls is ca.PPCA else 8)])
    model = cls(1, tol=1e-11).fit(X + 1e6)
    assert_close([-model.score(X + 1e6), model.loss_curve_[-1]], [best.fun] * 2, 1e-8)
    np.testing.assert_allclose(model.mean_ - 1e6, best.x[4:8], atol=1e-3)


@pytest.mark.parametrize(
    ("load", "k"), [(load_wine, 5), (load_breast_cancer, 3), (load_breast_cancer, 6)]
)
def test_one_gap_leaves_the_factors_on_the_same_peak(load, k):
    X = load().data
    gappy = X.copy()
    gappy[7, 4] = np.nan
    whole, model = ca.FactorAnalysis(k).fit(X), ca.FactorAnalysis(k).fit(gappy)
    assert model.score(gappy) > whole.score(gappy) - 1e-4
    np.testing.assert_allclose(model.uniquenesses_, whole.uniquenesses_, atol=0.02)


@pytest.mark.parametrize("share", [0.05, 0.3])
def test_with_gaps_a_heywood_case_reaches_the_floor(share):
    gappy = with_gaps(load_iris().data, share)
    model = ca.FactorAnalysis(1).fit(gappy)
    assert_never_rises(model.loss_curve_)
    assert model.n_iter_ < 100
    assert model.uniquenesses_[2] == pytest.approx(model.min_uniqueness)


def test_pca_reports_the_axes_of_ppca():
    gappy = with_gaps(planted(100, 8, 0.5)[1], 0.2)
    pca, ppca = ca.PCA(2).fit(gappy), ca.PPCA(2).fit(gappy)
    assert_close(
        pca.components_, ppca.components_ / np.linalg.norm(ppca.components_, axis=1)[:, None]
    )
    assert ca.PCA().fit(gappy).components_.shape == (8, 8)
    assert ca.PCA(0.95).fit(gappy).explained_variance_ratio_.sum() > 0.95


def test_weights_with_gaps_are_repeats():
    gappy, counts = with_gaps(planted(60, 8, 0.5)[1], 0.2), np.arange(60) % 3
    assert_close(
        ca.PPCA().fit(gappy, sample_weight=counts).components_,
        ca.PPCA().fit(gappy.repeat(counts, axis=0)).components_,
        1e-6,
    )


@takers
def test_nulls_of_frames_are_missing_and_an_empty_column_is_named(cls):
    gappy, names = with_gaps(planted(60, 8, 0.5)[1], 0.1), list("abcdefgh")
    expected = small(cls).fit(gappy).impute(gappy)
    frame = pd.DataFrame(gappy, columns=names)
    for table in (
        frame.astype("Float64"),
        pl.DataFrame(gappy, schema=names).fill_nan(None),
        np.ma.masked_invalid(gappy),
    ):
        assert_close(small(cls).fit(table).impute(table), expected, 1e-5)
    with pytest.raises(ValueError, match="no observed value in column 'c'"):
        small(cls).fit(frame.assign(c=np.nan))


@takers
def test_an_empty_row_gets_the_prior(cls):
    X = planted(60, 8, 0.5)[1]
    X[0] = np.nan
    model = small(cls).fit(X)
    assert np.isfinite(model.impute(X)).all()
    if cls in (ca.NMF, ca.Tucker):  # which do not centre: the mean, as the model can fit it
        assert_close(model.impute(X)[0], X[1:].mean(axis=0), 0.02)
    elif cls is not ca.KalmanFilter:
        assert np.abs(model.transform(X)[0]).max() < 1e-12

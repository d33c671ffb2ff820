import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.stats import spearmanr
from sklearn import manifold

from ca_learn import MDS
from tests.helpers import assert_close, assert_never_rises, low_rank


@pytest.mark.parametrize("metric_mds", [True, False])
def test_stress_never_rises_and_ends_no_higher_than_scikit_learns(metric_mds):
    X = low_rank(60, 20, 5)
    ours, theirs = (
        MDS(metric_mds=metric_mds).fit(X),
        manifold.MDS(metric_mds=metric_mds, init="classical_mds").fit(X),
    )
    assert_never_rises(ours.loss_curve_)
    assert 0.95 * theirs.stress_ < ours.stress_ < 1.001 * theirs.stress_


def test_the_weighted_stress_is_stationary():
    X, weights = low_rank(300, 4, 4), np.random.default_rng(0).random(300 * 299 // 2)
    model = MDS(eps=1e-14).fit(X, weights=squareform(weights))
    Z, fitted = model.embedding_, pdist(model.embedding_)
    assert model.stress_ == pytest.approx(weights @ (pdist(X) - fitted) ** 2)
    pulls = squareform(weights * (1 - pdist(X) / fitted))
    assert np.abs(pulls.sum(axis=1)[:, None] * Z - pulls @ Z).max() < 1e-2


def test_missing_distances_are_recovered():
    D = pdist(low_rank(40, 2, 2))
    gappy = squareform(np.where(np.random.default_rng(0).random(len(D)) < 0.4, np.nan, D))
    model = MDS(metric="precomputed", eps=1e-14).fit(gappy)
    assert_close(pdist(model.embedding_), D, 1e-5)
    assert_close(model.transform(gappy), model.embedding_)


def test_unconnected_pairs_are_refused():
    with pytest.raises(ValueError, match="unconnected"):
        MDS().fit(low_rank(4, 2, 2), weights=np.kron(np.eye(2), np.ones((2, 2))))


def test_non_metric_scaling_needs_only_the_order():
    D = pdist(low_rank(40, 2, 2))
    assert (
        spearmanr(
            pdist(MDS(metric_mds=False, metric="precomputed").fit_transform(squareform(D**3))), D
        ).statistic
        > 0.999
    )


def test_a_new_row_minimises_its_own_stress():
    X, new = np.split(low_rank(53, 4, 3), [50])
    model = MDS().fit(X)
    for row, placed in zip(cdist(new, X), model.transform(new), strict=True):
        best = minimize(
            lambda z, e=row: np.sum((cdist([z], model.embedding_) - e) ** 2), placed + 0.1
        )
        np.testing.assert_allclose(placed, best.x, atol=1e-3)


@pytest.mark.parametrize("units", [1e-9, 1, 1e9])
def test_a_new_row_lands_on_the_right_side_of_a_thin_embedding(units):
    rows = np.random.default_rng(0).normal(size=(150, 3)) * [100, 10, 1] * units
    model = MDS(3).fit(rows[:100])
    assert_close(
        cdist(model.transform(rows[100:]), model.embedding_), cdist(rows[100:], rows[:100]), 1e-6
    )

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from ca_learn import PPCA, MixturePPCA
from tests.helpers import assert_close, assert_never_rises, blobs, low_rank


def test_one_cluster_is_ppca():
    X = low_rank(100, 6, 3)
    mixture, ppca = MixturePPCA(1).fit(X), PPCA().fit(X)
    assert_close(mixture.score_samples(X), ppca.score_samples(X))
    assert_close(mixture.posterior_means(X)[:, 0], ppca.transform(X))


def test_planes_of_one_dimension_less_are_a_gaussian_mixture():
    X = blobs(600, 3, 3, separation=3)[0]
    ours, theirs = (
        MixturePPCA(3, 2, tol=1e-11, random_state=0).fit(X),
        GaussianMixture(3, tol=1e-11, reg_covar=0, max_iter=2000, random_state=0).fit(X),
    )
    assert_never_rises(ours.loss_curve_)
    assert_close(
        ours.predict_proba(X), theirs.predict_proba(X)[:, np.argsort(-theirs.weights_)], 1e-3
    )
    assert ours.bic(X) == pytest.approx(theirs.bic(X))
    assert_close(np.cov(ours.sample(50000)[0].T), np.cov(X.T), 0.03)


@pytest.mark.parametrize(("d", "units"), [(3, 1e-9), (5, 1), (12, 1e9)])
def test_three_crossing_planes(d, units):
    rng = np.random.default_rng(d)
    basis = np.linalg.qr(rng.normal(size=(d, 3)))[0].T
    X = np.vstack([rng.normal(size=(200, 2)) @ np.delete(basis, j, 0) for j in range(3)])
    labels = MixturePPCA(3, random_state=0).fit_predict(
        units * (X + 0.01 * rng.normal(size=X.shape))
    )
    assert adjusted_rand_score(labels, np.arange(600) // 200) > 0.9


def test_a_collapsing_cluster_stays_finite():
    X = np.vstack([low_rank(60, 4, 4), np.full((30, 4), 50.0)])
    model = MixturePPCA(3, random_state=0).fit(X)
    assert np.isfinite(model.score_samples(X)).all()
    assert model.noise_variance_.min() == pytest.approx(1e-6 * X.var(axis=0).mean())

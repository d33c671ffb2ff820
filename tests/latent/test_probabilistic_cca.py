import numpy as np
import pytest
from scipy.stats import multivariate_normal

from ca_learn import CCA, ProbabilisticCCA
from tests.helpers import assert_close, low_rank


def test_the_likelihood_has_its_closed_form():
    X, Y = np.hsplit(low_rank(200, 9, 4, noise=1), [5])
    rho, dets = (
        CCA(2).fit(X, Y).correlations_,
        sum(np.linalg.slogdet(np.cov(V.T, bias=True))[1] for V in (X, Y)),
    )
    expected = -(9 * np.log(2 * np.pi * np.e) + dets + np.log(1 - rho**2).sum()) / 2
    assert ProbabilisticCCA().fit(X, Y).score(X, Y) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("n", "dx", "dy", "shrinkage"), [(200, 5, 4, 0), (200, 5, 4, 0.3), (12, 20, 15, None)]
)
def test_everything_follows_from_the_joint_gaussian(n, dx, dy, shrinkage):
    both = low_rank(n + 5, dx + dy, 4, noise=1)
    train, new = both[:n], both[n:]
    model = ProbabilisticCCA(shrinkage=shrinkage, random_state=0).fit(train[:, :dx], train[:, dx:])
    C, a, W = (
        np.cov(train.T, bias=True),
        model.shrinkage_,
        np.vstack([model.x_loadings_, model.y_loadings_]),
    )
    C = (1 - a) * C + a * np.diag(np.diag(C))
    C[:dx, dx:], C[dx:, :dx] = W[:dx] @ W[dx:].T, W[dx:] @ W[:dx].T
    (X, Y), centred = np.hsplit(new, [dx]), new - train.mean(axis=0)
    assert model.correlations_.max() < 0.999
    assert model.score(X, Y) == pytest.approx(multivariate_normal(cov=C).logpdf(centred).mean())
    assert_close(model.transform(X, Y), centred @ np.linalg.solve(C, W))
    assert_close(model.transform(X), centred[:, :dx] @ np.linalg.solve(C[:dx, :dx], W[:dx]))
    assert_close(model.transform_y(Y), centred[:, dx:] @ np.linalg.solve(C[dx:, dx:], W[dx:]))
    assert_close(
        model.predict(X) - model.y_mean_,
        centred[:, :dx] @ np.linalg.solve(C[:dx, :dx], C[:dx, dx:]),
    )
    assert_close(np.cov(np.hstack(model.sample(50000)).T), C, 0.03)


def test_identical_views_have_a_finite_likelihood():
    X = low_rank(100, 4, 4)
    assert np.isfinite(ProbabilisticCCA().fit(X, X).score(X, X))

import numpy as np
import pytest
import scipy.linalg
from sklearn.base import clone
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel

import ca_learn as ca
from tests.helpers import (
    assert_close,
    assert_columns_match,
    blobs,
    low_rank,
    name_of,
    output,
    peak_bytes,
    small_problem,
)

LINEAR = [{"kernel": "linear"}, {"kernel": "poly", "degree": 1, "gamma": 1}]
any_units = pytest.mark.parametrize("units", [1e-9, 1, 1e9])


@pytest.mark.parametrize("linear", LINEAR, ids=["primal", "dual"])
def test_a_linear_kernel_gives_lda_with_the_same_ridge(linear):
    X, y = blobs(90, 5, 3, separation=2)
    means = np.array([X[y == j].mean(axis=0) for j in range(3)])[y]
    values, A = scipy.linalg.eigh(
        np.cov(means.T, bias=True), np.cov((X - means).T, bias=True) + 20 / 90 * np.eye(5)
    )
    model = ca.KernelLDA(alpha=20, **linear).fit(X, y)
    assert_columns_match(model.transform(X), (X - X.mean(axis=0)) @ A[:, :-3:-1])
    assert_close(model.eigenvalues_, values[:-3:-1])
    assert_close(
        ca.KernelLDA(alpha=1e-6, **linear).fit(X, y).predict_proba(X),
        ca.LinearDiscriminantAnalysis().fit(X, y).predict_proba(X),
        1e-5,
    )


@pytest.mark.parametrize("linear", LINEAR, ids=["primal", "dual"])
def test_linear_kernels_give_cca(linear):
    X, Y = np.hsplit(low_rank(100, 7, 3, noise=1), [4])
    ours, plain = ca.KernelCCA(alpha=1e-5, **linear).fit(X, Y), ca.CCA(2).fit(X, Y)
    assert_close(ours.correlations_, plain.correlations_, 1e-6)
    assert_columns_match(
        np.hstack([ours.transform(X), ours.transform_y(Y)]),
        np.hstack([plain.transform(X), plain.transform_y(Y)]),
        1e-5,
    )


@pytest.mark.parametrize("linear", LINEAR, ids=["primal", "dual"])
def test_a_linear_kernel_repeats_kmeans(linear):
    X = np.random.default_rng(0).normal(size=(200, 3))
    ours, plain = (
        ca.KernelKMeans(5, init=X[:5], tol=0, **linear).fit(X),
        ca.KMeans(5, init=X[:5], tol=0).fit(X),
    )
    assert np.array_equal(ours.labels_, plain.labels_)
    assert ours.inertia_ == pytest.approx(plain.inertia_)


@any_units
def test_kernel_lda_separates_three_rings(units):
    X, y = make_circles(400, factor=0.6, noise=0.03, random_state=0)
    X, y = units * np.vstack([X, X[y == 1] / 3]), np.r_[y, [2] * 200]
    assert ca.KernelLDA().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) == 1


@any_units
@pytest.mark.parametrize("d", [1, 4])
def test_kernel_cca_finds_a_square_and_not_noise(units, d):
    train, test = units * np.random.default_rng(0).normal(size=(2, 500, d))
    assert ca.KernelCCA(1).fit(train, train**2).score(test, test**2) > 0.9
    assert ca.KernelCCA(1).fit(train, test).correlations_[0] < 0.4


MODELS = [
    ca.KernelLDA(),
    ca.KernelCCA(),
    ca.KernelKMeans(3),
    ca.ReducedRankRegression(kernel="rbf", alpha=1),
    ca.KernelPCA(2, kernel="rbf", gamma="median"),
]


@pytest.mark.parametrize("estimator", MODELS, ids=name_of)
def test_every_row_as_a_landmark_is_the_exact_fit(estimator):
    X, y = small_problem(estimator)
    exact, nystrom = (
        clone(estimator).set_params(n_landmarks=m, random_state=0).fit(X, y) for m in (None, 90)
    )
    if hasattr(exact, "inertia_"):
        assert nystrom.inertia_ == pytest.approx(exact.inertia_)
    else:
        assert_close(output(nystrom, X + 0.1), output(exact, X + 0.1), 1e-5)


@pytest.mark.parametrize("estimator", MODELS, ids=name_of)
def test_many_rows_need_landmarks_and_then_linear_memory(estimator):
    X, y = small_problem(estimator, 200_000, 4)
    with pytest.raises(ValueError, match=r"GB.*n_landmarks"):
        clone(estimator).fit(X, y)
    model = clone(estimator).set_params(n_landmarks=20, random_state=0)
    assert peak_bytes(lambda: model.fit(X, y)) < 3 * 8 * 200_000 * 20


def test_a_precomputed_kernel():
    X, y = blobs(60, 4, 3, separation=2)
    given = ca.KernelLDA(kernel="precomputed").fit(rbf_kernel(X, gamma=0.1), y)
    assert_close(
        given.transform(rbf_kernel(X + 1, X, gamma=0.1)),
        ca.KernelLDA(gamma=0.1).fit(X, y).transform(X + 1),
        1e-7,
    )

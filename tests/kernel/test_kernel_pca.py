import numpy as np
import pytest
from sklearn import decomposition
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

from ca_learn import PCA, KernelPCA
from tests.helpers import assert_close, assert_columns_match, low_rank


@pytest.mark.parametrize(
    "kernel",
    ["linear", "poly", "rbf", "cosine", lambda a, b: np.minimum(a, b).sum()],
)
def test_agrees_with_scikit_learn(kernel):
    X, new = np.split(np.abs(low_rank(70, 5, 3)) / 3, [60])
    ours, theirs = (
        cls(3, kernel=kernel, gamma=0.2).fit(X) for cls in (KernelPCA, decomposition.KernelPCA)
    )
    assert_close(ours.eigenvalues_, theirs.eigenvalues_)
    assert_close(ours.eigenvectors_, theirs.eigenvectors_)
    assert_close(ours.transform(new), theirs.transform(new))


@pytest.mark.parametrize("kernel", ["laplacian", "chi2"])
def test_the_other_pairwise_kernels(kernel):
    X = np.abs(low_rank(60, 5, 3))
    given = KernelPCA(3, kernel="precomputed").fit_transform(
        pairwise_kernels(X, metric=kernel, gamma=0.2)
    )
    assert_close(KernelPCA(3, kernel=kernel, gamma=0.2).fit(X).transform(X), given)


@pytest.mark.parametrize("n", [50, 1200])
def test_training_scores_are_scaled_eigenvectors(n):
    X = low_rank(n, 4, 3)
    K, H = rbf_kernel(X, gamma=0.05), np.eye(n) - 1 / n
    values, vectors = np.linalg.eigh(H @ K @ H)
    for model, data in (
        (KernelPCA(3, kernel="rbf", gamma=0.05), X),
        (KernelPCA(3, kernel="precomputed"), K),
    ):
        assert_columns_match(
            model.fit(data).transform(data), (vectors * np.abs(values) ** 0.5)[:, :-4:-1], 1e-8
        )
        assert_close(model.explained_variance_ratio_, values[:-4:-1] / values.sum())


def test_a_linear_kernel_gives_pca():
    X = low_rank(40, 5, 3)
    for model in KernelPCA(), KernelPCA(kernel="poly", degree=1, gamma=1):
        assert_columns_match(model.fit_transform(X), PCA().fit_transform(X), 1e-8)


def test_landmarks_approach_the_exact_fit():
    X, options = low_rank(400, 3, 3), {"kernel": "rbf", "gamma": 0.02, "random_state": 0}
    exact = KernelPCA(3, **options).fit_transform(X)
    assert_close(KernelPCA(3, n_landmarks=400, **options).fit_transform(X), exact, 1e-6)
    assert_columns_match(KernelPCA(3, n_landmarks=150, **options).fit_transform(X), exact, 1e-2)


@pytest.mark.parametrize("n_landmarks", [None, 150])
def test_the_inverse_rebuilds_the_rows_wherever_they_lie(n_landmarks):
    X = low_rank(300, 3, 2, noise=0) + 1000
    model = KernelPCA(
        6,
        kernel="rbf",
        gamma=0.005,
        alpha=1e-9,
        fit_inverse_transform=True,
        n_landmarks=n_landmarks,
        random_state=0,
    )
    assert np.abs(model.inverse_transform(model.fit_transform(X)) - X).mean() < 0.02 * X.std()


@pytest.mark.parametrize("kernel", ["rbf", "sigmoid"])
def test_the_inverse_solves_its_weighted_ridge_regression(kernel):
    X, weights = low_rank(60, 4, 4), np.arange(60) % 4
    model = KernelPCA(3, kernel=kernel, gamma=0.5, alpha=0.01, fit_inverse_transform=True)
    Z = model.fit_transform(X, sample_weight=weights)
    residuals = X - model.inverse_transform(Z)
    assert_close(weights[:, None] * residuals, 0.01 * model.dual_coef_, 1e-7)

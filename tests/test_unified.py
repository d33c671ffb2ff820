"""Each named method is a setting of one weighted reduced-rank regression.

The general solver, by eigenvectors and by alternation, must agree with the named estimator.
"""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

import ca_learn as ca
from ca_learn._core.covariance import FactoredCovariance
from ca_learn._core.iteration import run
from ca_learn._solvers import regression
from ca_learn._solvers.canonical import Views
from tests.helpers import (
    assert_close,
    assert_columns_match,
    assert_never_rises,
    assert_same_span,
    blobs,
    low_rank,
)

X, LABELS = blobs(40, 5, 3, separation=2)
Y = X[:, :4] * [3, 2, 1, 0.5] + low_rank(40, 4, 4, seed=1) / 3
N, G, I = len(X), np.eye(3)[LABELS], np.eye(len(X))
H, XC, YC = I - 1 / N, X - X.mean(axis=0), Y - Y.mean(axis=0)
KERNEL = {"kernel": "rbf", "gamma": 0.05}
K, KY = rbf_kernel(X, gamma=0.05), rbf_kernel(Y, gamma=0.05)
GRAPH = ca.LaplacianEigenmaps().fit(X)
S = GRAPH.affinity_matrix_.toarray()
DEGREES = S.sum(axis=1)
D, L = np.diag(DEGREES), np.diag(DEGREES) - S


def power(M, exponent):
    """Of the positive part."""
    values, vectors = np.linalg.eigh(M)
    kept = values > 1e-12 * values.max()
    return vectors[:, kept] * values[kept] ** exponent @ vectors[:, kept].T


SHIFTED = power((S + D) / DEGREES / DEGREES[:, None], 0.5)


@pytest.fixture(params=["eigen", "als"])
def solve(request):
    """(lam, A, B) for the objective exactly as written, with nothing centred."""

    def solve(T, U, Wr=None, Wc=I, r=0.0, k=2):
        rows = Wc @ np.hstack([U, T])
        regress = regression.regress_by_moments(
            Views(FactoredCovariance(rows, np.zeros(rows.shape[1])), U.shape[1]), r
        )
        Wr = np.eye(T.shape[1]) if Wr is None else Wr
        if request.param == "eigen":
            found = regression.by_eigenvectors(regress, Wr.T, k)
        else:
            start = np.random.default_rng(0).normal(size=(k, Wr.shape[1]))
            found = run(regression.by_alternation(regress, Wr.T, start, 0.0, 1e-11), 10**5).state()
        A, B = found.coefficients.T, found.loadings.T
        objective = np.sum((Wc @ (T - U @ A @ B.T) @ Wr) ** 2) + r * np.sum((A @ B.T @ Wr) ** 2)
        assert objective == pytest.approx(np.sum((Wc @ T @ Wr) ** 2) - found.eigenvalues.sum())
        return found.eigenvalues, A, B

    return solve


def proportional(found, expected):
    assert_columns_match(
        found / np.linalg.norm(found, axis=0), expected / np.linalg.norm(expected, axis=0), 1e-6
    )


def test_pca(solve):
    pca = ca.PCA(2).fit(X)
    (_, scores, axes), (lam, A, _) = solve(XC, I), solve(XC, XC)
    proportional(scores, pca.transform(X))
    proportional(np.hstack([axes, A]), np.tile(pca.components_.T, 2))
    assert_close(lam, pca.singular_values_**2)


def test_kernel_pca(solve):
    lam, A, _ = solve(power(H @ K @ H, 0.5), I)
    assert_columns_match(A * lam**0.5, ca.KernelPCA(2, **KERNEL).fit_transform(X), 1e-6)


def test_classical_mds(solve):
    lam, A, _ = solve(power(-H @ cdist(X, X, "cityblock") ** 2 @ H / 2, 0.5), I)
    assert_columns_match(A * lam**0.5, ca.ClassicalMDS(metric="cityblock").fit_transform(X), 1e-6)


def test_lda(solve):
    (lam, A, _), lda = (
        solve(G, XC, power(G.T @ G, -0.5)),
        ca.LinearDiscriminantAnalysis().fit(X, LABELS),
    )
    proportional(A, lda.scalings_)
    assert_close(lam / (1 - lam), lda.eigenvalues_)


def test_kernel_lda(solve):
    U = power(H @ K @ H, 0.5)
    proportional(
        U @ solve(G, U, power(G.T @ G, -0.5), r=0.5)[1],
        ca.KernelLDA(alpha=0.5, **KERNEL).fit_transform(X, LABELS),
    )


def test_cca(solve):
    (lam, A, B), cca = solve(YC, XC, power(YC.T @ YC, -0.5)), ca.CCA(2).fit(X, Y)
    proportional(A, cca.x_weights_)
    proportional(power(YC.T @ YC, -1) @ B, cca.y_weights_)
    assert_close(lam, cca.correlations_**2)


def test_kernel_cca(solve):
    T, U = power(H @ KY @ H, 0.5), power(H @ K @ H, 0.5)
    Wr, model = power(T.T @ T + 0.3 * I, -0.5), ca.KernelCCA(alpha=(0.5, 0.3), **KERNEL).fit(X, Y)
    lam, A, B = solve(T, U, Wr, r=0.5)
    proportional(U @ A, model.transform(X))
    proportional(T @ Wr @ Wr @ B, model.transform_y(Y))
    assert_close(lam, model.eigenvalues_)


def test_oca(solve):
    noise = np.cov(low_rank(50, 5, 5).T)
    (lam, _, B), oca = solve(XC, XC, power(noise, -0.5)), ca.OCA(noise=noise).fit(X)
    proportional(np.linalg.solve(noise, B), oca.components_.T)
    assert_close(lam / (N - 1), oca.snr_)


def test_orthonormal_pls(solve):
    proportional(solve(YC, XC)[1], ca.PLS(method="orthonormal", scale=False).fit(X, Y).x_weights_)


def test_pls_svd(solve):
    (_, A, B), pls = (
        solve(XC.T @ YC, np.eye(5), Wc=np.eye(5)),
        ca.PLS(method="svd", scale=False).fit(X, Y),
    )
    proportional(A, pls.x_weights_)
    proportional(B, pls.y_weights_)


def test_laplacian_eigenmaps(solve):
    lam, A, _ = solve(SHIFTED, I, Wc=D**0.5, k=3)
    assert_columns_match(A[:, 1:], GRAPH.embedding_, 1e-6)
    assert_close(2 - lam[1:], GRAPH.eigenvalues_)


def test_lpp(solve):
    (lam, A, _), lpp = solve(SHIFTED, X - DEGREES @ X / DEGREES.sum(), Wc=D**0.5), ca.LPP().fit(X)
    assert_columns_match(A, lpp.components_.T, 1e-6)
    assert_close(2 - lam, lpp.eigenvalues_)


def error_with_indicators(solve, T, labels, Wc=I):
    """With A held at the indicators, they are the input of a full-rank regression."""
    U = np.eye(3)[labels]
    lam, A, B = solve(T, U, Wc=Wc, k=3)
    return np.sum((Wc @ T) ** 2) - lam.sum(), A @ B.T


def test_kmeans(solve):
    model = ca.KMeans(3, tol=0, random_state=0).fit(X)
    error, centres = error_with_indicators(solve, X, model.labels_)
    assert error == pytest.approx(model.inertia_)
    assert_close(centres, model.cluster_centers_)


def test_kernel_kmeans(solve):
    model = ca.KernelKMeans(3, tol=0, random_state=0, **KERNEL).fit(X)
    assert error_with_indicators(solve, power(K, 0.5), model.labels_)[0] == pytest.approx(
        model.inertia_
    )


def test_normalised_cut(solve):
    model = ca.SpectralClustering(3, random_state=0).fit(X)
    U = np.eye(3)[model.labels_]
    cut = np.sum(np.diag(U.T @ L @ U) / np.diag(U.T @ D @ U))
    assert error_with_indicators(solve, SHIFTED, model.labels_, D**0.5)[0] == pytest.approx(
        cut + N - 6
    )
    assert_same_span(solve(SHIFTED, I, Wc=D**0.5, k=3)[1], model.embedding_, 1e-6)


def test_ratio_cut(solve):
    model, t = ca.SpectralClustering(3, cut="ratio", random_state=0).fit(X), 2 * DEGREES.max()
    U, T = np.eye(3)[model.labels_], power(t * I - L, 0.5)
    cut = np.sum(np.diag(U.T @ L @ U) / U.sum(axis=0))
    assert error_with_indicators(solve, T, model.labels_)[0] == pytest.approx(
        cut + t * (N - 3) - L.trace()
    )
    assert_same_span(solve(T, I, k=3)[1], model.embedding_, 1e-6)


@pytest.mark.parametrize("solver", ["eigen", "als"])
class TestTheEstimator:
    def fit(self, solver, *data, **options):
        model = ca.ReducedRankRegression(solver=solver, random_state=0, tol=1e-10, **options).fit(
            *data
        )
        assert_never_rises(model.loss_curve_)
        return model.transform(X)

    def test_linear_settings(self, solver):
        proportional(self.fit(solver, X), ca.PCA(2).fit_transform(X))
        proportional(self.fit(solver, X, Y, target_weight="whiten"), ca.CCA(2).fit_transform(X, Y))
        proportional(
            self.fit(solver, X, G, target_weight=power(G.T @ G, -0.5)),
            ca.LinearDiscriminantAnalysis().fit_transform(X, LABELS),
        )

    def test_kernel_settings(self, solver):
        both = KERNEL | {"target_kernel": "rbf", "alpha": 0.5}
        proportional(self.fit(solver, X, **both), ca.KernelPCA(2, **KERNEL).fit_transform(X))
        proportional(
            self.fit(solver, X, Y, target_weight="whiten", target_alpha=0.5, **both),
            ca.KernelCCA(alpha=0.5, **KERNEL).fit_transform(X, Y),
        )

    def test_full_rank_is_weighted_ridge_regression(self, solver):
        from sklearn.linear_model import Ridge

        weights = np.arange(N) % 3 + 1
        ours = ca.ReducedRankRegression(4, alpha=7, solver=solver, random_state=0).fit(
            X, Y, sample_weight=weights
        )
        theirs = Ridge(7).fit(X, Y, sample_weight=weights)
        assert_close(ours.predict(X), theirs.predict(X))
        assert_close(X @ ours.coef_.T + ours.intercept_, theirs.predict(X))
        assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y))
        assert ours.loss_curve_[-1] == pytest.approx(
            weights @ np.sum((Y - theirs.predict(X)) ** 2, axis=1) + 7 * np.sum(theirs.coef_**2)
        )

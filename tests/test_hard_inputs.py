"""Ordinary inputs on which other tools go wrong, by kind of fault. Each asserts the right value."""

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import block_diag
from scipy.spatial.distance import pdist, squareform
from sklearn.datasets import load_diabetes
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import sigmoid_kernel

import ca_learn as ca
from tests.helpers import assert_close, blobs, low_rank, with_gaps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def assert_same_clusters(found, truth):
    assert adjusted_rand_score(found, truth) == 1


def relative_error(model, X):
    return np.linalg.norm(model.inverse_transform(model.transform(X)) - X) / np.linalg.norm(X)


def two_factors(rng, n=500):
    loadings = np.array([[0.8, 0.7, 0.6, 0.2, 0.1, 0.0], [0.1, 0.2, 0.1, 0.8, 0.7, 0.6]])
    return rng.normal(size=(n, 2)) @ loadings + 0.6 * rng.normal(size=(n, 6))


class TestOffset:
    @pytest.mark.parametrize(
        ("dtype", "offset", "tol"), [(float, 1e8, 1e-8), (np.float32, 1e4, 1e-4)]
    )
    @pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
    def test_pca(self, rng, dtype, offset, tol, holder):
        X = rng.normal(size=(500, 3)) * [3, 2, 1]
        found = ca.PCA().fit(holder((X + offset).astype(dtype))).explained_variance_
        assert_close(found, np.linalg.eigvalsh(np.cov(X.T))[::-1], tol)

    @pytest.mark.parametrize("n", [300, 60000])
    def test_kmeans(self, n):
        X, y = blobs(n, 3, 3, separation=6)
        X = (X + 1e5).astype(np.float32)
        model = ca.KMeans(3, random_state=0).fit(X)
        assert np.array_equal(model.predict(X), model.labels_)
        assert adjusted_rand_score(model.labels_, y) > 0.99

    @pytest.mark.parametrize(("dtype", "far"), [(np.float32, 1e5), (float, 1e11)])
    def test_kmeans_with_one_cluster_far_from_the_rest(self, dtype, far):
        X, y = blobs(300, 4, 4, separation=10)
        X[y == 0] += far
        assert_same_clusters(ca.KMeans(4, random_state=0).fit_predict(X.astype(dtype)), y)

    def test_kernel_pca(self, rng):
        X, model = rng.normal(size=(40, 3)), ca.KernelPCA(5, kernel="rbf")
        assert_close(model.fit(X + 1e8).eigenvalues_, model.fit(X).eigenvalues_, 1e-7)

    def test_svm(self, rng):
        y = np.arange(100) % 2
        X = (2000 + 10 * y + rng.normal(size=100))[:, None]
        assert ca.LinearSVM().fit(X, y).score(X, y) == 1


class TestUnits:
    def test_nmf(self, rng):
        X = 1000 * rng.random((40, 3)) @ rng.random((3, 12))
        assert relative_error(ca.NMF(3).fit(X), X) < 1e-4

    def test_factor_analysis(self, rng):
        X, model = two_factors(rng), ca.FactorAnalysis(2)
        assert_close(
            model.fit(X * [1000, 1, 1, 1, 1, 1]).uniquenesses_, model.fit(X).uniquenesses_, 1e-6
        )

    @pytest.mark.parametrize("affinity", ["local_scaling", "rbf"])
    def test_spectral_clustering(self, affinity):
        X, y = blobs(150, 3, 3)
        assert_same_clusters(ca.SpectralClustering(3, affinity=affinity).fit_predict(10 * X), y)

    def test_pca_mle(self):
        assert ca.PCA("mle").fit(1e-8 * low_rank(300, 10, 3)).n_components_ == 3

    def test_a_nearly_flat_rbf_kernel_is_pca(self):
        X = 1e-8 * low_rank(50, 4, 3)
        found = ca.KernelPCA(3, kernel="rbf", gamma=0.5).fit(X).eigenvalues_
        assert_close(found, ca.PCA(3).fit(X).singular_values_ ** 2, 1e-8)

    def test_ppca_noise_beside_one_huge_column(self, rng):
        X = rng.normal(size=(200, 4)) * [1e9, 1, 1, 1]
        rest = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)[1:] ** 2 / 200
        assert ca.PPCA(1).fit(X).noise_variance_ == pytest.approx(rest.mean(), rel=1e-6)

    @pytest.mark.parametrize("units", [1e-4, 1e4, 1e8])
    @pytest.mark.parametrize("n", [200, 20000])
    def test_svm_reaches_the_optimum_in_any_units(self, units, n):
        X, y = blobs(n, 4, 2, separation=1)
        assert ca.LinearSVM().fit(X * [units, units, 1, 1], y).dual_gap_ < 1e-4


class TestRank:
    @pytest.mark.parametrize("dtype", [float, np.float32])
    def test_ica_on_channels_that_sum_to_zero(self, rng, dtype):
        X = rng.laplace(size=(2000, 3)) @ rng.normal(size=(3, 4))
        model = ca.FastICA(random_state=0).fit((X - X.mean(axis=1, keepdims=True)).astype(dtype))
        assert model.components_.shape == (3, 4)
        assert np.abs(model.components_).max() < 100

    @pytest.mark.parametrize("d", [4, 900])
    def test_whitened_pca(self, rng, d):
        X = (
            rng.normal(size=(400, 4))
            * [1, 1e-3, 1e-6, 1e-9]
            @ np.linalg.qr(rng.normal(size=(d, 4)))[0].T
        )
        assert_close(np.cov(ca.PCA(4, whiten=True).fit_transform(X).T), np.eye(4), 1e-4)

    @pytest.mark.parametrize(
        ("dtype", "offset"), [(float, 0), (float, 1e8), (np.float32, 0), (np.float32, 1e3)]
    )
    @pytest.mark.parametrize("shape", [(200, 6), (6, 200)])
    def test_null_components_score_zero(self, rng, dtype, offset, shape):
        X = (low_rank(*shape, 2, noise=0) + offset).astype(dtype)
        scores = ca.PCA(whiten=True).fit(X).transform(X + rng.normal(size=shape))
        assert scores[:, :2].all()
        assert not scores[:, 2:].any()

    def test_lda_with_a_column_equal_to_the_label(self, rng):
        y = np.arange(100) % 2
        X = np.column_stack([y, rng.normal(size=100)])
        for shrinkage in None, 0.0, 0.5:
            assert ca.LinearDiscriminantAnalysis(shrinkage=shrinkage).fit(X, y).score(X, y) == 1

    def test_lda_with_a_combination_equal_to_the_label(self, rng):
        y, noise = np.arange(100) % 2, 10 * rng.normal(size=100)
        X = np.column_stack([y + noise, noise])
        assert ca.LinearDiscriminantAnalysis().fit(X, y).score(X, y) == 1

    @pytest.mark.parametrize(("d", "shift", "accuracy"), [(500, 0.4, 0.98), (36, 0.6, 0.88)])
    def test_lda_with_few_rows(self, rng, d, shift, accuracy):
        y = np.arange(1040) % 2
        X = rng.normal(size=(1040, d)) + shift * y[:, None]
        assert ca.LinearDiscriminantAnalysis().fit(X[:40], y[:40]).score(X[40:], y[40:]) > accuracy

    def test_cca_on_wide_views(self, rng):
        shared = rng.normal(size=(540, 1))
        X, Y = (shared * rng.normal(size=60) + rng.normal(size=(540, 60)) for _ in range(2))
        assert ca.CCA(1).fit(X[:40], Y[:40]).score(X[40:], Y[40:]) > 0.9


class TestGraphs:
    @pytest.mark.parametrize("seed", range(5))
    def test_two_rings(self, seed):
        rng, ring = np.random.default_rng(seed), np.arange(200) // 100
        angle = np.linspace(0, 4 * np.pi, 200, endpoint=False)
        X = (1 + ring[:, None]) * np.c_[np.cos(angle), np.sin(angle)] + 0.05 * rng.normal(
            size=(200, 2)
        )
        assert_same_clusters(ca.SpectralClustering(2).fit_predict(X), ring)

    @pytest.mark.parametrize("far", [1e2, 1e9])
    @pytest.mark.parametrize("affinity", ["local_scaling", "nearest_neighbors", "rbf"])
    def test_blobs_and_a_far_outlier(self, far, affinity):
        X, y = blobs(150, 3, 3)
        labels = ca.SpectralClustering(3, affinity=affinity).fit_predict(np.vstack([X, [far] * 3]))
        assert_same_clusters(labels[:-1], y)

    def test_disjoint_cliques_with_long_indices(self):
        S = sparse.csr_array(block_diag(*[np.ones((size, size)) for size in (5, 6, 7, 8)]))
        S.indices, S.indptr = S.indices.astype(np.int64), S.indptr.astype(np.int64)
        labels = ca.SpectralClustering(4, affinity="precomputed").fit_predict(S)
        assert_same_clusters(labels, np.repeat(range(4), (5, 6, 7, 8)))

    def test_a_nearly_disconnected_rbf_graph(self):
        X, y = blobs(400, 4, 4, separation=7)
        assert_same_clusters(ca.SpectralClustering(4, affinity="rbf", gamma=1.0).fit_predict(X), y)


class TestIndefinite:
    def test_mds_of_a_cycle(self):
        steps = np.abs(np.arange(5) - np.arange(5)[:, None])
        model = ca.ClassicalMDS(4, metric="precomputed").fit(np.minimum(steps, 5 - steps))
        assert_close(model.eigenvalues_, [(5 + 3 * 5**0.5) / 4] * 2 + [0, 0])
        assert not model.embedding_[:, 2:].any()

    def test_the_sigmoid_kernel(self, rng):
        X, H = rng.normal(size=(40, 3)), np.eye(40) - 1 / 40
        values = np.linalg.eigvalsh(H @ sigmoid_kernel(X) @ H)[::-1]
        assert values[-1] < -0.1
        assert_close(ca.KernelPCA(kernel="sigmoid").fit(X).eigenvalues_, values[values > 1e-11])

    def test_similarities_given_as_distances(self, rng):
        with pytest.raises(ValueError, match=r"zero diagonal.*correlations"):
            ca.ClassicalMDS(metric="precomputed").fit(np.corrcoef(rng.normal(size=(6, 20))))

    def test_asymmetric_distances(self, rng):
        D = squareform(pdist(rng.normal(size=(6, 2))))
        with pytest.raises(ValueError, match="symmetric"):
            ca.ClassicalMDS(metric="precomputed").fit(D + np.triu(D))

    def test_negative_affinities(self, rng):
        with pytest.raises(ValueError, match="must not be negative"):
            ca.SpectralClustering(2, affinity="precomputed").fit(
                np.corrcoef(rng.normal(size=(9, 20)))
            )


class TestOptimum:
    def test_kmeans_finds_a_grid(self, rng):
        grid = 6.0 * np.indices((5, 5)).reshape(2, -1).T
        X = grid.repeat(20, axis=0) + rng.normal(size=(500, 2))
        best = ca.KMeans(25, init=grid).fit(X).inertia_
        assert (
            sum(ca.KMeans(25, random_state=s).fit(X).inertia_ < 1.01 * best for s in range(40))
            >= 39
        )

    def test_kmeans_finds_a_tiny_far_cluster(self):
        X, y = blobs(50000, 4, 3, separation=300)
        X[:10, :], y[:10] = X[:10] % 1 + 100, 3
        assert_same_clusters(ca.KMeans(4, random_state=0).fit_predict(X), y)

    def test_cca_finds_the_stronger_pair(self, rng):
        white = np.linalg.qr(np.c_[np.ones(200), rng.normal(size=(200, 4))])[0][:, 1:]
        rho = np.array([0.3, 0.9])
        Y = white[:, :2] * rho + white[:, 2:] * np.sqrt(1 - rho**2)
        assert_close(ca.CCA(1).fit(white[:, :2], Y).correlations_, [0.9])

    @pytest.mark.parametrize("seed", range(10))
    def test_ica_converges_on_diabetes(self, seed):
        model = ca.FastICA(random_state=seed).fit(load_diabetes().data)
        assert model.loss_curve_[-1] <= model.tol

    def test_varimax_leaves_a_saddle(self):
        blocks = block_diag(*[np.full((3, 3), 0.49)] * 2) + 0.15
        np.fill_diagonal(blocks, 1)
        loadings = ca.FactorAnalysis(2, rotation="varimax").fit_covariance(blocks, 500).loadings_
        assert_close(np.sort(loadings), np.tile(np.sort(loadings[0]), (6, 1)), 1e-4)
        assert loadings.min() > 0
        assert np.sort(loadings[0])[0] < 0.1

    def test_a_heywood_case(self):
        R = [[1, 0.8, 0.8], [0.8, 1, 0.5], [0.8, 0.5, 1]]
        model = ca.FactorAnalysis(1).fit_covariance(R, 200)
        assert model.uniquenesses_[0] == pytest.approx(1e-6)
        assert_close(model.uniquenesses_[1:], [0.36, 0.36], 1e-4)
        assert model.heywood_.tolist() == [True, False, False]


class TestConsistency:
    def test_pca_on_a_flat_spectrum(self, rng):
        X = rng.normal(size=(600, 520))
        model = ca.PCA(10)
        scores = model.fit_transform(X)
        assert_close(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.T))[::-1][:10])
        assert_close(scores, model.transform(X))

    @pytest.mark.parametrize("options", [{"whiten": True}, {"rotation": "promax"}])
    def test_the_pca_density_ignores_whitening_and_rotation(self, options):
        X = low_rank(100, 6, 3)
        plain, other = ca.PCA(2).fit(X), ca.PCA(2, **options).fit(X)
        assert_close(other.get_covariance(), plain.get_covariance())
        assert other.score(X) == pytest.approx(plain.score(X))

    @pytest.mark.parametrize("beta_loss", ["frobenius", "kullback-leibler"])
    def test_nmf_transform_beside_a_huge_row(self, rng, beta_loss):
        X = rng.random((40, 12))
        model = ca.NMF(4, beta_loss=beta_loss).fit(X)
        assert_close(model.transform(np.vstack([X[:5], 1e6 * X[5]]))[:5], model.transform(X[:5]))

    def test_multiplicative_nmf_from_a_start_with_zeros(self, rng):
        X = rng.random((40, 3)) @ rng.random((3, 12))
        W, H = (rng.random(shape) * (rng.random(shape) > 0.4) for shape in ((40, 3), (3, 12)))
        assert relative_error(ca.NMF(3, solver="mu", init="custom").fit(X, W=W, H=H), X) < 1e-3
        assert relative_error(ca.NMF(3, solver="mu", init="nndsvd").fit(X), X) < 1e-3

    @pytest.mark.parametrize("rotation", ["promax", "oblimin"])
    def test_oblique_rotations_keep_the_model(self, rng, rotation):
        X = two_factors(rng)
        plain, rotated = ca.FactorAnalysis(2).fit(X), ca.FactorAnalysis(2, rotation=rotation).fit(X)
        L, Phi = rotated.loadings_, rotated.factor_correlation_
        assert abs(Phi[0, 1]) > 0.1
        assert_close(L @ Phi @ L.T, plain.loadings_ @ plain.loadings_.T)
        assert_close(rotated.communalities_, plain.communalities_)

    @pytest.mark.parametrize(
        ("asked", "attained"), [((6, 2, 2), (4, 2, 2)), ((3, 20, 4), (3, 9, 4))]
    )
    def test_tucker_lowers_unattainable_ranks(self, rng, asked, attained):
        model = ca.Tucker(asked).fit(rng.normal(size=(8, 9, 10)))
        assert model.ranks_ == model.core_.shape == attained


class TestMissing:
    @pytest.mark.parametrize("ranks", [(2, 2, 2), 0.999999])
    def test_tucker(self, rng, ranks):
        factors = (rng.normal(size=(size, 2)) for size in (8, 9, 10))
        T = np.einsum("abc,ia,jb,kc->ijk", rng.normal(size=(2, 2, 2)), *factors)
        gappy = with_gaps(T, 0.2)
        assert_close(ca.Tucker(ranks).fit(gappy).impute(gappy), T, 1e-6)

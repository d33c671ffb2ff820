import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

import ca_learn as ca
from ca_learn._core.products import times_transpose, worth_compiling
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    name_of,
    output,
    peak_bytes,
    small,
    small_problem,
    taking,
)

MODELS = [small(cls) for cls in taking("sparse")] + [
    ca.PCA(2, scale=True),
    ca.PCA(0.8),
    ca.PCA(2, center=False),
    ca.KMeans(3, metric="cosine", random_state=0),
    ca.KernelPCA(2, kernel="rbf", gamma="median"),
    ca.KernelPCA(2, kernel="rbf", n_landmarks=30, random_state=0),
    ca.NMF(2, beta_loss=1),
]


def thinned(estimator, n, d):
    X, y = small_problem(estimator, n, d)
    X[:, 1:] *= X[:, 1:] > np.quantile(X, 0.6)  # the first column stays full
    return X, y


@pytest.mark.parametrize("estimator", MODELS, ids=name_of)
@pytest.mark.parametrize("shape", [(90, 12), (40, 70)], ids=str)
def test_every_format_gives_the_dense_result(estimator, shape):
    X, y = thinned(estimator, *shape)
    from_dense = clone(estimator).fit(X, y)
    expected, long = output(from_dense, X), sparse.csr_array(X)
    long.indices, long.indptr = long.indices.astype(np.int64), long.indptr.astype(np.int64)
    halves = sparse.coo_array(X / 2)
    repeated = sparse.coo_matrix((np.tile(halves.data, 2), np.tile(halves.coords, 2)), X.shape)
    for S in long, sparse.csc_matrix(X), repeated:
        model = clone(estimator).fit(S, y)
        for found in output(model, S), output(model, X), output(from_dense, S):
            assert_close(found, expected, 1e-5)


@pytest.mark.parametrize("estimator", MODELS, ids=name_of)
@pytest.mark.parametrize("copies", [1, 2])
def test_rows_may_be_unsorted_and_repeat_columns_and_stay_so(estimator, copies):
    X, y = thinned(estimator, 90, 12)
    X[:, 0] += 30  # far enough to be shifted
    backwards = sparse.csr_array(np.tile(X[:, ::-1] / copies, copies))
    parts = backwards.data, 11 - backwards.indices % 12, backwards.indptr
    S = sparse.csr_array(tuple(part.copy() for part in parts), X.shape)
    model, expected = clone(estimator).fit(S, y), clone(estimator).fit(sparse.csr_array(X), y)
    for method in "transform", "predict", "decision_function":
        if hasattr(model, method):
            assert_close(getattr(model, method)(S), getattr(expected, method)(X), 1e-5)
    assert all(map(np.array_equal, (S.data, S.indices, S.indptr), parts, strict=True))


@pytest.mark.parametrize(
    "estimator",
    [
        ca.PCA(3),
        ca.NMF(3),
        ca.KMeans(3),
        ca.SpectralClustering(3),
        ca.LinearSVM(),
        ca.KernelPCA(3, kernel="rbf", n_landmarks=50),
    ],
    ids=name_of,
)
def test_nothing_is_made_dense(estimator):
    X, y = (
        sparse.random_array((1500, 100_000), density=2e-4, rng=0, format="csr"),
        np.arange(1500) % 2,
    )
    estimator = clone(estimator)
    assert peak_bytes(lambda: output(estimator.fit(X, y), X)) < 8 * 1500 * 100_000 / 8


def test_sparse_pca_by_lanczos_is_exact_even_with_ties():
    levels = np.arange(1200)[:, None] % [300, 40]
    X = OneHotEncoder().fit_transform(levels)
    model = ca.PCA(25, svd_solver="arpack").fit(X)
    assert_close(model.explained_variance_, np.linalg.eigvalsh(np.cov(X.toarray().T))[::-1][:25])


def test_moment_methods_take_one_hot_columns():
    levels = np.random.default_rng(0).integers(4, size=(300, 3))
    X, y = OneHotEncoder().fit_transform(levels), levels[:, 0] // 2
    assert ca.LinearDiscriminantAnalysis().fit(X, y).score(X, y) == 1
    assert_close(ca.CCA().fit(X[:, :8], X[:, 4:]).correlations_[:3], np.ones(3))


@pytest.mark.parametrize("cls", [c for c in ESTIMATORS if c not in taking("sparse")], ids=name_of)
def test_the_others_name_those_that_take_it(cls):
    with pytest.raises(TypeError, match=r"sparse input.*KMeans.*NMF"):
        cls().fit(sparse.eye_array(5), np.arange(5) % 2)


@pytest.mark.parametrize("shape", [(3000, 400), (400, 3000)], ids=str)
@pytest.mark.parametrize("scale", [False, True])
def test_pca_by_pairs_of_vectors_is_that_of_the_dense_array(shape, scale):
    rng = np.random.default_rng(0)
    X, weights = rng.random(shape) * (rng.random(shape) < 0.07), rng.random(shape[0])
    X[:, 0] += 1e7
    ours, exact = (
        ca.PCA(6, scale=scale, svd_solver=route).fit(data, sample_weight=weights)
        for data, route in [(sparse.csr_array(X), "arpack"), (X, "full")]
    )
    assert_close(ours.explained_variance_, exact.explained_variance_, 1e-10)
    assert_close(ours.components_, exact.components_, 1e-6)


def test_pairs_of_vectors_miss_no_copy_of_an_eigenvalue():
    block = sparse.random_array((900, 100), density=0.05, rng=0)
    X = sparse.block_diag([block] * 5, format="csr")
    expected = np.linalg.svd(block.toarray(), compute_uv=False).repeat(5)[:12]
    assert_close(ca.PCA(12, center=False, svd_solver="arpack").fit(X).singular_values_, expected)


@pytest.mark.parametrize("offset", [0, 1e7])
def test_k_means_takes_the_steps_of_the_dense_array(offset):
    rng = np.random.default_rng(0)
    X, weights = rng.random((2000, 40)) * (rng.random((2000, 40)) < 0.3), rng.integers(3, size=2000)
    X[:, 0] += offset
    stored, plain = (
        ca.KMeans(7, init=X[:7], tol=0, algorithm=algorithm).fit(data, sample_weight=weights)
        for data, algorithm in [(sparse.csr_array(X), "auto"), (X, "lloyd")]
    )
    assert stored.n_iter_ > 15
    assert np.array_equal(stored.labels_, plain.labels_)
    assert_close(stored.loss_curve_, plain.loss_curve_, 1e-9)


def test_a_mid_sized_svm_by_descent_is_within_its_gap_of_libsvm():
    X, y = sparse.random_array((300, 900), density=0.02, rng=0, format="csr"), np.arange(300) % 2
    ours, exact = ca.LinearSVM().fit(X, y), SVC(kernel="linear", tol=1e-9).fit(X.toarray(), y)
    hinge = np.maximum(1 - (2 * y - 1) * exact.decision_function(X.toarray()), 0)
    optimum = np.sum(exact.coef_**2) / 2 + hinge.sum()
    assert ours.loss_curve_[-1] == pytest.approx(optimum, rel=ours.tol)


@pytest.mark.parametrize("k", [2, 9])
def test_long_rows_of_float32_keep_their_last_terms(k):
    lengths = np.array([1_000_003, 511, 512, 513, 1024, 0, 4101, 5])
    X = (np.arange(lengths[0]) < lengths[:, None]) * np.float32(0.3)
    found = times_transpose(sparse.csr_array(X))(np.ones((k, lengths[0]), np.float32))
    np.testing.assert_allclose(found, [0.3 * lengths] * k, rtol=1e-5)


@pytest.mark.parametrize(("dtype", "index"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_the_compiled_product_is_scipys_at_every_width(dtype, index):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(
        rng.integers(-3, 4, (600, 1200)) * (rng.random((600, 1)) < 0.7), dtype=dtype
    )
    X.indices, X.indptr = X.indices.astype(index), X.indptr.astype(index)
    assert worth_compiling(X, X.nnz)
    for k in range(1, 70):
        rows = rng.integers(-9, 10, (k, 1200)).astype(dtype)  # so that every sum is exact
        np.testing.assert_array_equal(times_transpose(X, k % 3 == 0)(rows), rows @ X.T)

import numpy as np
import pytest

from ca_learn import PCA, KernelPCA
from ca_learn._core.backend import long_product
from ca_learn._core.thin import products_both_ways, scatter_product, threaded_product
from ca_learn._core.threads import parallel_map, serial_blas
from tests.helpers import assert_close, low_rank


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("k", [1, 3, 4, 7, 8, 13])
@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("shape", [(1, 1), (29, 50), (48, 7)], ids=str)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_thin_product_is_the_plain_one(order, k, dtype, shape, compiled):
    rng = np.random.default_rng(0)
    A, tol = np.asarray(rng.normal(size=shape), dtype, order), 1e-14 if dtype is float else 5e-6
    left, right = (rng.normal(size=(k, length)).astype(dtype) for length in shape)
    assert_close(threaded_product(left, A, compiled), left @ A, tol)
    back, forth = products_both_ways(left, A, right, compiled)
    assert_close(back, left @ A, tol)
    assert_close(forth, right @ A.T, tol)


@pytest.mark.parametrize("k", [1, 4, 7, 16])
def test_the_scatter_is_applied_in_one_pass(k):
    rng = np.random.default_rng(0)
    X, mean, weights = rng.normal(size=(55, 19)), rng.normal(size=19), rng.random(55)
    rows, scatter = rng.normal(size=(k, 19)), (X - mean).T * weights @ (X - mean)
    assert_close(scatter_product(rows, X, mean, weights), rows @ scatter, 1e-14)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1700, 1301), (1301, 1700)], ids=str)
@pytest.mark.parametrize("k", [4, 6])
def test_pca_of_data_that_outgrow_the_cache(order, shape, k):
    X, weights = np.asarray(low_rank(*shape, 6) + 5, order=order), 1 + np.arange(shape[0]) % 3
    found, exact = (
        PCA(k, scale=True, svd_solver=solver).fit(X, sample_weight=weights)
        for solver in ("arpack", "covariance_eigh")
    )
    assert_close(found.explained_variance_, exact.explained_variance_, 1e-12)
    assert_close(found.components_, exact.components_, 1e-8)


def test_a_kernel_that_outgrows_the_cache_and_has_blank_columns():
    X = np.pad(low_rank(2101, 12, 5), ((0, 0), (3, 3)))
    X[7, 0] = 4
    found = KernelPCA(3, kernel="poly", degree=1, gamma=1).fit_transform(X)
    assert_close(np.abs(found), np.abs(PCA(3).fit_transform(X)), 1e-8)
    model = KernelPCA(3, kernel="rbf", gamma=0.01).fit(X)
    K = np.exp(-0.01 * np.array([((X - x) ** 2).sum(axis=1) for x in X]))
    V = model.eigenvectors_
    assert_close(K @ V - (K @ V).mean(axis=0), V * model.eigenvalues_, 1e-8)


@pytest.mark.parametrize("dtype", ["int16", "float16", ">f8"])
@pytest.mark.parametrize("shape", [(1700, 1301), (1301, 1700)], ids=str)
def test_a_memory_map_in_another_type_is_not_multiplied_in_it(dtype, shape, tmp_path):
    X = np.round(5 * low_rank(*shape, 6)).astype(dtype)
    np.save(tmp_path / "X.npy", X)
    found = PCA(4, svd_solver="arpack").fit(np.load(tmp_path / "X.npy", mmap_mode="r"))
    assert_close(found.explained_variance_, PCA(4).fit(X.astype(float)).explained_variance_)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(70_001, 9), (9, 70_001)], ids=str)
@pytest.mark.parametrize("compiled", [False, True])
def test_a_product_shared_along_its_long_side(order, shape, compiled):
    rng = np.random.default_rng(0)
    A, rows = np.asarray(rng.normal(size=shape), order=order), rng.normal(size=(5, shape[0]))
    with serial_blas():
        assert_close(threaded_product(rows, A, compiled), rows @ A, 1e-13)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("k", "d"), [(1, 1), (1, 7), (20, 25), (3, 167)])
def test_a_long_sum_that_a_worker_cuts_into_runs(order, k, d):
    rng = np.random.default_rng(0)
    A, B = rng.random((k, 40_003)), np.asarray(rng.random((40_003, d)), order=order)
    whole, of_vector = parallel_map(lambda left: long_product(left, B), [A, A[0]])
    assert_close(whole, A @ B, 1e-13)
    assert_close(of_vector, A[0] @ B, 1e-13)

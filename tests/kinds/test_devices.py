"""Arrays of other libraries give NumPy's values, and stay where they are.

array-api-strict's second device refuses conversion to NumPy, as a GPU's memory does.
"""

import numpy as np
import pytest
from array_api_compat import device
from scipy.spatial.distance import cdist
from sklearn.base import clone

import ca_learn as ca
from ca_learn._core.backend import long_product, to_numpy
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    low_rank,
    name_of,
    output,
    small,
    small_problem,
    taking,
    with_gaps,
)


@pytest.fixture(params=["array_api_strict", "torch", "torch on cuda", "cupy"])
def move(request):
    xp = pytest.importorskip(request.param.split()[0])
    if request.param == "torch on cuda" and not xp.cuda.is_available():
        pytest.skip("no CUDA device")
    if request.param == "array_api_strict":
        return lambda a: xp.asarray(a, device=xp.Device("device1"))
    return (lambda a: xp.asarray(a, device="cuda")) if "cuda" in request.param else xp.asarray


def assert_as_numpy(estimator, X, y, move, tol=1e-6, methods=(), **fit_params):
    expected = clone(estimator).fit(X, y, **fit_params)
    model = clone(estimator).fit(move(X), move(y), **{k: move(v) for k, v in fit_params.items()})
    for method in (output, *(getattr(type(model), name) for name in methods)):
        found = method(model, move(X))
        assert (type(found), device(found), found.dtype) == (
            type(move(X)),
            device(move(X)),
            move(X).dtype,
        )
        assert_close(to_numpy(found), method(expected, X), tol)


@pytest.mark.parametrize("cls", taking("device"), ids=name_of)
@pytest.mark.parametrize("shape", [(90, 7), (20, 40)], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32], ids=name_of)
def test_defaults(cls, shape, dtype, move):
    X, y = small_problem(small(cls), *shape)
    assert_as_numpy(small(cls), X.astype(dtype), y, move, 1e-5 if dtype == np.float64 else 1e-2)


@pytest.mark.parametrize(
    "estimator",
    [
        ca.PCA(scale=True, whiten=True),
        ca.PCA(3, rotation="promax", svd_solver="full"),
        ca.PCA("mle"),
        ca.PPCA(solver="em", random_state=0),
        ca.FactorAnalysis(2, rotation="varimax", scores="bartlett"),
        ca.KMeans(3, metric="cosine", init="random", n_init=1, random_state=0),
        ca.LinearSVM(loss="squared_hinge", multi_class="ovo", class_weight="balanced"),
        ca.OCA(noise="differences"),
        ca.OCA(noise="within"),
        ca.KernelPCA(3, kernel="rbf", gamma="median", fit_inverse_transform=True),
        ca.KernelPCA(3, kernel="poly", n_landmarks=30, random_state=0),
    ],
    ids=name_of,
)
def test_options_with_weights(estimator, move):
    assert_as_numpy(estimator, *small_problem(estimator), move, sample_weight=np.arange(90.0) % 3)


@pytest.mark.parametrize(
    "estimator",
    [ca.PCA(2), ca.FactorAnalysis(2), ca.NMF(2), ca.NMF(2, beta_loss=1), ca.Tucker((None, 2))],
    ids=name_of,
)
def test_missing_values(estimator, move):
    X = low_rank(200, 10, 2, noise=3) + 30
    assert_as_numpy(estimator, with_gaps(X, 0.1), X[:, 0], move, 1e-4, methods=["impute"])


def test_the_krylov_routes(move):
    X, y = low_rank(600, 500, 6), np.zeros(600)
    assert_as_numpy(ca.PCA(3, svd_solver="arpack"), X, y, move)
    assert_as_numpy(ca.KernelPCA(3, kernel="rbf", gamma=1e-4), X, y, move)
    assert_as_numpy(ca.ClassicalMDS(metric="precomputed"), cdist(X, X), y, move)


def test_a_kernel_that_even_a_gpu_leaves_to_lanczos(move):
    X = low_rank(2100, 8, 6)
    assert_as_numpy(ca.KernelPCA(3, kernel="rbf", gamma="median"), X, X[:, 0], move)


@pytest.mark.parametrize("offset", [0, 1000])
@pytest.mark.parametrize("shape", [(1_000_000, 8), (8, 1_000_000)], ids=str)
def test_long_sums_of_float32_keep_small_variances(shape, offset, move):
    rng = np.random.default_rng(0)
    mixing = np.geomspace(1, 0.02, 8)[:, None] * np.linalg.qr(rng.normal(size=(8, 8)))[0]
    X = (rng.normal(size=(max(shape), 8)) @ mixing + offset).astype(np.float32)
    X = X if X.shape == shape else X.T.copy()
    singular = np.linalg.svdvals(X - X.mean(axis=0, dtype=float))
    found = to_numpy(ca.PCA(6).fit(move(X)).explained_variance_)
    np.testing.assert_allclose(found, singular[:6] ** 2 / (len(X) - 1), rtol=1e-5)


def test_a_long_product_of_float32_keeps_its_last_terms(move):
    A = np.random.default_rng(0).random((3, 3_000_001), dtype=np.float32)
    found = to_numpy(long_product(move(A), move(A.T.copy())))
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, A.astype(float) @ A.T, rtol=1e-6)


def test_another_namespace_is_refused(move):
    X = low_rank(20, 3, 2)
    with pytest.raises(ValueError, match=r"PCA.transform\(\) must use the same namespace"):
        ca.PCA().fit(move(X)).transform(X)


@pytest.mark.parametrize("cls", [c for c in ESTIMATORS if c not in taking("device")], ids=name_of)
def test_the_others_name_those_that_take_it(cls, move):
    with pytest.raises(TypeError, match=r"PyTorch or CuPy.*KMeans"):
        cls().fit(move(np.eye(9)), np.arange(9) % 2)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "gaps"),
    [
        (ca.KMeans(8, init="random", n_init=1, random_state=0), 0),
        (ca.NMF(4), 0),
        (ca.NMF(4), 0.1),
        (ca.NMF(4, beta_loss=1), 0),
        (ca.FastICA(4, random_state=0), 0),
        (ca.LinearSVM(), 0),
        (ca.FactorAnalysis(4), 0),
        (ca.PPCA(4), 0.1),
        (ca.Tucker((4, 3, 3), sample_shape=(4, 5)), 0),
    ],
    ids=name_of,
)
def test_an_iteration_waits_for_the_host_once(estimator, gaps):
    torch = pytest.importorskip("torch")
    waits = {"__float__", "__bool__", "__int__", "__index__", "item", "cpu", "tolist", "nonzero"}

    class Counter(torch.overrides.TorchFunctionMode):
        count = 0

        def __torch_function__(self, function, types, args=(), kwargs=None):
            self.count += function.__name__ in waits
            return function(*args, **(kwargs or {}))

    rng = np.random.default_rng(0)
    X = rng.random((300, 5)) @ rng.random((5, 20)) + rng.random((300, 20))
    data, counts = (torch.asarray(with_gaps(X, gaps)), torch.arange(300) % 2), []
    for max_iter in 2, 5:
        with Counter() as counter:
            assert (
                clone(estimator).set_params(max_iter=max_iter, tol=0).fit(*data).n_iter_ == max_iter
            )
        counts.append(counter.count)
    assert counts[1] - counts[0] == 3

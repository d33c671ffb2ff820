import numpy as np
import pytest
from sklearn import decomposition

from ca_learn import FastICA
from ca_learn._solvers.ica import logcosh
from tests.helpers import assert_close, assert_same_span


def mixture(n=20000, d=4):
    """Sources of positive and of negative kurtosis."""
    rng = np.random.default_rng(0)
    sources = np.c_[
        rng.laplace(size=n), rng.uniform(-1, 1, n), rng.exponential(size=n), rng.choice([-1, 1], n)
    ]
    mixing = rng.normal(size=(d, 4))
    return (sources / sources.std(axis=0)) @ mixing.T + 3, mixing


def assert_signed_permutation(matrix, tol):
    assert_close(np.sort(np.abs(matrix)), np.tile(np.eye(len(matrix))[-1], (len(matrix), 1)), tol)
    assert len(set(np.abs(matrix).argmax(axis=1))) == len(matrix)


@pytest.mark.parametrize("algorithm", ["parallel", "deflation"])
@pytest.mark.parametrize(
    "fun", ["logcosh", "exp", "cube", lambda u: (u**3, 3 * np.mean(u**2, axis=-1))]
)
def test_sources_are_white_and_unmixed(algorithm, fun):
    X, mixing = mixture()
    model = FastICA(algorithm=algorithm, fun=fun, random_state=0).fit(X)
    sources = model.transform(X)
    assert_close(np.cov(sources.T, bias=True), np.eye(4))
    assert_signed_permutation(model.components_ @ mixing, 0.06)
    assert_close(model.inverse_transform(sources), X)
    assert np.all(np.diff(np.sum(model.mixing_**2, axis=0)) < 0)


@pytest.mark.parametrize("k", [4, 3])
def test_agrees_with_scikit_learn(k):
    X = mixture(d=6)[0]
    ours = FastICA(k, tol=1e-12, random_state=0).fit(X)
    theirs = decomposition.FastICA(k, tol=1e-12, max_iter=1000, random_state=0).fit(X)
    assert_signed_permutation(ours.components_ @ theirs.mixing_, 1e-4)


def test_single_precision_iterations_agree_with_double():
    X = mixture()[0]
    assert_close(
        FastICA(tol=1e-9, random_state=0).fit(X).mixing_,
        FastICA(tol=1e-13, random_state=1).fit(X).mixing_,
        1e-4,
    )


def test_all_sources_ignore_the_units_of_columns():
    X, model = mixture(2000)[0], FastICA(tol=1e-12, random_state=0)
    scaled = model.fit_transform(X * [1e6, 1, 1e-6, 1])
    assert_signed_permutation(scaled.T @ model.fit_transform(X) / 2000, 1e-5)


def test_the_other_whitenings():
    X = mixture(2000)[0]
    assert_close(
        np.linalg.norm(FastICA(whiten="arbitrary-variance").fit_transform(X), axis=0), np.ones(4)
    )
    white = FastICA(random_state=0).fit_transform(X)
    assert_signed_permutation(FastICA(whiten=False, random_state=1).fit(white).components_, 0.01)


@pytest.mark.parametrize("alpha", [1, 1.7])
def test_the_compiled_contrast_is_tanh(alpha):
    s = np.float32([np.linspace(-12, 12, 5000), np.geomspace(1e-30, 1e30, 5000)])
    exact = np.tanh(alpha * s.astype(float))
    g, slopes = logcosh(s, alpha, compiled=True)
    np.testing.assert_allclose(g, exact, rtol=1e-6)
    np.testing.assert_allclose(slopes, alpha * (1 - exact**2).mean(axis=1), rtol=1e-4)


@pytest.mark.parametrize("shape", [(500, 30), (60, 400)], ids=str)
def test_a_few_sources_span_the_principal_subspace(shape):
    X = np.random.default_rng(0).laplace(size=shape) / np.arange(1, shape[1] + 1)
    ica = FastICA(3, random_state=0).fit(X)
    axes = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)[2][:3].T
    assert_same_span(ica.mixing_, axes)
    assert_same_span(ica.components_.T, axes)
    assert_close(np.cov(ica.transform(X).T, bias=True), np.eye(3))


@pytest.mark.parametrize("seed", range(4))
def test_converges_on_many_components_of_clustered_data(seed):
    rng, cluster = np.random.default_rng(0), np.arange(400) % 5
    X = rng.normal(size=(400, 80)) * np.where(cluster, 1, 0.1)[:, None]
    X += 2 * rng.normal(size=(5, 80))[cluster]
    model = FastICA(random_state=seed, max_iter=500).fit(X)
    assert model.loss_curve_[-1] <= model.tol

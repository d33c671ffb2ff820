import numpy as np
import pytest
from scipy.stats import multivariate_normal
from sklearn import decomposition

from ca_learn import PCA
from ca_learn._core.covariance import Covariance
from ca_learn._core.sample import describe_for_axes
from tests.helpers import assert_close, low_rank


@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "snapshot", "arpack"])
@pytest.mark.parametrize("shape", [(300, 20), (20, 300), (400, 300)])
def test_the_routes_agree_with_the_svd_signs_included(solver, shape):
    X = low_rank(*shape, 8, noise=1) + 5
    model = PCA(4, svd_solver=solver).fit(X)
    _, s, V = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    V = V[:4] * np.sign(V[range(4), np.abs(V[:4]).argmax(axis=1)])[:, None]
    assert_close(model.components_, V, 1e-8)
    assert_close(model.singular_values_, s[:4])
    error = np.sum((model.inverse_transform(model.transform(X)) - X) ** 2)
    assert error == pytest.approx(np.sum(s[4:] ** 2))


def test_the_cheapest_route_is_taken():
    shapes = {(1000, 10): "covariance_eigh", (30, 1000): "snapshot", (2000, 2000): "arpack"}
    for shape, route in shapes.items():
        assert PCA(2).fit(low_rank(*shape, 3)).svd_solver_ == route


def test_the_random_sketch_is_close():
    X = low_rank(300, 100, 5)
    assert_close(
        PCA(5, svd_solver="randomized", random_state=0).fit(X).components_,
        PCA(5).fit(X).components_,
        1e-6,
    )


@pytest.mark.parametrize("solver", ["auto", "arpack", "randomized"])
def test_a_column_in_large_units_hides_no_offset_of_the_others_from_scaling(solver):
    X = low_rank(300, 100, 3)
    X[:, 0] *= 1e12
    X[:, 1:20] += 1e12
    model = PCA(3, scale=True, svd_solver=solver, random_state=0).fit(X)
    exact = np.linalg.eigvalsh(np.corrcoef((X - X[0]).T))[::-1]
    assert_close(model.explained_variance_, exact[:3], 1e-9)


@pytest.mark.parametrize("k", [None, 3, 0.9, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_agrees_with_scikit_learn(k, whiten):
    X = low_rank(200, 9, 4)
    ours, theirs = PCA(k, whiten=whiten).fit(X), decomposition.PCA(k, whiten=whiten).fit(X)
    for name in (
        "components_",
        "explained_variance_",
        "explained_variance_ratio_",
        "noise_variance_",
    ):
        assert_close(getattr(ours, name), getattr(theirs, name))
    assert_close(ours.transform(X), theirs.transform(X))
    assert_close(ours.score_samples(X), theirs.set_params(whiten=False).score_samples(X))
    assert_close(ours.get_precision(), theirs.get_precision(), 1e-8)


@pytest.mark.parametrize("seed", range(8))
def test_minkas_choice_agrees_with_scikit_learn_on_a_smooth_spectrum(seed):
    X = np.random.default_rng(seed).normal(size=(60, 15)) * (1 + 3 * 0.7 ** np.arange(15))
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_


def test_uncentred_is_the_truncated_svd():
    X = low_rank(50, 8, 4) + 3
    assert_close(PCA(3, center=False).fit(X).singular_values_, np.linalg.svd(X)[1][:3])


def test_scaled_loadings_are_correlations_and_the_density_is_in_the_inputs_units():
    X = low_rank(100, 5, 2, noise=1) * [1, 10, 100, 1, 1]
    model = PCA(2, scale=True).fit(X)
    assert_close(model.loadings_, np.corrcoef(X.T, model.transform(X).T)[:5, 5:])
    assert_close(
        model.score_samples(X),
        multivariate_normal(X.mean(axis=0), model.get_covariance()).logpdf(X),
    )


@pytest.mark.parametrize("rotation", ["varimax", "quartimax", "promax", "oblimin"])
@pytest.mark.parametrize("whiten", [False, True])
def test_rotation_keeps_the_subspace_and_the_total_variance(rotation, whiten):
    X = low_rank(100, 8, 3)
    plain, rotated = PCA(3).fit(X), PCA(3, rotation=rotation, whiten=whiten).fit(X)
    scores = rotated.transform(X)
    assert_close(scores.var(axis=0, ddof=1), np.ones(3) if whiten else rotated.explained_variance_)
    assert_close(rotated.inverse_transform(scores), plain.inverse_transform(plain.transform(X)))
    assert rotated.explained_variance_.sum() == pytest.approx(plain.explained_variance_.sum())
    assert np.all(np.diff(rotated.explained_variance_) < 0)
    assert rotated.explained_variance_[0] < plain.explained_variance_[0]


def test_a_covariance_matrix_gives_the_fit_of_its_data():
    X = low_rank(60, 6, 3) + 2
    assert_close(
        PCA(3).fit_covariance(np.cov(X.T), 60, X.mean(axis=0)).transform(X), PCA(3).fit_transform(X)
    )
    with pytest.raises(ValueError, match="negative eigenvalue"):
        PCA().fit_covariance([[1, 2], [2, 1]], 10)


def test_distances_within_and_from_the_subspace():
    X = low_rank(60, 6, 3)
    model = PCA(2).fit(X)
    t_squared, q = model.distances(X)
    assert_close(t_squared, np.sum(PCA(2, whiten=True).fit_transform(X) ** 2, axis=1))
    assert_close(q, np.sum((X - model.inverse_transform(model.transform(X))) ** 2, axis=1))


def test_null_axes_are_orthonormal_and_the_same_on_every_route():
    X = low_rank(12, 9, 3, noise=0)
    first, *others = (
        PCA(svd_solver=s).fit(X).components_ for s in ("full", "covariance_eigh", "snapshot")
    )
    assert_close(first @ first.T, np.eye(9))
    for other in others:
        assert_close(other, first, 1e-7)


@pytest.mark.parametrize("shape", [(3000, 12), (12, 3000)])
def test_single_precision_is_exact_far_down_the_spectrum(shape):
    rng = np.random.default_rng(0)
    left, right = (np.linalg.qr(rng.normal(size=(size, 10)))[0] for size in shape)
    X = (left * np.logspace(0, -4, 10) @ right.T).astype(np.float32)
    exact = np.linalg.svd(X - X.mean(axis=0, dtype=float), compute_uv=False)[:10]
    np.testing.assert_allclose(PCA(10).fit(X).singular_values_, exact, rtol=5e-5)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_float32_variances_keep_four_digits_when_the_means_are_too_small_to_shift(seed, weighted):
    rng = np.random.default_rng(seed)
    n, d = int(10 ** rng.uniform(4, 5.3)), rng.integers(2, 8)
    X = (
        rng.normal(size=(n, d))
        * np.geomspace(1, 0.05, d)
        @ np.linalg.qr(rng.normal(size=(d, d)))[0]
    )
    X = (X + X.std(axis=0) * rng.uniform(0.5, 1.9)).astype(np.float32)
    weights = rng.integers(1, 4, n) if weighted else None
    expected = np.linalg.eigvalsh(np.cov(X.T.astype(float), fweights=weights))[::-1]
    found = PCA().fit(X, sample_weight=weights).explained_variance_
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize("route", ["covariance_eigh", "arpack", "snapshot"])
@pytest.mark.parametrize("options", [{}, {"scale": True}, {"center": False}], ids=str)
def test_a_small_remainder_of_float32_keeps_its_digits(monkeypatch, route, options):
    rng, (n, d) = np.random.default_rng(0), (200, 900) if route == "snapshot" else (900, 200)
    X = rng.normal(size=(n, 4)) @ rng.normal(size=(4, d)) + 2e-3 * rng.normal(size=(n, d))
    X, weights = X.astype(np.float32), rng.integers(3, size=n)
    exact = PCA(4, svd_solver="full", **options).fit(X.astype(float), sample_weight=weights)
    monkeypatch.delattr(Covariance, "variance_past")  # which takes the whole spectrum
    found = PCA(4, svd_solver=route, **options).fit(X, sample_weight=weights)
    assert found.noise_variance_ == pytest.approx(exact.noise_variance_, rel=1e-5)


@pytest.mark.parametrize("shape", [(400, 60), (60, 400)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, float])
@pytest.mark.parametrize("share", [0.3, 0.95, 0.9999, 1 - 1e-6])
def test_a_share_keeps_the_first_components_of_the_whole_fit(shape, dtype, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(shape[0], 60)) * 0.8 ** np.arange(60) @ rng.normal(size=(60, shape[1]))
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2 / (len(X) - 1)
    k = np.argmax(variances.cumsum() > share * variances.sum()) + 1
    model = PCA(share).fit(X.astype(dtype))
    np.testing.assert_allclose(model.explained_variance_, variances[:k], rtol=1e-4)
    assert model.noise_variance_ == pytest.approx(variances[k:].mean(), rel=1e-3)


@pytest.mark.parametrize("scale", [False, True])
@pytest.mark.parametrize("k", [5, None], ids=["tried in float32", "foreseen"])
def test_float32_columns_that_nearly_follow_from_others_keep_their_small_variances(k, scale):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) @ rng.normal(size=(3, 30)) + 1e-3 * rng.normal(size=(2000, 30))
    X = (X * np.geomspace(1, 10, 30)).astype(np.float32)
    assert (describe_for_axes(X, None, k or 30).covariance.eps < 1e-10) == (k is None)
    exact = np.linalg.eigvalsh((np.corrcoef if scale else np.cov)(X.T.astype(float)))[::-1]
    np.testing.assert_allclose(PCA(k, scale=scale).fit(X).explained_variance_, exact[:k], rtol=1e-4)

import numpy as np
import pytest
import scipy.linalg

from ca_learn import OCA, PCA, LinearDiscriminantAnalysis
from tests.helpers import assert_close, assert_columns_match, assert_same_span, blobs, low_rank


def test_white_noise_gives_pca():
    X = low_rank(100, 6, 3)
    oca, pca = OCA(3, noise=np.eye(6)).fit(X), PCA(3).fit(X)
    assert_columns_match(oca.transform(X), pca.transform(X))
    assert_close(oca.snr_, pca.explained_variance_)


def test_within_class_noise_gives_lda():
    X, y = blobs(150, 6, 3, separation=2)
    assert_same_span(
        OCA(noise="within").fit(X, y).components_.T,
        LinearDiscriminantAnalysis().fit(X, y).scalings_,
    )


def test_an_invertible_map_of_signal_and_noise_changes_nothing():
    X, N, A = low_rank(100, 5, 3), low_rank(80, 5, 5, seed=1), low_rank(5, 5, 5, seed=2)
    assert_columns_match(
        OCA(3).fit_transform(X @ A, noise_samples=N @ A),
        OCA(3).fit_transform(X, noise_samples=N),
        1e-7,
    )


@pytest.mark.parametrize(("shape", "a"), [((5000, 40), 0.0), ((200, 6), 0.2), ((20, 50), 0.2)])
@pytest.mark.parametrize("source", ["samples", "differences", "residual"])
def test_solves_the_generalised_eigenproblem(shape, a, source):
    X, N = low_rank(*shape, 3, noise=1), low_rank(*shape, 2, noise=1, seed=1)
    steps, C = np.diff(X, axis=0), np.cov(X.T)
    noise = {
        "samples": np.cov(N.T),
        "differences": steps.T @ steps / len(steps) / 2,
        "residual": C,
    }[source]
    noise = (1 - a) * noise + a * np.diag(np.diag(noise))
    if source == "residual":
        noise = np.diag(1 / np.diag(np.linalg.inv(noise)))
    model = OCA(3, noise="differences" if source == "differences" else "auto", shrinkage=a)
    model.fit(X, noise_samples=N if source == "samples" else None)
    values, vectors = scipy.linalg.eigh(C, noise)
    assert model.noise_source_ == source
    assert_close(model.snr_, values[:-4:-1])
    assert_columns_match(model.components_.T, vectors[:, :-4:-1], 1e-7)
    assert_close(model.mixing_, noise @ model.components_.T, 1e-7)


@pytest.mark.parametrize("n", [7000, 7001, 7002, 7003, 30001])
@pytest.mark.parametrize("offset", [0, 1e8])
@pytest.mark.parametrize("order", "CF")
def test_rows_taken_in_fours_give_the_same_moments(n, offset, order):
    X = np.array(np.c_[low_rank(n, 40, 3, noise=1), np.full(n, 0.1)] + offset, order=order)
    grouped = OCA(3, noise="differences").fit(X)
    plain = OCA(3, noise="differences").fit(X, sample_weight=np.ones(n))
    assert grouped.n_samples_seen_ == n
    for name in ("snr_", "components_", "mean_"):
        assert_close(getattr(grouped, name), getattr(plain, name), 1e-11)


def test_float32_rows_in_fours_are_differenced_in_float64():
    X = low_rank(7001, 40, 3, noise=1).cumsum(axis=0).astype(np.float32)
    steps = np.diff(X.astype(float), axis=0)
    exact = scipy.linalg.eigvalsh(np.cov(X.T), steps.T @ steps / (2 * len(steps)))
    assert_close(OCA(3, noise="differences").fit(X).snr_, exact[:-4:-1], 2e-7)


@pytest.mark.parametrize(("bad", "named"), [(np.nan, "NaN"), (np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 4001, 7000])
def test_a_bad_value_among_rows_in_fours_is_named(bad, named, row):
    X = low_rank(7001, 40, 3, noise=1)
    X[row, 5] = bad
    with pytest.raises(ValueError, match=named):
        OCA(noise="differences").fit(X)


def test_the_inverse_denoises_better_than_pca():
    rng = np.random.default_rng(0)
    clean = np.sin(np.arange(3000)[:, None] / [40, 70]) @ rng.normal(size=(2, 8))
    X = clean + rng.normal(size=clean.shape) * np.logspace(-1, 1, 8)
    oca, pca = (
        np.abs(m.inverse_transform(m.fit_transform(X)) - clean).mean()
        for m in (OCA(noise="differences"), PCA(2))
    )
    assert oca < pca / 4

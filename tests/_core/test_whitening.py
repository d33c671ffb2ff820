import numpy as np
import pytest

from ca_learn._core.sample import describe
from ca_learn._core.whitening import Whitening
from tests.helpers import assert_close


def table(kind):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 40)) @ rng.normal(size=(40, 40))
    if kind == "a constant":
        X[:, 3] = 7
    if kind in ("dependent", "dependent in float32", "nearly dependent"):
        X[:, 5] = X[:, 6] - 2 * X[:, 9] + (kind == "nearly dependent") * 1e-4 * rng.normal(size=600)
    if kind == "indicators":
        X[:, :8] = np.eye(8)[rng.integers(8, size=600)]
    return (X * np.geomspace(1e-6, 1e6, 40)).astype(np.float32 if "32" in kind else float)


@pytest.mark.parametrize(
    ("kind", "rank", "by_cholesky"),
    [
        ("full rank", 40, True),
        ("a constant", 39, True),
        ("dependent", 39, True),
        ("dependent in float32", 39, True),
        ("indicators", 39, True),
        ("nearly dependent", 40, False),
    ],
)
def test_cholesky_agrees_with_the_eigenvectors(kind, rank, by_cholesky):
    S = describe(table(kind)).covariance
    white = Whitening(S)
    values, axes = white.spectrum
    assert (white.rank, len(values), white._factors is not None) == (rank, rank, by_cholesky)
    W, F = (
        white.rows(0.0) * white.deviations,
        white.root() / np.where(S.deviations(), S.deviations(), 1),
    )
    assert_close(W.T @ W, axes.T / values @ axes, 1e-7)
    assert_close(F.T @ F, axes.T * values @ axes)


@pytest.mark.parametrize("kind", ["full rank", "a constant", "dependent", "indicators"])
@pytest.mark.parametrize("asked", [1e-9, 0.3, 1.0, "auto"])
def test_shrunk_rows_invert_the_shrunk_correlations_within_their_span(kind, asked):
    X = table(kind)
    white, live = Whitening(describe(X).covariance), np.ptp(X, axis=0) > 0
    R, d, a = np.corrcoef(X[:, live].T), live.sum(), white.shrinkage(asked, 600, False)
    if asked == "auto":
        assert_close(a, (np.sum(R**2) + d**2) / (601 * (np.sum(R**2) - d)))
    values, axes = (part[..., -white.rank :] for part in np.linalg.eigh(R))
    W = white.rows(a) * white.deviations
    assert W.shape == (white.rank, 40)
    assert not W[:, ~live].any()
    assert_close(W[:, live].T @ W[:, live], axes / ((1 - a) * values + a) @ axes.T, 1e-7)


def test_signal_where_there_is_no_noise_is_kept():
    X = table("dependent")
    inside, outside = X[:2] - X[2:4], np.eye(40)[[5]] * X[:, 5].std()
    assert [Whitening(describe(X).covariance, s).rank for s in (inside, outside)] == [39, 40]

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
    assert not W[:, ~live].any()
    W = W[:, live]
    assert_close(W @ ((1 - a) * R + a * np.eye(d)) @ W.T, np.eye(len(W)), 1e-7)
    assert_close(W.T @ W @ axes, axes / ((1 - a) * values + a), 1e-7)


@pytest.mark.parametrize("asked", [1e-6, 1e-3, 0.3, 1.0, "auto"])
def test_wide_rows_invert_the_shrunk_correlations_for_the_signal(asked):
    X = table("a constant")[:24]
    signal = np.random.default_rng(1).normal(size=(3, 40)) * np.ptp(X, axis=0)
    white, live = Whitening(describe(X).covariance, signal), np.ptp(X, axis=0) > 0
    R, a = np.corrcoef(X[:, live].T), white.shrinkage(asked, 24, False)
    if asked == "auto":
        assert_close(a, (np.sum(R**2) + 39**2) / (25 * (np.sum(R**2) - 39)))
    W, scaled = (white.rows(a) * white.deviations)[:, live], signal[:, live] / X[:, live].std(0)
    shrunk = (1 - a) * R + a * np.eye(39)
    assert len(W) == (26 if a < 1e-3 else 3)
    assert_close(W @ shrunk @ W.T, np.eye(len(W)), 1e-7)
    assert_close(scaled @ W.T @ W @ shrunk, scaled, 1e-7)


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize("dtype", [np.float32, float])
def test_the_rank_is_bounded_on_both_sides(n, dtype):
    rng = np.random.default_rng(0)
    X = (100 + rng.normal(size=(n, 20)) @ rng.normal(size=(20, 100))).astype(dtype)
    white = Whitening(describe(X).covariance, np.zeros((1, 100)))
    assert [white.rank_is_within(most) for most in (5, 19, 20, 30, 100)] == [0, 0, 1, 1, 1]


def test_signal_where_there_is_no_noise_is_kept():
    X = table("dependent")
    inside, outside = X[:2] - X[2:4], np.eye(40)[[5]] * X[:, 5].std()
    assert [Whitening(describe(X).covariance, s).rank for s in (inside, outside)] == [39, 40]

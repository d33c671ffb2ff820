import numpy as np
import pytest
from scipy.optimize import nnls as reference

from ca_learn._solvers import nnls
from tests.helpers import assert_close


@pytest.mark.parametrize("k", [3, 10])
def test_the_compiled_sweep_is_the_plain_one(k):
    rng = np.random.default_rng(0)
    H, F, B = rng.random((k, 30)), rng.random((k, 300)), 10 * rng.random((k, 300))
    H[1] = 0
    B[1] = 0
    assert_close(nnls.sweep(F, H @ H.T, B, 2, compiled=True), nnls.sweep(F, H @ H.T, B, 2))


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("k", [6, 8, 25], ids=["few", "independent", "dependent"])
def test_the_solution_is_exact(compiled, k):
    rng = np.random.default_rng(0)
    H, X = rng.random((k, 12)) + 2, rng.random((200, 12)) + 2
    F = nnls.solve(H @ H.T, H @ X.T, compiled)
    assert_close(F.T @ H, [reference(H.T, x)[0] @ H for x in X], 1e-6)


def test_each_problem_may_have_its_own_matrix():
    rng = np.random.default_rng(0)
    H, X = rng.random((100, 5, 12)), rng.random((100, 12))
    F = nnls.solve(H @ H.transpose(0, 2, 1), np.einsum("nkd,nd->kn", H, X))
    assert_close(F.T, [reference(h.T, x)[0] for h, x in zip(H, X, strict=True)], 1e-7)


@pytest.mark.parametrize("overlap", [0, 0.02, 0.1])
def test_nearly_orthogonal_components_need_no_pivoting(monkeypatch, overlap):
    rng = np.random.default_rng(0)
    H = (np.eye(8, 30) + overlap * rng.random((8, 30))) * np.logspace(-3, 3, 8)[:, None]
    X = rng.normal(size=(200, 30))
    monkeypatch.delattr(nnls, "_pivot")
    assert_close(nnls.solve(H @ H.T, H @ X.T).T @ H, [reference(H.T, x)[0] @ H for x in X], 1e-10)


@pytest.mark.parametrize(("k", "n"), [(1, 1), (12, 1), (12, 20), (1, 100), (2, 100), (6, 100)])
@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_small_jobs_agree_with_pivoting(monkeypatch, k, n, unit):
    rng = np.random.default_rng(0)
    H = (rng.random((k, 30)) + 2) * np.logspace(-3, 3, k)[:, None]
    W = np.maximum(rng.normal(size=(n, k)), 0) / np.logspace(-3, 3, k)
    X = W @ H + rng.normal(size=(n, 30)) * (np.arange(n) % 2)[:, None]  # exact fits are degenerate
    G, B = H @ H.T, H @ X.T * unit
    pivoted = nnls.solve(np.tile(G, (n, 1, 1)), B)
    monkeypatch.delattr(nnls, "_pivot")
    found = nnls.solve(G, B)
    assert found.min() >= 0
    assert_close(found.T @ H / unit, pivoted.T @ H / unit, 1e-10)

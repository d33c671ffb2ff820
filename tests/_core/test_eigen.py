import numpy as np
import pytest

from ca_learn._core.eigen import eigenpairs, krylov_eigenpairs, orthonormal_rows
from ca_learn._core.tridiagonal import by_recurrence
from tests.helpers import assert_close

SIZE = 500
SPECTRA = {
    "steep": 0.7 ** np.arange(SIZE),
    "flat": np.linspace(2, 1, SIZE),
    "indefinite": np.r_[np.linspace(3, 0, SIZE - 1), -50],
    "low rank": np.r_[3, 2, 1, np.zeros(SIZE - 3)],
    "a tie longer than a block": np.r_[9, np.full(14, 5), 4 * 0.5 ** np.arange(SIZE - 15)],
    "a near tie": np.r_[5 + 1e-7 * np.arange(14)[::-1], 4 * 0.5 ** np.arange(SIZE - 14)],
    "identity": np.ones(SIZE),
    "zero": np.zeros(SIZE),
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("k", [1, 4, 20])
@pytest.mark.parametrize("units", [1e-24, 1e24])
def test_every_route_finds_the_leading_pairs(spectrum, k, units):
    Q, exact = (
        np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0],
        SPECTRA[spectrum] * units,
    )
    A = Q * exact @ Q.T
    for values, vectors in (
        [part[:k] for part in eigenpairs(A, 90)],  # by the tridiagonal form
        eigenpairs(A, k),
        krylov_eigenpairs(lambda V: V @ A, SIZE, k, A, budget=5000),
    ):
        assert_close(values, exact[:k], 1e-10)
        assert_close(vectors @ vectors.T, np.eye(k))
        assert_close(vectors @ A, values[:, None] * vectors, 1e-8)


def test_a_tie_that_stalls_bisection_is_solved_in_silence(capfd):
    values, vectors = eigenpairs(np.eye(150) - 1 / 150, 5)
    assert_close(values, np.ones(5))
    assert_close(vectors.sum(axis=1) + 1, np.ones(5))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("units", [1e-200, 1, 1e200])
@pytest.mark.parametrize("tail", [0.5 ** np.arange(297), np.linspace(1, 0, 297)])
def test_one_vector_is_exact(units, tail):
    Q = np.linalg.qr(np.random.default_rng(0).normal(size=(300, 300)))[0]
    values, vectors = by_recurrence(Q * np.r_[9, 5, 4, tail] @ Q.T * units, 3)
    assert_close(values / units, [9, 5, 4], 1e-14)
    assert_close(np.abs(vectors @ Q[:, :3]), np.eye(3), 1e-12)


@pytest.mark.parametrize("units", [1e-200, 1, 1e200])
@pytest.mark.parametrize("rest", [8, 1])
def test_one_vector_knows_that_it_missed_a_copy(units, rest):
    A = np.diag(np.r_[9, 9, 8.9, np.linspace(rest, 0, 297)]) * units
    assert by_recurrence(A, 2) is None
    assert_close(eigenpairs(A, 2)[0] / units, [9, 9])


def test_lanczos_gives_up_early_only_where_its_budget_is_hopeless():
    def attempt(spectrum):
        widths = []
        found = krylov_eigenpairs(
            lambda V: widths.append(len(V)) or V * spectrum, 2000, 5, spectrum, budget=150
        )
        return found, sum(widths)

    found, products = attempt(np.linspace(2, 1, 2000))
    assert found is None
    assert products < 60
    slow = np.arange(1, 2001) ** -0.4
    found, products = attempt(slow)
    assert_close(found[0], slow[:5])
    assert products > 60


def test_lanczos_waits_for_many_pairs_of_a_flat_spectrum_if_it_can_afford_to():
    flat = 2 - np.linspace(0, 1, 2000) ** 0.5
    found = krylov_eigenpairs(lambda V: V * flat, 2000, 70, flat, budget=950, eps=1e-7)
    assert_close(found[0], flat[:70], 1e-7)


@pytest.mark.parametrize("size", [70, 300])
def test_a_few_pairs_of_a_matrix_that_falls_into_equal_blocks(size):
    A = np.kron(np.eye(size // 2), [[2.0, 1.0], [1.0, 2.0]])
    values, vectors = eigenpairs(A, 12)
    assert_close(values, np.full(12, 3.0))
    assert_close(vectors @ A @ vectors.T, 3 * np.eye(12))


@pytest.mark.parametrize("smallest", [1, 1e-5, 1e-12, 0])
@pytest.mark.parametrize(("dtype", "units"), [(float, 1), (float, 1e200), (np.float32, 1e-25)])
def test_long_rows_are_orthonormalised_in_order(smallest, dtype, units):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(8, 8)) * np.linspace(1, smallest, 8) @ rng.normal(size=(8, 9000))
    Q, tol = orthonormal_rows((rows * units).astype(dtype)), 100 * np.finfo(dtype).eps
    assert_close(Q @ Q.T, np.eye(8), tol)
    assert_close(np.tril(rows @ Q.T) @ Q, rows, 100 * tol)

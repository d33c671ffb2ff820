import numpy as np
import pytest

from ca_learn._core.eigen import eigenpairs, krylov_eigenpairs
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
@pytest.mark.parametrize("k", [1, 20])
@pytest.mark.parametrize("units", [1e-24, 1e24])
def test_every_route_finds_the_leading_pairs(spectrum, k, units):
    Q, exact = (
        np.linalg.qr(np.random.default_rng(0).normal(size=(SIZE, SIZE)))[0],
        SPECTRA[spectrum] * units,
    )
    A = Q * exact @ Q.T
    for values, vectors in (
        eigenpairs(A, k),
        krylov_eigenpairs(lambda V: V @ A, SIZE, k, A, budget=5000),
    ):
        assert_close(values, exact[:k], 1e-10)
        assert_close(vectors @ vectors.T, np.eye(k))
        assert_close(vectors @ A, values[:, None] * vectors, 1e-8)

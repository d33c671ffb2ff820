import numpy as np
import pytest

from ca_learn._core.sampling import _in_order, draw_rows
from tests.helpers import assert_close

KEYS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "one far outlier": lambda rng, n: np.r_[1e30, rng.normal(size=n - 1)],
    "tiny": lambda rng, n: 1e-150 * rng.normal(size=n),
    "few values": lambda rng, n: rng.integers(5, size=n).astype(float),
    "constant": lambda rng, n: np.full(n, 3.0),
}


@pytest.mark.parametrize("kind", KEYS)
def test_sorting_only_some_bins_finds_the_weighted_quantiles(kind):
    rng = np.random.default_rng(0)
    keys, mass = KEYS[kind](rng, 5000), rng.integers(4, size=5000) * rng.random(5000)
    mass[keys.argmax()] = 0
    shares = (np.arange(20) + 0.3) / 20
    order, cumulative = _in_order(keys, mass, shares)
    found = order[cumulative.searchsorted(shares * cumulative[-1])]
    assert_close(cumulative[-1], mass.sum(), 1e-12)
    assert np.all(mass[found] > 0)
    quantiles = np.quantile(keys, shares, weights=mass, method="inverted_cdf")
    np.testing.assert_array_equal(keys[found], quantiles)


def test_weights_on_few_rows_draw_what_their_many_repeats_do():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(300, 3)), rng.integers(60, size=300)

    def draw(rows, weights):
        return draw_rows(rows, weights, 20, np.random.default_rng(1), lambda a: a[:, 0] ** 2)

    few, many = draw(X, counts.astype(float)), draw(rng.permutation(X.repeat(counts, 0)), None)
    np.testing.assert_array_equal(few.rows, many.rows)
    assert_close(few.weights, many.weights, 1e-10)

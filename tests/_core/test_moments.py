import numpy as np
import pytest

from ca_learn._core.gram import cross_products
from ca_learn._core.projection import project
from tests.helpers import assert_close


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("blank_rows", [0, 1000, 1500])
def test_rare_columns_lose_nothing(order, blank_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 300))
    rows *= rng.random(rows.shape) < rng.permutation(np.geomspace(1e-6, 1, 300))
    rows[:blank_rows] = 0
    assert_close(cross_products(np.asarray(rows, order=order)), rows.T @ rows, 1e-14)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 3, 1e4])
def test_a_projection_is_centred_afterwards_only_if_that_keeps_its_digits(dtype, offset):
    rng = np.random.default_rng(0)
    X, weights = (rng.normal(size=(5003, 7)) + offset).astype(dtype), rng.normal(size=(7, 2))
    mean = X.mean(axis=0)
    exact = (X.astype(float) - mean) @ weights
    assert_close(project(X, mean, weights), exact, np.finfo(dtype).eps ** 0.75)

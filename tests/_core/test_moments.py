import numpy as np
import pytest

from ca_learn._core.gram import cross_products
from tests.helpers import assert_close


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("blank_rows", [0, 1000, 1500])
def test_rare_columns_lose_nothing(order, blank_rows):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1500, 300))
    rows *= rng.random(rows.shape) < rng.permutation(np.geomspace(1e-6, 1, 300))
    rows[:blank_rows] = 0
    assert_close(cross_products(np.asarray(rows, order=order)), rows.T @ rows, 1e-14)

import numpy as np
import pytest

from ca_learn._core.projection import project
from tests.helpers import assert_close


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 3, 1e4])
def test_a_projection_is_centred_afterwards_only_if_that_keeps_its_digits(dtype, offset):
    rng = np.random.default_rng(0)
    X, weights = (rng.normal(size=(5003, 7)) + offset).astype(dtype), rng.normal(size=(7, 2))
    mean = X.mean(axis=0)
    exact = (X.astype(float) - mean) @ weights
    assert_close(project(X, mean, weights), exact, np.finfo(dtype).eps ** 0.75)

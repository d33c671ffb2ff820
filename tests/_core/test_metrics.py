import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ca_learn import ClassicalMDS
from ca_learn._core.metrics import distances_between
from tests.helpers import assert_close, low_rank

by_products = pytest.mark.parametrize("metric", ["sqeuclidean", "cosine", "correlation"])


@by_products
@pytest.mark.parametrize("dtype", [float, np.float32])
@pytest.mark.parametrize("offset", [0, 100])
def test_long_rows_have_the_distances_of_scipy(metric, dtype, offset):
    X = (low_rank(150, 40, 5) + offset).astype(dtype)
    assert_close(distances_between(X[:70], X, metric, {}), cdist(X[:70], X, metric))


@by_products
def test_a_long_training_row_keeps_its_place(metric):
    model = ClassicalMDS(metric=metric).fit(X := low_rank(150, 80, 5))
    assert np.array_equal(model.transform(X[:3]), model.embedding_[:3])


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_a_row_without_a_direction_is_refused(metric):
    X = low_rank(30, 40, 5)
    X[4] = 0
    with pytest.raises(ValueError, match="NaN"):
        ClassicalMDS(metric=metric).fit(X)

import numpy as np
import pytest
from scipy import sparse

import ca_learn as ca
from ca_learn._core.gram import _pays_to_skip_zeros, cross_products
from tests.helpers import assert_close


def mostly_zeros(n, d):
    """With rare and full columns, empty rows, and a run of empty columns."""
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(n, d))
    rows *= rng.random(rows.shape) < rng.permutation(np.geomspace(1e-2, 1.5, d))
    rows[n // 2 : n // 2 + n // 6] = rows[:, 30:130] = 0
    return rows


@pytest.mark.parametrize("hold", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-6), (np.float64, 1e-14)])
@pytest.mark.parametrize("shape", [(2101, 533), (129, 2100), (1120, 704)])
def test_skipping_zeros_loses_nothing(hold, dtype, tolerance, shape):
    rows = mostly_zeros(*shape).astype(dtype)
    assert _pays_to_skip_zeros(hold(rows))
    product = cross_products(hold(rows))
    assert_close(product, rows.T.astype(float) @ rows, tolerance)
    assert (product == product.T).all()


@pytest.mark.parametrize(("bad", "named"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_among_zeros_is_refused(bad, named):
    X = mostly_zeros(1301, 700)
    X[777, 50] = bad
    assert _pays_to_skip_zeros(X)
    with pytest.raises(ValueError, match=named):
        ca.OCA().fit(X)

"""On data with little in them, every estimator gives finite results or a clear refusal."""

import numpy as np
import pytest
from sklearn.base import is_classifier

from tests.helpers import ESTIMATORS, name_of, output

RANDOM = np.random.default_rng(0).random((12, 4))
TABLES = {
    "zeros": np.zeros((12, 4)),
    "constant": np.full((12, 4), 0.1),
    "two rows": RANDOM[:2],
    "three rows": RANDOM[:3],
    "one column": RANDOM[:, :1],
    "two distinct rows": np.tile(RANDOM[:2], (6, 1)),
    "rank one": np.outer(RANDOM[:, 0], RANDOM[0]),
    "one entry": np.pad([[1.0]], ((0, 11), (0, 3))),
    "identity": np.eye(12),
    "constant and wide": np.ones((4, 12)),
    "an outlier": np.vstack([RANDOM, 1e12 * RANDOM[:1]]),
}


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("dtype", [np.float64, np.float32], ids=name_of)
@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
def test_finite_or_refused(cls, table, dtype):
    X, estimator = TABLES[table].astype(dtype), cls()
    wanted = {"n_clusters": 2, "random_state": 0}
    estimator.set_params(**{name: wanted[name] for name in wanted.keys() & estimator.get_params()})
    y = np.arange(len(X)) % 2 if is_classifier(estimator) else X[::-1, :2]
    try:
        estimator.fit(X, y)
    except ValueError as error:
        assert any(cause in str(error) for cause in ("n_samples=", "is constant")), error  # noqa: PT017
        return
    assert np.isfinite(output(estimator, X)).all()
    assert np.isfinite(output(estimator, X + 1)).all()
    if hasattr(estimator, "score"):
        assert np.isfinite(estimator.score(X, y))
    assert str(estimator.summary())

"""Models that users stored must open in every later release.

The models under data/format_1 are never regenerated: if one fails to load, write a migration.
Beside each are its results; those of RobustPCA are the optimum by `scipy.optimize.linprog`.
`python -m tests.test_stored_models` adds the files that a new estimator lacks.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import ESTIMATORS, assert_close, name_of, output, small, small_problem, with_gaps

FOLDER = Path(__file__).parent / "data" / "format_1"


def results(model, X, y):
    """Everything that a user can ask of a fitted model on these rows."""
    found = {"output": output(model, X)}
    for method in ("predict", "predict_proba", "score_samples", "impute"):
        if hasattr(model, method):
            found[method] = getattr(model, method)(X)
    if hasattr(model, "inverse_transform"):
        found["inverse_transform"] = model.inverse_transform(found["output"])
    if hasattr(model, "score"):
        found["score"] = model.score(X, y)
    return found


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("cls", ESTIMATORS, ids=name_of)
def test_format_1_opens_whole(cls):
    model = pickle.loads((FOLDER / f"{cls.__name__}.pickle").read_bytes())
    with np.load(FOLDER / f"{cls.__name__}.npz") as stored:
        X, y, expected = stored["X"], stored["y"], {k: stored[k] for k in stored if k not in "Xy"}
    found = results(model, X, y)
    for name, values in expected.items():
        assert_close(found[name], values, 1e-7)
    assert len(model.summary()) > 0
    if hasattr(model, "impute"):
        assert np.isfinite(model.impute(with_gaps(X, 0.2))).all()
    if hasattr(model, "partial_fit"):
        assert np.isfinite(output(model.partial_fit(X, y), X)).all()


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for cls in ESTIMATORS:
        if not (path := FOLDER / f"{cls.__name__}.pickle").exists():
            X, y = small_problem(small(cls), 48, 6)
            model = small(cls).fit(X[:40], y[:40])
            path.write_bytes(pickle.dumps(model, protocol=5))
            np.savez(path.with_suffix(".npz"), X=X[40:], y=y[40:], **results(model, X[40:], y[40:]))

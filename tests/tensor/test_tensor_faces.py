import numpy as np
import pytest

from ca_learn import TensorFaces
from tests.helpers import assert_close

VIEWS = np.array(["front", "left", "right"])


def faces(people=6, lights=8):
    """Each image is linear in the person, the view and a light of two dimensions."""
    rng = np.random.default_rng(0)
    codes = rng.normal(size=(people, 4)), rng.normal(size=(3, 3)), rng.normal(size=(lights, 2))
    T = np.einsum("pa,vb,lc,abcx->pvlx", *codes, rng.normal(size=(4, 3, 2, 60)), optimize=True)
    person, view, light = np.indices(T.shape[:3]).reshape(3, -1)
    return T.reshape(-1, 60), person, np.array([VIEWS[view], light], dtype=object).T


@pytest.mark.parametrize("ranks", [None, (4, 3, 2, 24), 1 - 1e-9])
def test_a_training_image_gives_its_person_and_conditions(ranks):
    X, y, conditions = faces()
    model = TensorFaces(ranks).fit(X, y, conditions)
    assert np.array_equal(model.predict(3 * X), y)
    assert np.array_equal(model.predict_conditions(X), conditions)
    assert_close(model.synthesize(y, conditions), X)


def test_repeated_cells_are_averaged():
    X, y, conditions = faces()
    model = TensorFaces().fit(np.vstack([X + 1, X - 1]), np.tile(y, 2), np.vstack([conditions] * 2))
    assert_close(model.synthesize(y, conditions), X)


def test_empty_cells_are_completed():
    X, y, conditions = faces(12)
    kept = np.random.default_rng(0).random(len(y)) > 0.1
    model = TensorFaces().fit(X[kept], y[kept], conditions[kept])
    assert_close(model.synthesize(y[~kept], conditions[~kept]), X[~kept], 1e-4)
    assert model.score(X[~kept], y[~kept]) == 1


def test_unknown_labels_are_named():
    X, y, conditions = faces()
    with pytest.raises(ValueError, match=r"above.*not seen"):
        TensorFaces().fit(X, y, conditions).synthesize([0], [["above", 1]])

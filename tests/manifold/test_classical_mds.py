import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn import manifold

from ca_learn import PCA, ClassicalMDS
from tests.helpers import assert_close, assert_columns_match, low_rank


@pytest.mark.parametrize("n", [40, 1100])
def test_euclidean_distances_give_the_pca_scores(n):
    X, new = np.split(low_rank(n + 5, 6, 4), [n])
    direct, given = ClassicalMDS(3).fit(X), ClassicalMDS(3, metric="precomputed").fit(cdist(X, X))
    assert_columns_match(direct.embedding_, PCA(3).fit_transform(X))
    assert_close(given.embedding_, direct.embedding_, 1e-8)
    assert_close(given.transform(cdist(new, X)), direct.transform(new), 1e-8)


@pytest.mark.parametrize(
    "metric",
    [
        "euclidean",
        "manhattan",
        "cosine",
        "seuclidean",
        "mahalanobis",
        lambda a, b: np.abs(a - b).max(),
    ],
)
def test_agrees_with_scikit_learn(metric):
    X = low_rank(50, 5, 3)
    ours, theirs = ClassicalMDS(metric=metric).fit(X), manifold.ClassicalMDS(metric=metric).fit(X)
    assert_close(ours.eigenvalues_, theirs.eigenvalues_, 1e-8)
    if metric != "mahalanobis":  # whose eigenvalues all tie
        assert_close(ours.embedding_, theirs.embedding_)
    assert_close(ours.transform(X[:3] + 1e-9), ours.embedding_[:3], 1e-7)


@pytest.mark.parametrize("correction", ["cailliez", "lingoes"])
def test_a_correction_is_the_least_that_makes_distances_euclidean(correction):
    D = pdist(low_rank(12, 5, 3), "cityblock")
    model = ClassicalMDS(11, metric="precomputed", correction=correction).fit(squareform(D))
    c = model.additive_constant_
    assert_close(
        pdist(model.embedding_), D + c if correction == "cailliez" else np.sqrt(D**2 + 2 * c), 1e-7
    )
    assert model.eigenvalues_[-1] < 1e-9 * model.eigenvalues_[0]


def test_landmarks_keep_distances_that_fit_in_the_axes():
    X = low_rank(500, 6, 2, noise=0)
    model = ClassicalMDS(metric="minkowski", n_landmarks=10, random_state=0)
    assert_close(pdist(model.fit_transform(X)), pdist(X), 1e-8)


def test_no_square_matrix_is_kept():
    X = low_rank(300, 3, 3)
    assert len(pickle.dumps(ClassicalMDS(metric="precomputed").fit(cdist(X, X)))) < 8 * 300 * 20

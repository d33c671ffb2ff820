import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.linalg import eigsh
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll
from sklearn.manifold import SpectralEmbedding

from ca_learn import LPP, LaplacianEigenmaps
from tests.helpers import assert_close, assert_columns_match, blobs, low_rank


@pytest.mark.parametrize("cls", [LaplacianEigenmaps, LPP])
@pytest.mark.parametrize("separation", [1, 30], ids=["connected", "in three parts"])
def test_the_constraints_hold_and_the_objective_is_the_eigenvalues(cls, separation):
    model = cls(3)
    Z, S = model.fit_transform(blobs(120, 5, 3, separation)[0]), model.affinity_matrix_.toarray()
    D = np.diag(S.sum(axis=1))
    assert_close(Z.T @ D @ Z, np.eye(3))
    assert np.abs(np.diag(D) @ Z).max() < 1e-9
    assert np.trace(Z.T @ (D - S) @ Z) == pytest.approx(model.eigenvalues_.sum())


def test_components_are_told_apart_largest_first():
    X, y = blobs(120, 5, 3, separation=30)
    model = LaplacianEigenmaps().fit(X)
    assert (model.n_connected_components_, *model.eigenvalues_) == (3, 0, 0)
    levels = np.unique(model.embedding_[:, 0].round(9), return_inverse=True)[1]
    assert abs(np.corrcoef(levels, y == np.bincount(y).argmax())[0, 1]) == pytest.approx(1)


def test_agrees_with_scikit_learn_and_extends_its_own_rows():
    S = LaplacianEigenmaps().fit(low_rank(100, 4, 3)).affinity_matrix_.toarray()
    model = LaplacianEigenmaps(affinity="precomputed").fit(S)
    assert_columns_match(
        model.embedding_,
        SpectralEmbedding(affinity="precomputed", random_state=0).fit_transform(S),
        1e-6,
    )
    assert_close(model.transform(S), model.embedding_)


@pytest.mark.parametrize(("n", "units"), [(1000, 1e-9), (2000, 1), (1500, 1e9)])
def test_the_first_coordinate_follows_a_swiss_roll(n, units):
    X, position = make_swiss_roll(n + 300, noise=0.1, random_state=n)
    first = LaplacianEigenmaps().fit(units * X[:n]).transform(units * X)[:, 0]
    assert abs(spearmanr(first[:n], position[:n]).statistic) > 0.99
    assert abs(spearmanr(first[n:], position[n:]).statistic) > 0.99


def test_lpp_at_full_row_rank_is_laplacian_eigenmaps():
    X = low_rank(30, 50, 3)
    assert_columns_match(LPP().fit_transform(X), LaplacianEigenmaps().fit_transform(X), 1e-8)


@pytest.mark.parametrize("n", [2500, 6000], ids=["plain products", "compiled"])
@pytest.mark.parametrize("k", [1, 7])
def test_a_graph_too_wide_to_factorise_is_solved_through_a_filter(n, k):
    model = LaplacianEigenmaps(k).fit(np.random.default_rng(0).normal(size=(n, 12)))
    S, Z = model.affinity_matrix_, model.embedding_
    degrees = S.sum(axis=1)[:, None]
    expected = eigsh(S / degrees**0.5 / degrees.T**0.5, k + 1, which="LA", v0=np.ones(n))[0]
    assert_close(model.eigenvalues_, 1 - expected[-2::-1])
    assert_close(S @ Z, degrees * Z * (1 - model.eigenvalues_), 1e-7)


@pytest.mark.parametrize("k", [3, 4, 7, 20])
def test_a_shuffled_torus_keeps_every_copy_of_its_modes(k):
    ring = sparse.eye_array(40, k=1) + sparse.eye_array(40, k=-39)
    order = np.random.default_rng(0).permutation(1600)
    S = sparse.csr_array(sparse.kronsum(ring + ring.T, ring + ring.T))[order][:, order]
    model, waves = (
        LaplacianEigenmaps(k, affinity="precomputed").fit(S),
        np.cos(np.pi * np.arange(40) / 20),
    )
    assert_close(
        model.eigenvalues_, np.sort(1 - (waves + waves[:, None]) / 2, axis=None)[1 : k + 1]
    )
    assert_close(S @ model.embedding_ / 4, model.embedding_ * (1 - model.eigenvalues_), 1e-8)

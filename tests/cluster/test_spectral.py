import numpy as np
import pytest
import scipy.linalg
from sklearn import cluster
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from ca_learn import SpectralClustering
from tests.helpers import assert_close, blobs


@pytest.mark.parametrize("cut", ["normalized", "ratio"])
@pytest.mark.parametrize(
    ("n", "d"), [(100, 3), (700, 2), (900, 30)], ids=["dense", "factorised", "filtered"]
)
def test_the_embedding_solves_the_relaxed_cut(cut, n, d):
    X = np.random.default_rng(0).random((n, d)) * np.r_[4, 3, np.ones(d - 2)]
    model = SpectralClustering(4, cut=cut, random_state=0).fit(X)
    S, V = model.affinity_matrix_.toarray(), model.embedding_
    L, M = np.diag(S.sum(axis=1)) - S, np.diag(S.sum(axis=1)) if cut == "normalized" else np.eye(n)
    assert_close(model.eigenvalues_, scipy.linalg.eigvalsh(L, M)[:4], 1e-8)
    assert_close(L @ V, M @ V * model.eigenvalues_, 1e-6)
    assert_close(V.T @ M @ V, np.eye(4), 1e-8)
    G = np.eye(4)[model.labels_]
    assert model.eigenvalues_.sum() <= np.sum(np.diag(G.T @ L @ G) / np.diag(G.T @ M @ G))


def test_each_component_gives_a_zero_eigenvalue():
    values = SpectralClustering(5).fit(blobs(150, 3, 3, separation=30)[0]).eigenvalues_
    assert (values > 0).tolist() == [False, False, False, True, True]


@pytest.mark.parametrize("assign_labels", ["kmeans", "discretize", "cluster_qr"])
def test_agrees_with_scikit_learn(assign_labels):
    X, options = (
        blobs(150, 3, 3, separation=4)[0],
        {"affinity": "rbf", "gamma": 0.5, "assign_labels": assign_labels, "random_state": 0},
    )
    ours, theirs = (
        cls(3, **options).fit_predict(X) for cls in (SpectralClustering, cluster.SpectralClustering)
    )
    assert adjusted_rand_score(ours, theirs) == 1


@pytest.mark.parametrize("cut", ["normalized", "ratio"])
@pytest.mark.parametrize("affinity", ["local_scaling", "nearest_neighbors", "rbf"])
def test_predict_extends_the_labels(cut, affinity):
    X, y = make_moons(500, noise=0.05, random_state=0)
    model = SpectralClustering(2, cut=cut, affinity=affinity, random_state=0).fit(X[:400])
    assert np.array_equal(model.predict(X[:400]), model.labels_)
    assert adjusted_rand_score(model.predict(X), y) == 1


def test_a_precomputed_row_gets_its_own_label():
    X = np.random.default_rng(0).random((80, 2))
    S = np.exp(-30 * np.sum((X - X[:, None]) ** 2, axis=2))
    model = SpectralClustering(4, affinity="precomputed", random_state=0).fit(S)
    assert np.array_equal(model.predict(S), model.labels_)


@pytest.mark.parametrize(("k", "separation"), [(2, 5), (4, 4), (5, 30)])
def test_the_eigengap_finds_the_number_of_clusters(k, separation):
    assert SpectralClustering("auto").fit(blobs(400, 5, k, separation)[0]).n_clusters_ == k


def test_surplus_components_join_their_nearest():
    X = np.random.default_rng(0).random((80, 2)) + np.repeat([0, 10, 100, 110], 20)[:, None]
    assert adjusted_rand_score(SpectralClustering(2).fit_predict(X), np.arange(80) // 40) == 1


def test_many_copies_do_not_split_the_graph():
    X, y = blobs(90, 3, 3)
    assert (
        adjusted_rand_score(SpectralClustering(3).fit_predict(X.repeat(20, axis=0)), y.repeat(20))
        == 1
    )

import numpy as np
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from ca_learn import KMeans
from ca_learn._base.parameters import generator
from ca_learn._solvers.kmeans import Points
from ca_learn._solvers.seeding import careful_start, merge_down
from tests.helpers import assert_close, assert_never_rises, blobs


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "elkan"])
@pytest.mark.parametrize(("d", "k"), [(3, 9), (60, 9), (60, 21)])
@pytest.mark.parametrize("weighted", [False, True])
def test_takes_the_steps_of_scikit_learn(algorithm, d, k, weighted):
    rng = np.random.default_rng(0)
    X, weights = rng.normal(size=(1500, d)), rng.random(1500) if weighted else None
    ours = KMeans(k, init=X[:k], tol=0, algorithm=algorithm).fit(X, sample_weight=weights)
    theirs = cluster.KMeans(k, init=X[:k], tol=0).fit(X, sample_weight=weights)
    assert np.array_equal(ours.labels_, theirs.labels_)
    assert_close(ours.cluster_centers_, theirs.cluster_centers_)
    assert_close(
        [ours.inertia_, ours.loss_curve_[-1], -ours.score(X, sample_weight=weights)],
        [theirs.inertia_] * 3,
    )
    assert_never_rises(ours.loss_curve_)


def test_the_objective_is_the_within_cluster_scatter():
    X = blobs(200, 4, 3, separation=2)[0]
    model = KMeans(4, random_state=0).fit(X)
    clusters = [X[model.labels_ == j] for j in range(4)]
    assert model.inertia_ == pytest.approx(sum(len(c) * c.var(axis=0).sum() for c in clusters))
    assert_close(model.transform(X), cdist(X, model.cluster_centers_))
    assert model.cluster_sizes_.tolist() == [len(c) for c in clusters]


@pytest.mark.parametrize("far", [0, 1e5, 1e9])
def test_margins_take_the_steps_of_plain_differences(far):
    """Beside a far cluster, products cannot tell the near centres apart."""
    X = np.random.default_rng(0).normal(size=(3000, 3))
    X[:100] += far
    centres = X[99:106]
    model = KMeans(7, init=centres, tol=0).fit(X)
    for _ in range(model.n_iter_):
        labels = cdist(X, centres).argmin(axis=1)
        centres = np.array([X[labels == j].mean(axis=0) for j in range(7)])
    assert model.n_iter_ > 15
    assert np.array_equal(model.labels_, labels)
    assert_close(model.cluster_centers_[1:], centres[1:])


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "elkan"])
def test_empty_clusters_are_refilled(algorithm):
    X, y = blobs(90, 3, 3, separation=20)
    model = KMeans(3, init=[[0, 0, 0], [1e3, 0, 0], [2e3, 0, 0]], algorithm=algorithm).fit(X)
    assert adjusted_rand_score(model.labels_, y) == 1


def test_fewer_distinct_rows_than_clusters():
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(2\)"):
        assert KMeans(4).fit([[0.1], [0.7]] * 10).inertia_ < 1e-25


def test_as_many_clusters_as_rows():
    assert KMeans(30, random_state=0).fit(blobs(30, 3, 3)[0]).inertia_ < 1e-20


@pytest.mark.parametrize("algorithm", ["auto", "lloyd", "elkan"])
def test_cosine_ignores_length(algorithm):
    X, y = blobs(200, 5, 3)
    X *= np.random.default_rng(0).lognormal(0, 3, (200, 1))
    model = KMeans(3, metric="cosine", algorithm=algorithm, random_state=0).fit(X)
    assert adjusted_rand_score(model.labels_, y) == 1
    assert_close(np.linalg.norm(model.cluster_centers_, axis=1), np.ones(3))
    assert_close(model.transform(X), cdist(X, model.cluster_centers_, "cosine"))
    assert_close(
        [model.inertia_, model.loss_curve_[-1]], [model.transform(X).min(axis=1).sum()] * 2
    )


def test_more_starts_keep_the_best():
    X = np.random.default_rng(0).random((300, 2))
    one, many = (
        KMeans(12, init="random", n_init=n, random_state=0).fit(X).inertia_ for n in (1, 20)
    )
    assert many < one


@pytest.mark.parametrize(("n", "d", "k"), [(200, 5, 3), (9001, 30, 7), (1003, 301, 5)])
@pytest.mark.parametrize("far", [0, 1e4], ids=["a near start", "a far one"])
def test_each_batch_moves_the_centres_to_their_running_means(n, d, k, far):
    rng = np.random.default_rng(0)
    centres, seen = rng.normal(size=(k, d)) / 9 + far * np.eye(d)[0], np.zeros(k)
    centres[:, 0] = far
    model = KMeans(k, init=centres)
    for _ in range(4):
        X, weights = rng.normal(size=(n, d)), rng.integers(3, size=n)
        members = (cdist(X, centres).argmin(axis=1) == np.arange(k)[:, None]) * weights
        sums, seen = centres * seen[:, None] + members @ X, seen + members.sum(axis=1)
        centres = sums / seen[:, None]
        model.partial_fit(X, sample_weight=weights)
        assert_close(model.cluster_centers_, centres)
        assert np.array_equal(model.labels_, cdist(X, centres).argmin(axis=1))
        assert np.array_equal(model.labels_, model.predict(X))
        assert_close(model.inertia_, cdist(X, centres, "sqeuclidean").min(axis=1) @ weights, 1e-12)


@pytest.mark.parametrize("holder", [np.asarray, sparse.csr_array])
def test_a_short_row_does_not_starve_the_other_clusters(holder):
    """Every row is nearer to zero than to any other row, even of its own topic."""
    rng, topic = np.random.default_rng(0), np.arange(900) % 4
    X = 1.0 * (
        rng.random((900, 1600)) < np.where(topic[:, None] == np.arange(1600) % 4, 0.06, 0.003)
    )
    X[:40] = 0
    labellings = (KMeans(4, random_state=seed).fit_predict(holder(X)) for seed in range(20))
    # k-means++ alone finds the topics for about one seed in twenty.
    assert sum(adjusted_rand_score(found[40:], topic[40:]) > 0.95 for found in labellings) >= 15


def test_wide_rows_take_the_same_start_dense_or_sparse():
    X = blobs(90, 3000, 9, separation=10)[0].clip(0)
    dense, stored = (KMeans(9, random_state=0).fit(a) for a in (X, sparse.csr_array(X)))
    assert np.array_equal(dense.labels_, stored.labels_)


@pytest.mark.parametrize("trouble", ["copies", "a far cluster", "an offset"])
def test_wide_rows_whose_products_blur_their_distances(trouble):
    X, y = blobs(60, 1000, 4, separation=30)
    if trouble == "copies":
        X, y = np.repeat(X, 2, axis=0), np.repeat(y, 2)
    else:
        X = X + 1e9 * (1 if trouble == "an offset" else (y == 0)[:, None])
    assert adjusted_rand_score(KMeans(4, random_state=0).fit_predict(X), y) == 1


@pytest.mark.parametrize(
    ("dtype", "offset"), [(float, 0), (float, 1e9), (np.float32, 0), (np.float32, 1e4)]
)
@pytest.mark.parametrize("order", "CF")
def test_many_long_rows_go_to_their_nearest_centre(dtype, offset, order):
    X = np.asarray(blobs(4000, 60, 20, separation=1)[0] + offset, dtype, order=order)
    model = KMeans(20, random_state=0).fit(X)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    assert_close(squares[np.arange(4000), model.predict(X)], squares.min(axis=1), 1e-6)
    assert model.inertia_ == pytest.approx(squares.min(axis=1).sum(), rel=1e-6)
    assert np.array_equal(model.predict(X), model.labels_)
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(X)


@pytest.mark.parametrize(
    ("n", "d", "k"), [(900, 30, 7), (900, 5, 260), (9001, 31, 7), (4000, 60, 21)]
)
@pytest.mark.parametrize(("dtype", "offset"), [(float, 1e13), (np.float32, 0), (np.float32, 3e4)])
def test_rows_near_a_boundary_go_to_the_right_side(n, d, k, dtype, offset):
    rng = np.random.default_rng(0)
    centres = (rng.normal(size=(k, d)) + offset).astype(dtype)
    model = KMeans(k, init=centres).fit(centres)
    a, b = centres[rng.integers(k, size=(2, n))]
    X = (a + (b - a) * rng.uniform(0.499, 0.501, (n, 1))).astype(dtype)
    squares = cdist(X, model.cluster_centers_, "sqeuclidean")
    chosen, least = squares[np.arange(n), model.predict(X)], squares.min(axis=1)
    assert np.all(chosen <= least * (1 + 20 * np.finfo(dtype).eps))
    assert -model.score(X) == pytest.approx(least.sum(), rel=1e-6)


def test_bounds_looked_at_in_several_runs_take_lloyds_steps():
    X = np.random.default_rng(0).normal(size=(140_001, 2))
    bounded, plain = (
        KMeans(4, init=X[:4], algorithm=algorithm, tol=1e-4).fit(X)
        for algorithm in ("auto", "lloyd")
    )
    assert plain.n_iter_ > 3
    assert_close(bounded.loss_curve_, plain.loss_curve_, 1e-11)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_extrapolated_steps_end_sooner_at_a_fixed_point_as_good(metric):
    X = np.random.default_rng(0).normal(size=(5000, 3))
    spherical, fast, plain = metric == "cosine", [], []
    rows = X / np.linalg.norm(X, axis=1, keepdims=True) if spherical else X
    for seed in range(40):  # each finds its own optimum, so only the totals compare
        fast.append(model := KMeans(8, metric=metric, tol=0, random_state=seed).fit(X))
        start = careful_start(Points(X, None, spherical), 8, generator(seed))
        plain.append(KMeans(8, init=start, metric=metric, tol=0).fit(X))
        assert_close(model.loss_curve_[:2], plain[-1].loss_curve_[:2], 1e-12)
        assert_never_rises(model.loss_curve_)
        means = np.array([rows[model.labels_ == j].mean(axis=0) for j in range(8)])
        means /= np.linalg.norm(means, axis=1, keepdims=True) if spherical else 1
        assert_close(model.cluster_centers_, means, 1e-12)
    assert sum(m.n_iter_ for m in fast) < 0.8 * sum(m.n_iter_ for m in plain)
    assert sum(m.inertia_ for m in fast) < sum(m.inertia_ for m in plain)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("algorithm", ["auto", "elkan"])
def test_every_route_extrapolates_alike(form, algorithm):
    X = np.random.default_rng(0).normal(size=(3000, 4))
    products = KMeans(12, algorithm="lloyd", random_state=0).fit(X)
    other = KMeans(12, algorithm=algorithm, random_state=0).fit(form(X))
    assert products.n_iter_ > 10
    assert_close(other.loss_curve_, products.loss_curve_, 1e-10)
    assert np.array_equal(other.labels_, products.labels_)


def test_merging_down_joins_the_pairs_that_wards_method_does():
    rng = np.random.default_rng(0)
    centres = 1e4 + (10 * rng.normal(size=(6, 5))).repeat(5, axis=0) + rng.normal(size=(30, 5))
    merged, went_to = merge_down(centres, np.ones(30), 6)
    assert adjusted_rand_score(went_to, fcluster(linkage(centres, "ward"), 6, "maxclust")) == 1
    assert_close(merged, [centres[went_to == j].mean(axis=0) for j in range(6)], 1e-12)


@pytest.mark.parametrize("n", [20, 400], ids=["fewer rows than centres", "more"])
@pytest.mark.parametrize(("dtype", "tol"), [(float, 1e-9), (np.float32, 1e-3)])
def test_distances_to_many_centres_far_from_the_origin(n, dtype, tol):
    X = (1e3 + np.random.default_rng(0).normal(size=(400, 5))).astype(dtype)
    model = KMeans(60, random_state=0).fit(X)
    found = model.transform(X[:n])
    assert found.dtype == dtype
    assert_close(found, cdist(X[:n], model.cluster_centers_), tol)


@pytest.mark.parametrize("weight", [1e-200, 1e200])
def test_the_size_of_the_weights_does_not_change_the_steps(weight):
    X = np.random.default_rng(0).normal(size=(300, 4))
    plain = KMeans(6, init=X[:6]).fit(X)
    weighted = KMeans(6, init=X[:6]).fit(X, sample_weight=np.full(300, weight))
    assert weighted.n_iter_ == plain.n_iter_
    assert_close(weighted.cluster_centers_, plain.cluster_centers_)

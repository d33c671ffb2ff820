import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score

import ca_learn as ca
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    blobs,
    low_rank,
    name_of,
    output,
    peak_bytes,
    small,
    small_problem,
    taking,
    with_gaps,
)

STREAMING = [cls for cls in ESTIMATORS if hasattr(cls, "partial_fit")]
EXACT = [small(cls) for cls in STREAMING if cls not in (ca.KMeans, ca.NMF)] + [
    ca.PCA(scale=True),
    ca.OCA(noise="differences"),
    ca.OCA(noise="within"),
]


@pytest.mark.parametrize("estimator", EXACT, ids=name_of)
@pytest.mark.parametrize(
    "cuts", [range(1, 90), [1, 2, 40, 41], [89]], ids=["rows", "uneven", "last"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_any_split_equals_one_fit(estimator, cuts, weighted):
    X, y = small_problem(estimator)
    order = np.argsort(y if y.ndim == 1 else y[:, 0], kind="stable")  # classes arrive late
    X, y, weights = X[order] + 1e4, y[order], np.arange(90) % 4 if weighted else np.ones(90)
    streamed = clone(estimator)
    for rows in np.split(np.arange(90), cuts):
        streamed.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    tol = 1e-4 if isinstance(estimator, ca.FactorAnalysis) else 1e-9
    assert_close(
        output(streamed, X), output(clone(estimator).fit(X, y, sample_weight=weights), X), tol
    )


@pytest.mark.parametrize("estimator", EXACT, ids=name_of)
def test_it_waits_for_rows_and_continues_a_fit(estimator):
    X, y = small_problem(estimator)
    with pytest.raises(NotFittedError, match="more rows"):
        output(clone(estimator).partial_fit(X[:1], y[:1]), X)
    continued = clone(estimator).fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_close(output(continued, X), output(clone(estimator).fit(X, y), X), 1e-4)
    with pytest.raises(ValueError, match="cannot continue"):
        clone(estimator).fit(*(wide := small_problem(estimator, 20, 50))).partial_fit(*wide)


@pytest.mark.parametrize("cls", STREAMING, ids=name_of)
def test_a_bad_batch_loses_nothing(cls):
    estimator = small(cls)
    X, y = small_problem(estimator)
    before = pickle.dumps(estimator.partial_fit(X, y))
    for bad, cause in (X * np.inf, "infinity"), (X * np.nan, "NaN"), (X[:, 1:], "features"):
        with pytest.raises(ValueError, match=cause):
            estimator.partial_fit(bad, y)
    assert pickle.dumps(estimator) == before


def test_online_kmeans_finds_the_clusters():
    X, y = blobs(5000, 6, 5)
    model = ca.KMeans(5, random_state=0)
    for batch in np.split(X, 50):
        model.partial_fit(batch)
    assert adjusted_rand_score(model.predict(X), y) == 1
    assert -model.score(X) < 1.001 * ca.KMeans(5).fit(X).inertia_
    assert np.array_equal(model.labels_, model.predict(batch))


def test_online_nmf_nears_the_batch_fit():
    rng = np.random.default_rng(0)
    X = rng.exponential(size=(10000, 4)) ** 2 @ rng.exponential(size=(4, 30)) ** 2 + 5 * rng.random(
        (10000, 30)
    )
    model = ca.NMF(4)
    for batch in np.split(X, 100):
        model.partial_fit(batch)
    error = np.linalg.norm(X - model.inverse_transform(model.transform(X)))
    assert error < 1.05 * ca.NMF(4).fit(X).reconstruction_err_


@pytest.mark.parametrize("cls", taking("dask"), ids=name_of)
def test_a_memory_map_is_read_block_by_block(cls, tmp_path):
    estimator = small(cls, **({"tol": 1e-2} if cls is ca.NMF else {}))
    X, y = small_problem(estimator, 60_000, 100)
    X = np.round((X - X.min()) * 10)
    np.save(tmp_path / "X.npy", X.astype(np.int16))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert peak_bytes(lambda: estimator.fit(mapped, y)) < X.nbytes / 2
    if cls is ca.NMF:
        assert estimator.reconstruction_err_ < 1.01 * clone(estimator).fit(X).reconstruction_err_
    else:
        assert_close(
            output(estimator, mapped),
            output(clone(estimator).fit(X, y), X),
            1e-2 if cls is ca.FastICA else 1e-6,
        )


@pytest.mark.parametrize("cls", [ca.PCA, ca.PPCA, ca.FactorAnalysis], ids=name_of)
def test_a_memory_map_with_gaps_is_too(cls, tmp_path):
    estimator, X = small(cls, tol=1e-4), with_gaps(low_rank(60_000, 100, 2, noise=2), 0.1)
    np.save(tmp_path / "X.npy", np.asfortranarray(X))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = clone(estimator).fit(X).transform(X[:99])
    assert peak_bytes(lambda: estimator.fit(mapped)) < X.nbytes / 2
    assert_close(estimator.transform(X[:99]), expected, 1e-6)

import os
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

import ca_learn as ca
from tests.helpers import (
    ESTIMATORS,
    assert_close,
    assert_columns_match,
    name_of,
    output,
    small,
    small_problem,
    taking,
)

pytestmark = pytest.mark.xdist_group("dask")
CHUNKS = (100, 0, 1, 349, 150)
ONE_PASS = [
    small(cls) for cls in taking("dask") if cls not in (ca.KMeans, ca.NMF, ca.FastICA, ca.KernelPCA)
]
ONE_PASS += [ca.OCA(noise="differences"), ca.OCA(noise="within")]


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(
            **options,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def chunked(a):
    return da.from_array(a, (CHUNKS, *([3] if a.ndim == 2 else [])))


def logged(X, folder):
    """X, leaving a file behind each time that one of its chunks is read."""

    def read(chunk):
        (Path(folder) / os.urandom(8).hex()).touch()
        return chunk

    return da.from_array(X, (CHUNKS, -1)).map_blocks(read, meta=X[:0])


@pytest.mark.parametrize("estimator", ONE_PASS, ids=name_of)
def test_moment_methods_read_each_chunk_once_and_stay_lazy(client, estimator, tmp_path):
    X, y = small_problem(estimator, 600)
    weights = np.arange(600) % 3
    model = clone(estimator).fit(logged(X + 1e6, tmp_path), chunked(y), sample_weight=weights)
    lazy = output(model, logged(X + 1e6, tmp_path))
    assert len(list(tmp_path.iterdir())) == len(CHUNKS)
    assert_close(lazy.compute(), output(clone(estimator).fit(X, y, sample_weight=weights), X), 1e-6)


@pytest.mark.parametrize("estimator", ONE_PASS, ids=name_of)
def test_unknown_chunk_sizes(client, estimator):
    X, y = small_problem(estimator, 600)
    kept = X[:, 0] > np.quantile(X[:, 0], 0.2)
    lazy_X, lazy_y = (da.from_array(a, (CHUNKS, *a.shape[1:]))[chunked(kept)] for a in (X, y))
    assert np.isnan(lazy_X.shape[0])
    expected = output(clone(estimator).fit(X[kept], y[kept]), X[kept])
    assert_close(output(clone(estimator).fit(lazy_X, lazy_y), lazy_X).compute(), expected, 1e-6)


def test_predictions_and_scores(client):
    X, y = small_problem(ca.PCA(), 600)
    names = np.array(["a", "bb", "ccc"])[y]
    lda, ppca = ca.LinearDiscriminantAnalysis().fit(chunked(X), names), ca.PPCA().fit(chunked(X))
    assert np.array_equal(lda.predict(chunked(X)).compute(), names)
    assert lda.score(chunked(X), names) == 1
    assert ppca.score(chunked(X)) == pytest.approx(ppca.score(X))
    assert_close(
        ppca.inverse_transform(ppca.transform(chunked(X))).compute(),
        ppca.inverse_transform(ppca.transform(X)),
    )


def test_kmeans(client):
    X, y = small_problem(ca.KMeans(), 600)
    model = ca.KMeans(3, random_state=0).fit(chunked(X))
    assert adjusted_rand_score(model.labels_.compute(), y) == 1
    assert model.inertia_ == pytest.approx(ca.KMeans(3).fit(X).inertia_)
    assert np.array_equal(model.predict(chunked(X)).compute(), model.labels_.compute())


def test_ica(client):
    X, model = (
        np.random.default_rng(0).laplace(size=(600, 3)) @ np.tri(3),
        ca.FastICA(random_state=0),
    )
    assert_close(clone(model).fit(chunked(X)).mixing_, model.fit(X).mixing_, 1e-8)


def test_nmf(client):
    X = small_problem(ca.NMF(), 600)[0]
    model = ca.NMF(2).fit(chunked(X))
    error = np.linalg.norm(X - model.inverse_transform(model.transform(chunked(X))).compute())
    assert_close(
        [error, model.reconstruction_err_], [ca.NMF(2).fit(X).reconstruction_err_] * 2, 1e-3
    )


def test_kernel_pca_needs_landmarks(client):
    X, model = (
        small_problem(ca.PCA(), 600)[0],
        ca.KernelPCA(2, kernel="rbf", gamma=0.01, random_state=0),
    )
    with pytest.raises(ValueError, match="n_landmarks"):
        model.fit(chunked(X))
    exact = model.fit_transform(X)
    assert_columns_match(
        model.set_params(n_landmarks=200).fit_transform(chunked(X)).compute(), exact, 1e-3
    )


def test_a_bad_chunk_is_refused_when_it_is_read(client):
    X = small_problem(ca.PCA(), 600)[0]
    X[400, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*Dask"):
        ca.PCA().fit(chunked(X))


@pytest.mark.parametrize("cls", [c for c in ESTIMATORS if c not in taking("dask")], ids=name_of)
def test_the_others_name_those_that_take_it(cls):
    with pytest.raises(TypeError, match=r"Dask arrays.*KMeans.*PCA"):
        cls().fit(da.ones((9, 3)), np.arange(9) % 2)


def test_a_worker_dies_during_the_fit(client, tmp_path):
    X, marker = small_problem(ca.PCA(), 600)[0], tmp_path / "died"

    def die_once(chunk):
        if len(chunk) == CHUNKS[3] and not marker.exists():
            marker.touch()
            os._exit(1)
        return chunk

    model = ca.PCA(3).fit(da.from_array(X, (CHUNKS, -1)).map_blocks(die_once, meta=X[:0]))
    assert marker.exists()
    assert_close(model.components_, ca.PCA(3).fit(X).components_)
    client.wait_for_workers(2)

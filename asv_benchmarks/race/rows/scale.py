"""Data that outgrow a worker's memory."""

from functools import cache

import numpy as np

import ca_learn as ca
from race.rows.eigen import eigenvalue_race
from race.track import row


@cache
def small_workers():
    from distributed import Client

    return Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1.5GB",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
    )


def chunk(i, rows=50_000):
    """40 MB of five clusters, made where it is read. A row's cluster is its position mod 5."""
    X = np.random.default_rng(i).random((rows, 100))
    X.reshape(-1, 5, 100)[:] += np.random.default_rng(0).normal(size=(5, 100))
    return X


def eight_gigabytes():
    import dask.array as da

    small_workers()
    X = da.arange(200, chunks=1).map_blocks(
        lambda i: chunk(i[0] + 1), new_axis=1, chunks=(50_000, 100), meta=np.empty((0, 0))
    )
    return X, da.arange(len(X), chunks=50_000) % 5


@row("dask", "PCA, 8 GB on two Dask workers of 1.5 GB, k=10", 2)
def dask_pca(data):
    import dask.array as da

    X, _ = eight_gigabytes()

    def theirs(seed):
        return da.linalg.svd(X - X.mean(axis=0).compute())[1][:10].compute() ** 2 / (len(X) - 1)

    def ours(seed):
        return ca.PCA(10).fit(X).explained_variance_

    exact = np.linalg.eigvalsh(_covariance(X))[::-1][:10]
    return eigenvalue_race(ours, {"dask.array.linalg.svd": theirs}, exact)


def _covariance(X):
    raw = sum(block.T @ block for block in X.to_delayed().ravel()).compute()
    mean = X.mean(axis=0).compute()
    return (raw - len(X) * np.outer(mean, mean)) / (len(X) - 1)

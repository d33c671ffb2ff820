"""Missing values, sparse matrices and batches."""

import numpy as np
from sklearn import cluster, decomposition

import ca_learn as ca
from race.rows.eigen import eigenvalue_race
from race.rows.iterative import inertia, nmf_loss
from race.track import Race, row


@row("ppca-missing", "PPCA, USPS with 20% missing, k=20", 2)
def missing(data):
    from statsmodels.multivariate.pca import PCA

    X = data.usps()[0]
    hidden = np.random.default_rng(0).random(X.shape) < 0.2
    gappy = np.where(hidden, np.nan, X)

    def loss(model):
        filled = model.impute(gappy) if isinstance(model, ca.PPCA) else model.projection
        return np.sqrt(np.mean((filled - X)[hidden] ** 2))

    peers = {
        f"statsmodels {method}": lambda seed, method=method: PCA(
            gappy, 20, standardize=False, method=method, missing="fill-em"
        )
        for method in ("svd", "eig")
    }
    return Race(lambda seed: ca.PPCA(20).fit(gappy), peers, loss)


@row("sparse-pca", "PCA, 20 Newsgroups, k=100", 2)
def sparse_pca(data):
    X = data.news()[0]

    def entrant(cls):
        return lambda seed: cls(100, random_state=seed).fit(X).explained_variance_

    return eigenvalue_race(
        entrant(ca.PCA), {"scikit-learn": entrant(decomposition.PCA)}, entrant(decomposition.PCA)(1)
    )


def in_batches(make, X):
    def fit(seed):
        model = make(seed)
        for start in range(0, len(X), 1000):
            model.partial_fit(X[start : start + 1000])
        return model

    return fit


@row("stream-pca", "PCA, MNIST in batches of 1000, k=50", 3)
def streaming_pca(data):
    X = data.mnist()[0]
    ours, theirs = (
        in_batches(lambda seed: ca.PCA(50), X),
        in_batches(lambda seed: decomposition.IncrementalPCA(50), X),
    )
    return eigenvalue_race(
        lambda seed: ours(seed).explained_variance_,
        {"scikit-learn": lambda seed: theirs(seed).explained_variance_},
        np.linalg.eigvalsh(np.cov(X.T))[::-1][:50],
    )


@row("stream-kmeans", "KMeans, MNIST float32 in batches of 1000, k=10", 2)
def streaming_kmeans(data):
    X = data.mnist()[0].astype(np.float32)
    return Race(
        in_batches(lambda seed: ca.KMeans(10, random_state=seed), X),
        {
            "scikit-learn": in_batches(
                lambda seed: cluster.MiniBatchKMeans(10, random_state=seed), X
            )
        },
        lambda model: inertia(X, model.cluster_centers_),
        slack=2.5e-3,
        seeds=(0, 1, 2),
    )


@row("stream-nmf", "NMF, MNIST in batches of 1000, k=20", 2)
def streaming_nmf(data):
    X = data.mnist()[0]
    return Race(
        in_batches(lambda seed: ca.NMF(20, random_state=seed), X),
        {
            "scikit-learn": in_batches(
                lambda seed: decomposition.MiniBatchNMF(20, random_state=seed), X
            )
        },
        lambda model: nmf_loss(X, model.transform(X), model.components_),
    )

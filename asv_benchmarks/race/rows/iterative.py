"""Methods that iterate, judged by their objective."""

from importlib.util import find_spec

import numpy as np
from scipy import sparse
from sklearn import cluster, decomposition, svm
from sklearn.metrics import normalized_mutual_info_score, pairwise_distances_argmin_min

import ca_learn as ca
from race.track import Race, row


@row("fa", "FactorAnalysis, USPS, k=20", 20)
def factor_analysis(data):
    X = data.usps()[0]
    S = np.cov(X.T, bias=True)

    def loss(model):
        C = model.components_.T @ model.components_ + np.diag(model.noise_variance_)
        return (np.linalg.slogdet(2 * np.pi * C)[1] + np.trace(np.linalg.solve(C, S))) / 2

    peers = {
        "scikit-learn": lambda seed: decomposition.FactorAnalysis(20).fit(X),
        "scikit-learn lapack": lambda seed: decomposition.FactorAnalysis(
            20, svd_method="lapack"
        ).fit(X),
    }
    return Race(lambda seed: ca.FactorAnalysis(20).fit(X), peers, loss)


@row("ica", "FastICA, EEG 30504 x 32", 5)
def fast_ica(data):
    X = data.eeg()
    nodes, weights = np.polynomial.hermite_e.hermegauss(101)
    gaussian = np.log(np.cosh(nodes)) @ weights / weights.sum()

    def loss(model):
        sources = model.transform(X)
        return -np.sum(
            (np.log(np.cosh(sources / sources.std(axis=0))).mean(axis=0) - gaussian) ** 2
        )

    def entrant(cls, **options):
        return lambda seed: cls(random_state=seed, **options).fit(X)

    peers = {
        "scikit-learn": entrant(decomposition.FastICA),
        "scikit-learn eigh": entrant(decomposition.FastICA, whiten_solver="eigh"),
    }
    return Race(entrant(ca.FastICA), peers, loss, slack=5e-3, seeds=(0, 1, 2))


def nmf_loss(X, W, H, beta_loss="frobenius"):
    if beta_loss == "frobenius":
        energy = sparse.linalg.norm(X) if sparse.issparse(X) else np.linalg.norm(X)
        return np.sqrt(energy**2 - 2 * np.sum(W * (X @ H.T)) + np.sum((W.T @ W) * (H @ H.T)))
    X = X.tocoo()
    fitted = np.maximum(np.einsum("ij,ij->i", W[X.row], H.T[X.col]), 1e-16)
    return np.sqrt(
        2 * (X.data @ np.log(X.data / fitted) - X.data.sum() + W.sum(axis=0) @ H.sum(axis=1))
    )


def _nmf(X, k, others=(), **options):
    """A peer is judged on the codes that its fit found, and we on those of `transform`."""

    def theirs(**more):
        def fit(seed):
            model = decomposition.NMF(k, random_state=seed, **options, **more)
            return model.fit_transform(X), model.components_

        return fit

    def ours(**more):
        return lambda seed: ca.NMF(k, random_state=seed, **options, **more).fit(X)

    def loss(result):
        W, H = result if isinstance(result, tuple) else (result.transform(X), result.components_)
        return nmf_loss(X, W, H, options.get("beta_loss", "frobenius"))

    def to_the_bar(bar):
        errors = np.sqrt(2 * np.array(ours()(0).loss_curve_))
        return ours(max_iter=int(np.count_nonzero(errors > bar)) + 1)

    peers = {"scikit-learn": theirs()} | {
        f"scikit-learn {solver}": theirs(solver=solver) for solver in others
    }
    return Race(ours(), peers, loss, to_the_bar=to_the_bar if options else None)


row("nmf-orl", "NMF, ORL, k=25", 3)(lambda data: _nmf(data.orl(), 25, ["mu"]))
row("nmf-news", "NMF, 20 Newsgroups, k=20", 5)(lambda data: _nmf(data.news()[0], 20, ["mu"]))
row("mu-orl", "NMF mu, ORL, k=25, to the peer's loss", 2)(
    lambda data: _nmf(data.orl(), 25, solver="mu")
)
row("mu-news", "NMF mu, 20 Newsgroups, KL, to the peer's loss", 2)(
    lambda data: _nmf(data.news()[0], 20, solver="mu", beta_loss="kullback-leibler")
)


def inertia(X, centres):
    return np.sum(pairwise_distances_argmin_min(X, centres)[1].astype(float) ** 2)


def _kmeans(X, k):
    import faiss
    from sklearnex.cluster import KMeans as IntelKMeans

    X = X.astype(np.float32)
    n, d = X.shape

    def entrant(cls, **options):
        return lambda seed: cls(k, random_state=seed, **options).fit(X).cluster_centers_

    def by_faiss(seed, **options):
        model = faiss.Kmeans(d, k, seed=seed, **options)
        model.train(X)
        return model.centroids

    everything = {"max_points_per_centroid": n}
    peers = {
        "scikit-learn": entrant(cluster.KMeans),
        "scikit-learn elkan": entrant(cluster.KMeans, algorithm="elkan"),
        "scikit-learn-intelex": entrant(IntelKMeans),
        "faiss": by_faiss,
        "faiss, all rows": lambda seed: by_faiss(seed, **everything),
    }
    if find_spec("superkmeans"):
        from superkmeans import SuperKMeans

        thorough = {"iters": 25, "sampling_fraction": 1.0, "max_points_per_cluster": n}
        peers |= {
            "SuperKMeans": lambda seed: SuperKMeans(k, d, seed=seed).train(X),
            "SuperKMeans, all rows": lambda seed: SuperKMeans(k, d, seed=seed, **thorough).train(X),
        }
    else:
        print("SuperKMeans is not installed: racing without it.")
    return Race(
        entrant(ca.KMeans),
        peers,
        lambda centres: inertia(X, centres),
        slack=2.5e-3,
        seeds=(0, 1, 2),
    )


row("kmeans-10", "KMeans, MNIST float32, k=10", 2)(lambda data: _kmeans(data.mnist()[0], 10))
row("kmeans-many", "KMeans, MNIST float32, k=100", 2)(lambda data: _kmeans(data.mnist()[0], 100))
row("kmeans-letter", "KMeans, Letter float32, k=26", 2)(lambda data: _kmeans(data.letter(), 26))


@row("spectral", "SpectralClustering, USPS, 10 neighbours, k=10", 3)
def spectral(data):
    X, y = data.usps()

    def theirs(**options):
        return lambda seed: cluster.SpectralClustering(
            10, affinity="nearest_neighbors", random_state=seed, **options
        ).fit(X)

    peers = {"scikit-learn": theirs(), "scikit-learn lobpcg": theirs(eigen_solver="lobpcg")}
    return Race(
        lambda seed: ca.SpectralClustering(10, random_state=seed).fit(X),
        peers,
        lambda model: -normalized_mutual_info_score(y, model.labels_),
        slack=0.02,
    )


def _svm(X, y):
    from rehline import plq_Ridge_Classifier

    classes = np.unique(y)
    signs = np.where(y[:, None] == (classes if len(classes) > 2 else classes[1:]), 1, -1)

    def loss(model):
        W = np.atleast_2d(model.coef_)
        return np.sum(W**2) / 2 + np.maximum(1 - signs * (X @ W.T + model.intercept_), 0).sum()

    peers = {"scikit-learn": lambda seed: svm.LinearSVC(loss="hinge", random_state=seed).fit(X, y)}
    if not sparse.issparse(X):
        peers["ReHLine"] = lambda seed: plq_Ridge_Classifier({"name": "svm"}).fit(X, y)
    return Race(lambda seed: ca.LinearSVM().fit(X, y), peers, loss)


row("svm-adult", "LinearSVM, Adult standardised", 8)(lambda data: _svm(*data.adult()))
row("svm-news", "LinearSVM, 20 Newsgroups, 20 classes", 2)(lambda data: _svm(*data.news()))


@row("svm-mnist", "LinearSVM, 30000 MNIST rows, odd against even", 2)
def svm_mnist(data):
    X, y = data.mnist()
    return _svm(X[:30000].copy(), y[:30000] % 2)


@row("tucker", "Tucker, Indian Pines to (30, 30, 10)", 5)
def tucker(data):
    import pyttb
    from tensorly.decomposition import tucker as by_tensorly

    T, ranks = data.pines().reshape(145, 145, 200), [30, 30, 10]

    def loss(factors):
        core = np.einsum("abc,ai,bj,ck->ijk", T, *factors, optimize=True)
        return np.sqrt(np.sum(T**2) - np.sum(core**2))

    def by_pyttb(stoptol):
        def fit(seed):  # its default start, but seeded
            start = list(map(np.random.default_rng(seed).random, zip(T.shape, ranks, strict=True)))
            found = pyttb.tucker_als(pyttb.tensor(T), ranks, stoptol, init=start, printitn=0)
            return found[0].factor_matrices

        return fit

    peers = {
        "tensorly": lambda seed: by_tensorly(T, ranks).factors,
        "pyttb": by_pyttb(1e-4),
        "pyttb, stoptol=1e-5": by_pyttb(1e-5),
        "pyttb hosvd": lambda seed: (
            pyttb.hosvd(pyttb.tensor(T), 0, 0, ranks=np.array(ranks)).factor_matrices
        ),
    }
    return Race(lambda seed: ca.Tucker(ranks).fit(T).factors_, peers, loss)

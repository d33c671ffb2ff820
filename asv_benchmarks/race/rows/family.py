"""The wider family, each against the library that users have for it today."""

import numpy as np
from scipy.spatial.distance import pdist
from sklearn import cross_decomposition, decomposition, manifold, mixture
from sklearn.linear_model import Lasso
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier

import ca_learn as ca
from race.track import Race, row


def _pls(X, Y):
    from ikpls.numpy import PLS as IKPLS

    def by_ikpls(algorithm):
        def fit(seed):
            model = IKPLS(algorithm)
            model.fit(X, Y, 10)
            return model

        return fit

    def loss(model):
        predicted = model.predict(X, 10) if isinstance(model, IKPLS) else model.predict(X)
        return np.mean(((predicted - Y) / Y.std(axis=0)) ** 2)

    peers = {
        "scikit-learn": lambda seed: cross_decomposition.PLSRegression(10).fit(X, Y),
        "ikpls 1": by_ikpls(1),
    }
    if len(X) > X.shape[1]:
        peers["ikpls 2"] = by_ikpls(2)
    return Race(lambda seed: ca.PLS(10).fit(X, Y), peers, loss, margin=1e-6)


@row("pls-tall", "PLS, 50000 x 200 to 5 targets, k=10", 1.3)
def pls_tall(data):
    return _pls(*_regression(50000, 200))


@row("pls-wide", "PLS, 100 x 20000 to 5 targets, k=10", 2)
def pls_wide(data):
    return _pls(*_regression(100, 20000))


def _regression(n, d):
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(n, 20)) / np.arange(1, 21) ** 0.5
    return (Z @ rng.normal(size=(20, p)) + rng.normal(size=(n, p)) + 1 for p in (d, 5))


@row("mds", "MDS, 2000 USPS rows", 5)
def mds(data):
    X = data.usps()[0][:2000]
    distances = pdist(X)
    return Race(
        lambda seed: ca.MDS().fit_transform(X),
        {"scikit-learn": lambda seed: manifold.MDS(init="classical_mds").fit_transform(X)},
        lambda Z: np.sum((pdist(Z) - distances) ** 2),
    )


@row("eigenmaps", "LaplacianEigenmaps, USPS, 10 neighbours, k=2", 3)
def eigenmaps(data):
    X, y = data.usps()
    return Race(
        lambda seed: ca.LaplacianEigenmaps().fit_transform(X),
        {
            "scikit-learn": lambda seed: manifold.SpectralEmbedding(
                n_neighbors=10, random_state=seed
            ).fit_transform(X)
        },
        lambda Z: -cross_val_score(KNeighborsClassifier(), Z, y).mean(),
        slack=0.02,
    )


@row("kernel-cca", "KernelCCA, halves of 3000 USPS rows, k=5", 3)
def kernel_cca(data):
    from cca_zoo.nonparametric import KCCA

    (X, Y), (X_new, Y_new) = (
        np.hsplit(part, 2) for part in np.split(data.usps()[0][:4000], [3000])
    )
    gamma = 1 / np.median(pdist(X[:500], "sqeuclidean"))

    def loss(model):
        U, V = (
            (model.transform(X_new), model.transform_y(Y_new))
            if isinstance(model, ca.KernelCCA)
            else model.transform([X_new, Y_new])
        )
        return -np.abs(np.diag(np.corrcoef(U.T, V.T), 5)).sum()

    peers = {"cca-zoo": lambda seed: KCCA(5, kernel="rbf", gamma=gamma).fit([X, Y])}
    # The peer's default constraint, 0.9 K^2 / (n - 1) + 0.1 K, is this ridge.
    return Race(lambda seed: ca.KernelCCA(5, gamma=gamma, alpha=2999 / 9).fit(X, Y), peers, loss)


@row("kernel-kmeans", "KernelKMeans, 3000 USPS rows, k=10", 3)
def kernel_kmeans(data):
    from tslearn.clustering import KernelKMeans

    X = data.usps()[0][:3000]
    K = rbf_kernel(X, gamma=0.02)

    def loss(model):
        return len(X) - sum(
            K[np.ix_(*[model.labels_ == j] * 2)].sum() / np.sum(model.labels_ == j)
            for j in set(model.labels_)
        )

    peers = {
        "tslearn": lambda seed: KernelKMeans(
            10, "rbf", kernel_params={"gamma": 0.02}, random_state=seed
        ).fit(X)
    }
    return Race(
        lambda seed: ca.KernelKMeans(10, gamma=0.02, random_state=seed).fit(X),
        peers,
        loss,
        slack=2.5e-3,
        seeds=(0, 1, 2),
    )


def _dynamics(n):
    rng = np.random.default_rng(0)
    F, C = 0.95 * np.linalg.qr(rng.normal(size=(4, 4)))[0], rng.normal(size=(8, 4))
    Z = rng.normal(size=(n, 4))
    for t in range(1, n):
        Z[t] += F @ Z[t - 1]
    return Z @ C.T + rng.normal(size=(n, 8)), F, C, Z


@row("kalman-smooth", "KalmanFilter, smoothing 20000 steps, 8 sensors, 4 states", 3)
def kalman_smooth(data):
    from statsmodels.tsa.statespace.kalman_smoother import KalmanSmoother

    X, F, C, Z = _dynamics(20000)
    noise = {"transition_cov": np.eye(4), "observation_cov": np.eye(8), "initial_cov": np.eye(4)}
    model = ca.KalmanFilter(transition=F, observation=C, initial_mean=np.zeros(4), **noise)

    def theirs(seed):
        peer = KalmanSmoother(
            8,
            4,
            design=C,
            obs_cov=np.eye(8),
            transition=F,
            selection=np.eye(4),
            state_cov=np.eye(4),
        )
        peer.bind(X)
        peer.initialize_known(np.zeros(4), np.eye(4))
        return peer.smooth(smoother_output=3).smoothed_state.T  # states and their covariances only

    return Race(
        lambda seed: model.fit(X).smooth(X)[0],
        {"statsmodels": theirs},
        lambda means: np.mean((means - Z) ** 2),
    )


@row("kalman-em", "KalmanFilter, EM on 2000 steps, ours to convergence", 30)
def kalman_em(data):
    import pykalman

    X, *_ = _dynamics(2000)

    def theirs(seed):
        learned = [
            "transition_matrices",
            "observation_matrices",
            "transition_covariance",
            "observation_covariance",
        ]
        start = np.random.default_rng(seed).normal(size=(8, 4))
        return pykalman.KalmanFilter(np.eye(4) / 2, start, em_vars=learned).em(X, n_iter=10)

    def loss(model):
        return (
            -model.score(X)
            if isinstance(model, ca.KalmanFilter)
            else -model.loglikelihood(X) / len(X)
        )

    return Race(lambda seed: ca.KalmanFilter(4).fit(X), {"pykalman, 10 iterations": theirs}, loss)


def _lasso_objective(X, atoms, alpha):
    Z = (
        Lasso(alpha / X.shape[1], fit_intercept=False, precompute=True, tol=1e-7, max_iter=10**5)
        .fit(atoms.T, X.T)
        .coef_
    )
    return np.sum((X - Z @ atoms) ** 2) / 2 + alpha * np.abs(Z).sum()


@row("sparse-loadings", "SparsePCA, 1000 USPS rows, k=10", 3)
def sparse_loadings(data):
    X = data.usps()[0][:1000]
    X = X - X.mean(axis=0)

    def loss(model):
        """The best objective with these sparse directions, their lengths and U refitted."""
        V = model.components_[model.components_.any(axis=1)]
        lengths, U = np.ones(len(V)), X @ np.linalg.pinv(V)
        for _ in range(200):
            for j, v in enumerate(V):
                pull = X @ v - (U * lengths) @ (V @ v) + U[:, j] * lengths[j]
                U[:, j], lengths[j] = (
                    pull / np.linalg.norm(pull),
                    max(np.linalg.norm(pull) - np.abs(v).sum(), 0),
                )
        return np.sum((X - U * lengths @ V) ** 2) / 2 + lengths @ np.abs(V).sum(axis=1)

    peers = {
        "scikit-learn": lambda seed: decomposition.SparsePCA(10, random_state=seed).fit(X),
        "scikit-learn cd": lambda seed: decomposition.SparsePCA(
            10, method="cd", random_state=seed
        ).fit(X),
        "scikit-learn mini-batch": lambda seed: decomposition.MiniBatchSparsePCA(
            10, random_state=seed
        ).fit(X),
    }
    return Race(lambda seed: ca.SparsePCA(10).fit(X), peers, loss)


@row("sparse-codes", "SparseCoding, 500 USPS rows, 20 atoms", 3)
def sparse_codes(data):
    X = data.usps()[0][:500]
    peers = {
        "scikit-learn": lambda seed: decomposition.DictionaryLearning(20, random_state=seed).fit(X),
        "scikit-learn cd": lambda seed: decomposition.DictionaryLearning(
            20, fit_algorithm="cd", random_state=seed
        ).fit(X),
        "scikit-learn mini-batch": lambda seed: decomposition.MiniBatchDictionaryLearning(
            20, random_state=seed
        ).fit(X),
    }
    return Race(
        lambda seed: ca.SparseCoding(20, alpha=1, random_state=seed).fit(X),
        peers,
        lambda model: _lasso_objective(X, model.components_, 1),
    )


@row("robust", "RobustPCA, 64 Yale B images of one person", 5)
def robust(data):
    from tensorly.decomposition import robust_pca

    X, alpha = data.yale()[:64], 2016**-0.5
    # tensorly counts the nuclear norm once for each axis.
    peers = {"tensorly": lambda seed: robust_pca(X, reg_E=2 * alpha, n_iter_max=500, verbose=0)[0]}
    return Race(
        lambda seed: ca.RobustPCA().fit(X).low_rank_,
        peers,
        lambda Y: np.linalg.norm(Y, "nuc") + alpha * np.abs(X - Y).sum(),
    )


@row("mixture", "MixturePPCA, USPS, 10 clusters of 10 components, 20 iterations", 3)
def mixture_ppca(data):
    X = data.usps()[0]
    peers = {
        "scikit-learn": lambda seed: mixture.GaussianMixture(
            10, max_iter=20, tol=0, random_state=seed
        ).fit(X)
    }
    # The models differ, so the bar is only that both ran every iteration.
    return Race(
        lambda seed: ca.MixturePPCA(10, 10, max_iter=20, tol=0, random_state=seed).fit(X),
        peers,
        lambda model: -model.n_iter_,
    )

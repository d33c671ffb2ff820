"""Methods with an exact answer. Our eigenvalues must be right to 1e-8, whatever the peer's are."""

import numpy as np
import scipy.linalg
from scipy.sparse.linalg import eigsh
from sklearn import cross_decomposition, decomposition, discriminant_analysis, manifold
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel

import ca_learn as ca
from race.track import Race, row


def eigenvalue_race(ours, peers, exact):
    """The loss is the worst relative error of an eigenvalue."""
    return Race(
        ours, peers, lambda values: np.abs(values / exact - 1).max(), margin=1e-3, limit=1e-8
    )


def centred_top(K, k):
    K = K - K.mean(axis=0)
    return eigsh(K - K.mean(axis=1, keepdims=True), k, which="LA")[0][::-1]


def _pca(X, solvers):
    from sklearnex.decomposition import PCA as IntelPCA

    def entrant(cls, **options):
        return lambda seed: cls(50, random_state=seed, **options).fit(X).explained_variance_

    peers = {"scikit-learn": entrant(decomposition.PCA)}
    peers |= {
        f"scikit-learn {solver}": entrant(decomposition.PCA, svd_solver=solver)
        for solver in solvers
    }
    peers["scikit-learn-intelex"] = entrant(IntelPCA)
    centred = X - X.mean(axis=0)
    gram = centred.T @ centred if len(X) > X.shape[1] else centred @ centred.T
    return eigenvalue_race(
        entrant(ca.PCA), peers, np.linalg.eigvalsh(gram)[::-1][:50] / (len(X) - 1)
    )


row("pca-orl", "PCA, ORL 400 x 10304, k=50", 5)(lambda data: _pca(data.orl(), ["arpack", "full"]))
row("pca-yale", "PCA, Yale B 2432 x 2016, k=50", 2.5)(
    lambda data: _pca(data.yale(), ["arpack", "covariance_eigh"])
)
row("pca-mnist", "PCA, MNIST 70000 x 784, k=50", 1.2)(
    lambda data: _pca(data.mnist()[0], ["randomized"])
)


@row("kpca", "KernelPCA, 8000 MNIST rows, RBF, k=20", 2.5)
def kernel_pca(data):
    X = data.mnist()[0][:8000].copy()

    def entrant(cls, **options):
        return lambda seed: (
            cls(20, kernel="rbf", gamma=0.02, random_state=seed, **options).fit(X).eigenvalues_
        )

    peers = {"scikit-learn": entrant(decomposition.KernelPCA)}
    peers |= {
        f"scikit-learn {s}": entrant(decomposition.KernelPCA, eigen_solver=s)
        for s in ("arpack", "randomized")
    }
    return eigenvalue_race(entrant(ca.KernelPCA), peers, centred_top(rbf_kernel(X, gamma=0.02), 20))


@row("cmds", "ClassicalMDS, 4000 x 4000 MNIST distances, k=2", 30)
def classical_mds(data):
    D = pairwise_distances(data.mnist()[0][:4000])

    def entrant(cls):
        return lambda seed: cls(2, metric="precomputed").fit(D).eigenvalues_

    return eigenvalue_race(
        entrant(ca.ClassicalMDS),
        {"scikit-learn": entrant(manifold.ClassicalMDS)},
        centred_top(-(D**2) / 2, 2),
    )


@row("lda", "LDA, MNIST", 3.5)
def lda(data):
    X, y = data.mnist()
    LDA = discriminant_analysis.LinearDiscriminantAnalysis
    peers = {
        "scikit-learn": lambda seed: LDA().fit(X, y),
        "scikit-learn eigen": lambda seed: LDA(solver="eigen", shrinkage=1e-6).fit(X, y),
        "scikit-learn lsqr": lambda seed: LDA(solver="lsqr").fit(X, y),
    }
    return Race(
        lambda seed: ca.LinearDiscriminantAnalysis().fit(X, y),
        peers,
        lambda model: -model.score(X, y),
    )


@row("oca", "OCA, Indian Pines pixels, differences, k=20", 2)
def oca(data):
    X = data.pines()
    steps = np.diff(X, axis=0)

    def by_hand(seed):
        noise = np.cov(np.diff(X, axis=0).T) / 2
        return scipy.linalg.eigh(np.cov(X.T), noise, subset_by_index=(180, 199))[0][::-1]

    exact = scipy.linalg.eigvalsh(np.cov(X.T), steps.T @ steps / (2 * len(steps)))[::-1][:20]
    return eigenvalue_race(
        lambda seed: ca.OCA(20, noise="differences").fit(X).snr_,
        {"np.cov and eigh": by_hand},
        exact,
    )


@row("cca", "CCA, halves of 20000 MNIST rows, k=10", 2.5)
def cca(data):
    from cca_zoo import linear

    X, Y = (half.copy() for half in np.hsplit(data.mnist()[0][:20000], 2))

    def loss(model):
        if isinstance(model, ca.CCA):
            U, V = model.transform(X), model.transform_y(Y)
        else:
            U, V = (
                model.transform(X, Y)
                if isinstance(model, cross_decomposition.CCA)
                else model.transform([X, Y])
            )
        return -np.abs(np.diag(np.corrcoef(U.T, V.T), 10)).sum()

    peers = {
        "scikit-learn": lambda seed: cross_decomposition.CCA(10).fit(X, Y),
        "cca-zoo": lambda seed: linear.CCA(10).fit([X, Y]),
        "cca-zoo ridge": lambda seed: linear.RidgeCCA(10, shrinkage=1e-9).fit([X, Y]),
    }
    return Race(lambda seed: ca.CCA(10).fit(X, Y), peers, loss)

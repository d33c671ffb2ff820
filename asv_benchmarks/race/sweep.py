"""Time every interface against scikit-learn over many shapes: python -m race.sweep [NAME ...]

Prints scikit-learn's time over ours, so that under 1 is a loss. Quality is not judged here.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import cluster, datasets, decomposition, discriminant_analysis, manifold, svm
from sklearn.model_selection import GridSearchCV

import ca_learn as ca

PAIRS = {
    "PCA": (ca.PCA, decomposition.PCA),
    "PCA-share": (lambda k: ca.PCA(0.95), lambda k: decomposition.PCA(0.95)),
    "LDA": (
        lambda k: ca.LinearDiscriminantAnalysis(),
        lambda k: discriminant_analysis.LinearDiscriminantAnalysis(),
    ),
    "KMeans": (partial(ca.KMeans, random_state=0), partial(cluster.KMeans, random_state=0)),
    "NMF": (ca.NMF, decomposition.NMF),
    "FA": (ca.FactorAnalysis, decomposition.FactorAnalysis),
    "ICA": (partial(ca.FastICA, random_state=0), partial(decomposition.FastICA, random_state=0)),
    "SVM": (lambda k: ca.LinearSVM(), lambda k: svm.LinearSVC(loss="hinge")),
    "KPCA": (partial(ca.KernelPCA, kernel="rbf"), partial(decomposition.KernelPCA, kernel="rbf")),
    "Spectral": (
        ca.SpectralClustering,
        partial(cluster.SpectralClustering, affinity="nearest_neighbors"),
    ),
    "CMDS": (ca.ClassicalMDS, manifold.ClassicalMDS),
}
QUADRATIC = ("KPCA", "Spectral", "CMDS")
DENSE_ONLY = ("PCA-share", "LDA", "FA", "ICA", "CMDS")  # here or in scikit-learn


def generated(n, d, decay, spread, dtype=float, holder=np.ascontiguousarray):
    rng = np.random.default_rng(0)
    y = rng.integers(4, size=n)
    X = (spread * rng.normal(size=(4, d))[y] + rng.laplace(size=(n, d))) / np.arange(
        1, d + 1
    ) ** decay
    return holder((X - X.min()).astype(dtype)), y


def with_timestamps(X):
    X[:, 0] = np.linspace(1e9, 1.7e9, len(X))
    return X


def largest_entries(X):
    return sparse.csr_matrix(X * (np.quantile(X, 0.98, axis=0) < X))


def unsorted_entries(X):
    """As selecting columns leaves them."""
    return largest_entries(X)[:, np.random.default_rng(0).permutation(X.shape[1])]


TABLES = {
    "iris": (partial(datasets.load_iris, return_X_y=True), 2),
    "wine": (partial(datasets.load_wine, return_X_y=True), 3),
    "digits": (partial(datasets.load_digits, return_X_y=True), 10),
    "1e6 x 2, unclustered": (partial(generated, 10**6, 2, 0, 0), 2),
    "2e5 x 20 float32": (partial(generated, 200_000, 20, 0.5, 2, np.float32), 5),
    "5e4 x 100 frame": (partial(generated, 50_000, 100, 1, 1, holder=pd.DataFrame), 8),
    "5000 x 5": (partial(generated, 5000, 5, 0.5, 1), 4),
    "1500 x 500": (partial(generated, 1500, 500, 0.3, 0.5), 40),
    "300 x 3000": (partial(generated, 300, 3000, 0.5, 1), 2),
    "2000 x 300 flat, k=all": (partial(generated, 2000, 300, 0, 0), 300),
    "2000 x 2000 flat, Fortran": (
        partial(generated, 2000, 2000, 0, 0, holder=np.asfortranarray),
        10,
    ),
    "100 x 20000 float32": (partial(generated, 100, 20000, 0.5, 1, np.float32), 5),
    "2000 x 800, timestamps": (partial(generated, 2000, 800, 0.5, 1, holder=with_timestamps), 5),
    "800 x 1500 sparse": (partial(generated, 800, 1500, 0.5, 1, holder=largest_entries), 5),
    "20000 x 2000 sparse": (partial(generated, 20000, 2000, 0.5, 1, holder=largest_entries), 10),
    "5000 x 3000 unsorted": (partial(generated, 5000, 3000, 0.5, 1, holder=unsorted_entries), 10),
}


def seconds(function):
    """The best of the runs that fill a tenth of a second, after one that may compile."""
    times = []
    time.sleep(0.1)  # the last entrant's idle threads spin for a while
    while len(times) < 2 or sum(times[1:]) < 0.1:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
        if times[0] > 8:
            break
    return min(times)


def interfaces(model, X, y):
    yield "fit", lambda: model.fit(X, y)
    for method in ("transform", "predict"):
        if hasattr(model, method):
            yield method, partial(getattr(model, method), X)
            yield f"{method}[1]", partial(getattr(model, method), X[:1])
    if hasattr(model, "score"):
        yield "score", lambda: model.score(X, y)
        if np.prod(X.shape) < 10**4:
            yield "search", lambda: GridSearchCV(model, {}).fit(X, y)
    if hasattr(model, "inverse_transform") and not hasattr(model, "kernel"):
        yield "inverse", partial(model.inverse_transform, model.transform(X))


def main(names):
    warnings.simplefilter("ignore")
    for table, (load, k) in TABLES.items():
        X, y = load()
        for name in names or PAIRS:
            n, d = X.shape
            too_slow = (name in QUADRATIC and n > 2000) or (k > 100 and name not in ("PCA", "KPCA"))
            too_slow |= (
                name in ("SVM", "NMF", "FA", "ICA")
                and X.size >= 2 * 10**6
                and (name == "SVM" or d > 2)
            )
            if too_slow or (sparse.issparse(X) and name in DENSE_ONLY):
                continue
            no_score = d > 5000 or (sparse.issparse(X) and name == "PCA")
            theirs = dict(sweep_one(PAIRS[name][1](k), X, y, skip=("score",) * no_score))
            ours = dict(sweep_one(PAIRS[name][0](k), X, y, only=theirs))
            ratios = "  ".join(f"{key} {theirs[key] / ours[key]:.1f}" for key in ours)
            print(f"{table:26}{name:10}{ours['fit'] * 1e3:8.1f} ms  {ratios}", flush=True)


def sweep_one(model, X, y, only=None, skip=()):
    for key, function in interfaces(model, X, y):
        if key not in skip and (only is None or key in only):
            yield key, seconds(function)


if __name__ == "__main__":
    main(sys.argv[1:])

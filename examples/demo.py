"""The fourteen core methods on data that ship with scikit-learn, then a grid search."""

import time

import numpy as np
from rich.console import Console
from rich.table import Table
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import ca_learn as ca

digits = datasets.load_digits()
X, y = digits.data, digits.target
train, test = (X[::2], y[::2]), (X[1::2], y[1::2])
wine, diabetes = datasets.load_wine().data, datasets.load_diabetes().data


def variance(model):
    return f"{model.explained_variance_ratio_.sum():.1%} of the variance"


def error(model):
    return f"relative error {model.reconstruction_err_ / np.linalg.norm(X):.3f}"


def agreement(model):
    return f"adjusted Rand index {adjusted_rand_score(y, model.labels_):.2f}"


def accuracy(model):
    return f"held-out accuracy {model.score(*test):.1%}"


pipeline = make_pipeline(ca.PCA(), ca.LinearDiscriminantAnalysis())
RUNS = [
    (ca.PCA(10), "digits", [X], variance),
    (ca.NMF(10), "digits", [X], error),
    (ca.FastICA(4, random_state=0), "diabetes", [diabetes], variance),
    (ca.KMeans(10, random_state=0), "digits", [X], agreement),
    (ca.SpectralClustering(10, random_state=0), "digits", [X], agreement),
    (ca.ClassicalMDS(metric="cityblock"), "digits", [X], variance),
    (ca.LinearDiscriminantAnalysis(), "digits", train, accuracy),
    (ca.LinearSVM(0.01), "digits", train, accuracy),
    (ca.OCA(), "wine", [wine], lambda m: f"best signal-to-noise ratio {m.snr_[0]:.1f}"),
    (
        ca.CCA(3),
        "digit halves",
        np.hsplit(X, 2),
        lambda m: f"correlations {m.correlations_.round(2)}",
    ),
    (ca.KernelPCA(10, kernel="rbf", gamma="median"), "digits", [X], variance),
    (
        ca.FactorAnalysis(3),
        "wine",
        [wine],
        lambda m: f"mean communality {m.communalities_.mean():.2f}",
    ),
    (ca.PPCA(10), "digits", train, lambda m: f"held-out log-likelihood {m.score(*test):.1f}"),
    (ca.Tucker((None, 5, 4)), "digit images", [digits.images], error),
    (GridSearchCV(pipeline, {"pca__n_components": [10, 20, 40]}), "digits", train, accuracy),
]

table = Table("Method", "Data", "ms", "Result", box=None, header_style="bold underline")
table.columns[2].justify = "right"
for model, name, data, result in RUNS:
    start = time.perf_counter()
    model.fit(*data)
    table.add_row(
        type(model).__name__, name, f"{1e3 * (time.perf_counter() - start):.0f}", result(model)
    )
Console(width=100).print(table)
print(f"\nThe search, over PCA then LDA, chose {model.best_params_}.")

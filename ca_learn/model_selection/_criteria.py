"""Held-out scores for every candidate size on one split; higher is better.

Models whose first k components are the fit of size k are fitted once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier

from ca_learn._base.linear import InvertibleTransformer
from ca_learn._base.scoring import r_squared, summed_correlations
from ca_learn._core.backend import Array, dense, double, squared_norms
from ca_learn._solvers.reweighted import solve_rows
from ca_learn.discriminative.cca import CCA
from ca_learn.discriminative.lda import LinearDiscriminantAnalysis
from ca_learn.discriminative.pls import PLS
from ca_learn.discriminative.reduced_rank_regression import ReducedRankRegression
from ca_learn.generative.pca import PCA
from ca_learn.kernel.kernel_cca import KernelCCA
from ca_learn.latent.ppca import PPCA


class Split(NamedTuple):
    estimator: Any
    train: tuple[Array, Array]
    test: tuple[Array, Array]
    rng: np.random.Generator

    def fit(self, k: int) -> Any:
        model = clone(self.estimator).set_params(n_components=int(k))
        return (
            model.set_output(transform="default").fit(*self.train)
            if hasattr(model, "transform")
            else model.fit(*self.train)
        )


Criterion = Callable[[Split, np.ndarray], Any]


def _own_score(split: Split, sizes: np.ndarray) -> list[float]:
    return [split.fit(k).score(*split.test) for k in sizes]


def _nested_likelihood(split: Split, sizes: np.ndarray) -> list[float]:
    """PPCA's density needs only the test rows' mean squares along the axes, and in all."""
    model = split.fit(sizes.max())
    (axes, precisions, factors), (mean, _, noise, *_) = model._subspace, model._gaussian
    if not precisions.all():
        return _own_score(split, sizes)
    rows, variances, d = (double(dense(split.test[0])) - mean) * factors, 1 / precisions, len(mean)
    scores = rows @ axes.T
    along, outside = np.mean(scores**2, axis=0), squared_norms(rows - scores @ axes).mean()
    left_out = noise[0] * factors[0] ** 2 * (d - len(axes))

    def score(k: int) -> float:
        total = np.sum(np.log(variances[:k]) + along[:k] / variances[:k])
        if k < d:
            rest = (left_out + variances[k:].sum()) / (d - k)
            total += (d - k) * np.log(rest) + (outside + along[k:].sum()) / rest
        return float(np.log(factors).sum() - (total + d * np.log(2 * np.pi)) / 2)

    return list(map(score, sizes))


def _nested_correlations(split: Split, sizes: np.ndarray) -> list[float]:
    model = split.fit(sizes.max())
    U, V = model.transform(split.test[0]), model.transform_y(split.test[1])
    return [summed_correlations(U[:, :k], V[:, :k], None) for k in sizes]


def _nested_r_squared(split: Split, sizes: np.ndarray) -> list[float]:
    model, (X, y) = split.fit(sizes.max()), split.test
    scores, Y = model.transform(X), model._check_second_view(y)
    return [
        r_squared(Y, model._y_origin + scores[:, :k] @ model._y_patterns[:k], None) for k in sizes
    ]


def _nested_accuracy(split: Split, sizes: np.ndarray) -> list[float]:
    """Discriminant analysis predicts from all its components, so the rule is made anew."""
    model, (_, y), (_, y_test) = split.fit(sizes.max()), split.train, split.test
    Z, Z_test = model.transform(split.train[0]), model.transform(split.test[0])
    return [
        LinearDiscriminantAnalysis().fit(Z[:, :k], y).score(Z_test[:, :k], y_test) for k in sizes
    ]


def _held_out_cells(split: Split, sizes: np.ndarray) -> list[float]:
    """Predict a fifth of the test rows' cells at a time from the rest of their rows."""
    X = double(dense(split.test[0]))
    fold = split.rng.permuted(np.broadcast_to(np.arange(X.shape[1]) % 5, X.shape), axis=1)
    hidden = np.vstack([fold == j for j in range(5)])
    X = np.tile(X, (5, 1))

    def score(model: Any) -> float:
        if hasattr(model, "impute"):
            predicted = model.impute(np.where(hidden, np.nan, X))
        else:
            patterns, seen = double(model._patterns), 1.0 - hidden
            predicted = (
                model._origin
                + solve_rows(seen, patterns, seen * (X - model._origin) @ patterns.T) @ patterns
            )
        return -float(np.nanmean((predicted - X)[hidden] ** 2))

    return [score(split.fit(k)) for k in sizes]


def criterion_for(estimator: Any, X: Array, y: Array) -> tuple[str, Criterion]:
    if isinstance(estimator, PCA | PPCA):
        return "log-likelihood", _own_score if np.isnan(X.sum()) else _nested_likelihood
    if isinstance(estimator, CCA | KernelCCA):
        return "summed correlations", _nested_correlations
    if isinstance(estimator, ReducedRankRegression) and y is None:
        raise ValueError("Regressing X on itself always favours the most components. Use PCA.")
    if isinstance(estimator, PLS | ReducedRankRegression) and hasattr(estimator, "predict"):
        return "R^2", _own_score if getattr(
            estimator, "method", None
        ) == "svd" else _nested_r_squared
    if is_classifier(estimator):
        return "accuracy", _nested_accuracy
    if hasattr(estimator, "score"):
        return "log-likelihood", _own_score
    if hasattr(estimator, "impute") or isinstance(estimator, InvertibleTransformer):
        return "minus the mean squared error of held-out cells", _held_out_cells
    raise TypeError(
        f"{type(estimator).__name__} cannot predict held-out data. Let a later step of a "
        "pipeline choose for it, under GridSearchCV."
    )

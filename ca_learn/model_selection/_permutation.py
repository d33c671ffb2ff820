"""Comparing a fit with the fits of data whose structure has been shuffled away."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils import Bunch

from ca_learn._base.parameters import RandomState, integer, number, require_rows
from ca_learn._base.pipelines import split_pipeline
from ca_learn._base.validation import check_values
from ca_learn._core.backend import Array, dense, pad_rows, reciprocal
from ca_learn._core.products import split_gaps
from ca_learn._core.sample import describe
from ca_learn.model_selection._repeat import repeat, resampleable

_STRENGTHS = (
    "eigenvalues_",
    "correlations_",
    "y_explained_variance_ratio_",
    "explained_variance_",
    "snr_",
)


def parallel_analysis(
    X: Array,
    *,
    n_permutations: int = 100,
    quantile: float = 0.95,
    scale: bool = True,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> Bunch:
    """Horn's parallel analysis: keep the eigenvalues that beat those of shuffled columns.

    Parameters
    ----------
    X : array-like of shape (n_samples, n_features)
        A NaN counts as its column's mean.
    n_permutations : int, default=100
    quantile : float, default=0.95
        Of the shuffled eigenvalues of the same rank.
    scale : bool, default=True
        Use the correlation matrix; False uses the covariance.
    n_jobs : int, default=None
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False

    Returns
    -------
    result : Bunch
        `n_components`, `eigenvalues` and their `thresholds`.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from ca_learn.model_selection import parallel_analysis
    >>> parallel_analysis(load_wine().data, random_state=0).n_components
    3
    """
    integer(1).check("n_permutations", n_permutations, "parallel_analysis")
    number(0, 1).check("quantile", quantile, "parallel_analysis")
    X = check_values(resampleable(X, allow_sparse=False), "X", None)[0]
    require_rows(len(X), 2, "a variance")
    values, seen = split_gaps(X)
    X = np.where(
        seen, X, values.sum(axis=0, dtype=float) * reciprocal(seen.sum(axis=0, dtype=float))
    )

    def spectrum(rows: Array) -> Array:
        S = describe(rows).covariance
        S = S.scaled(
            reciprocal(S.deviations()) if scale else np.full(X.shape[1], (1 - 1 / len(X)) ** -0.5)
        )
        return pad_rows(S.spectrum()[0], min(X.shape))

    null = repeat(
        "parallel_analysis",
        lambda _, rng: spectrum(rng.permuted(X, axis=0)),
        range(n_permutations),
        n_jobs,
        random_state,
        verbose,
    )
    eigenvalues, thresholds = spectrum(X), np.quantile(null, quantile, axis=0)
    return Bunch(
        n_components=_leading_run(eigenvalues > thresholds * (1 + 1e-9)),
        eigenvalues=eigenvalues,
        thresholds=thresholds,
    )


def _leading_run(passed: np.ndarray) -> int:
    return int(np.cumprod(passed).sum())


def _strengths(estimator: Any, X: Array, y: Array) -> np.ndarray:
    model = clone(estimator).fit(X, y)
    last = split_pipeline(model)[1]
    for name in _STRENGTHS:
        if hasattr(last, name) and not hasattr(last, "affinity"):  # a graph's are smallest first
            return np.asarray(getattr(last, name), dtype=float)
    if not hasattr(model, "score") or hasattr(last, "inertia_"):
        raise TypeError(
            f"{type(last).__name__} has no strength of component or held-out score to test."
        )
    return cross_val_score(estimator, X, y, error_score="raise").mean(keepdims=True)


def permutation_test(
    estimator: Any,
    X: Array,
    y: Array = None,
    *,
    n_permutations: int = 199,
    alpha: float = 0.05,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> Bunch:
    """Test each component against refits on shuffled data.

    The rows of `y` are shuffled, or without `y` each column of X on its own. The statistic
    is what the estimator maximises, or else its cross-validated score. Every component is
    compared with the strongest of each refit, so the chance of any false find is `alpha`;
    later components are judged conservatively.

    Parameters
    ----------
    estimator : estimator or pipeline
    X : array-like of shape (n_samples, n_features)
    y : array-like, default=None
        Labels or a second view.
    n_permutations : int, default=199
    alpha : float, default=0.05
    n_jobs : int, default=None
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False

    Returns
    -------
    result : Bunch
        `statistics` and `p_values` by component, the first one's `p_value`, the `null`
        distribution, and `n_components`: how many leading ones pass at `alpha`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import CCA
    >>> from ca_learn.model_selection import permutation_test
    >>> X = load_iris().data
    >>> permutation_test(CCA(), X[:, :2], X[:, 2:], random_state=0).n_components
    1
    """
    integer(1).check("n_permutations", n_permutations, "permutation_test")
    number(0, 1).check("alpha", alpha, "permutation_test")
    if y is None:
        X = resampleable(X, allow_sparse=False)
    else:
        y = np.asarray(dense(y))

    def strongest(_: int, rng: np.random.Generator) -> float:
        shuffled = (rng.permuted(X, axis=0), None) if y is None else (X, rng.permutation(y))
        return float(_strengths(estimator, *shuffled).max())

    statistics = _strengths(estimator, X, y)
    null = np.array(
        repeat("permutation_test", strongest, range(n_permutations), n_jobs, random_state, verbose)
    )
    as_strong = null >= (statistics - 1e-9 * np.abs(statistics))[:, None]
    p_values = (1 + as_strong.sum(axis=1)) / (1 + n_permutations)
    return Bunch(
        statistics=statistics,
        p_values=p_values,
        p_value=float(p_values[0]),
        null=null,
        n_components=_leading_run(p_values <= alpha),
    )

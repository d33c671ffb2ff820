"""The sampling error of loadings."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone
from sklearn.utils import Bunch

from ca_learn._base.parameters import RandomState, integer, number
from ca_learn._base.pipelines import split_pipeline
from ca_learn._base.report import loadings_of
from ca_learn._core.backend import Array, reciprocal
from ca_learn._core.distances import unit_rows
from ca_learn.model_selection._repeat import repeat, resampleable


def bootstrap_loadings(
    estimator: Any,
    X: Array,
    y: Array = None,
    *,
    n_resamples: int = 200,
    confidence: float = 0.95,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> Bunch:
    """Percentile intervals for the loadings, from refits on rows drawn with replacement.

    Each refit's components are matched to the full fit's in order and sign.

    Parameters
    ----------
    estimator : estimator or pipeline
        A linear method; the loadings are those that its ``summary()`` shows.
    X : array-like of shape (n_samples, n_features)
    y : array-like, default=None
    n_resamples : int, default=200
    confidence : float, default=0.95
    n_jobs : int, default=None
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False

    Returns
    -------
    result : Bunch
        `loadings`, `lower`, `upper` and `standard_error`, each of shape (n_features,
        n_components), and the aligned `samples`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from ca_learn import PCA
    >>> from ca_learn.model_selection import bootstrap_loadings
    >>> result = bootstrap_loadings(PCA(1), load_iris().data, random_state=0)
    >>> (result.lower[:, 0] > 0).tolist()
    [True, False, True, True]
    """
    integer(2).check("n_resamples", n_resamples, "bootstrap_loadings")
    number(0, 1, strict=True).check("confidence", confidence, "bootstrap_loadings")
    X, y = resampleable(X), None if y is None else np.asarray(y)

    def fit(model: Any, rows: Any) -> np.ndarray:
        model.fit(X[rows], None if y is None else y[rows])
        if (loadings := loadings_of(last := split_pipeline(model)[1])) is None:
            raise TypeError(
                f"{type(last).__name__} has no loadings to resample. Use a linear method."
            )
        return loadings

    full, template = fit(clone(estimator), slice(None)), clone(estimator)
    # A refit must not choose another number.
    split_pipeline(template)[1].set_params(n_components=full.shape[1])
    # So that a feature in large units does not decide the matching alone.
    weights = reciprocal(np.linalg.norm(full, axis=1, keepdims=True)) ** 0.5

    def resample(_: int, rng: np.random.Generator) -> np.ndarray:
        found = fit(clone(template), rng.integers(X.shape[0], size=X.shape[0]))
        cosines = unit_rows((full * weights).T) @ unit_rows((found * weights).T).T
        matched = linear_sum_assignment(-np.abs(cosines))
        return found[:, matched[1]] * np.where(cosines[matched] < 0, -1, 1)

    samples = np.array(
        repeat("bootstrap_loadings", resample, range(n_resamples), n_jobs, random_state, verbose)
    )
    lower, upper = np.quantile(samples, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
    return Bunch(
        loadings=full,
        lower=lower,
        upper=upper,
        standard_error=samples.std(axis=0, ddof=1),
        samples=samples,
    )

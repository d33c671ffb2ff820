"""Choosing the number of components by cross-validation."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import KFold, StratifiedKFold, TimeSeriesSplit, check_cv
from sklearn.utils import Bunch

from ca_learn._base.parameters import RandomState, generator, integer
from ca_learn._base.pipelines import split_pipeline
from ca_learn._core.backend import Array
from ca_learn.latent.kalman_filter import KalmanFilter
from ca_learn.model_selection._criteria import Split, criterion_for
from ca_learn.model_selection._repeat import repeat, resampleable


def _splitter(cv: Any, estimator: Any, random_state: RandomState) -> Any:
    if not isinstance(cv, Integral):
        return check_cv(cv)
    if isinstance(estimator, KalmanFilter):
        return TimeSeriesSplit(cv)
    seed = int(generator(random_state).integers(2**31))
    return (StratifiedKFold if is_classifier(estimator) else KFold)(
        cv, shuffle=True, random_state=seed
    )


def _default_sizes(estimator: Any, X: Array, y: Array, n_train: int) -> range:
    d = X.shape[1]
    if is_classifier(estimator):
        most = min(d, len(np.unique(y)) - 1)
    elif estimator.__sklearn_tags__().target_tags.multi_output and y is not None:
        most = d if getattr(estimator, "method", None) == "regression" else min(d, y[0].size)
    elif hasattr(estimator, "min_uniqueness"):  # as many factors as are identified
        most = int(d + 0.5 - np.sqrt(2 * d + 0.25))
    else:
        most = d - 1
    return range(1, max(min(most, n_train - 2, 30), 1) + 1)


def select_n_components(
    estimator: Any,
    X: Array,
    y: Array = None,
    *,
    n_components: int | Iterable[int] | None = None,
    cv: Any = 5,
    n_jobs: int | None = None,
    random_state: RandomState = None,
    verbose: bool = False,
) -> Bunch:
    """Choose `n_components` by what the model predicts of rows that it has not seen.

    The criterion is the held-out likelihood, correlation, R^2 or accuracy where the method
    has one, and otherwise the error on held-out cells: plain reconstruction error would
    always pick the most. The choice is the smallest size within one standard error of the
    best. Nested models are fitted once per split.

    Parameters
    ----------
    estimator : estimator, or a pipeline that ends in one
    X : array-like of shape (n_samples, n_features)
    y : array-like, default=None
    n_components : int or iterable of int, default=None
        The sizes to try, or the largest. None tries up to 30.
    cv : int, splitter or iterable of splits, default=5
        A number means shuffled folds; for `KalmanFilter`, successive ones.
    n_jobs : int, default=None
    random_state : int, RandomState or Generator, default=None
    verbose : bool, default=False

    Returns
    -------
    result : Bunch
        The chosen `n_components`, the `candidates`, their mean `scores`, the `split_scores`
        of shape (n_splits, n_candidates), and the name of the `criterion`.

    Examples
    --------
    >>> import numpy as np
    >>> from ca_learn import PCA
    >>> from ca_learn.model_selection import select_n_components
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 4)) @ rng.normal(size=(4, 20)) + rng.normal(size=(300, 20))
    >>> select_n_components(PCA(), X, random_state=0).n_components
    4
    """
    X, y = resampleable(X), None if y is None else np.asarray(y)
    earlier, last = split_pipeline(estimator)
    if "n_components" not in last.get_params():
        raise TypeError(f"{type(last).__name__} has no n_components to choose. Use GridSearchCV.")
    name, criterion = criterion_for(last, X, y)
    splits = list(_splitter(cv, last, random_state).split(X, y))
    if n_components is None:
        width = X if earlier is None else clone(earlier).fit_transform(X, y)
        n_components = _default_sizes(last, width, y, min(len(train) for train, _ in splits))
    candidates = list(
        n_components if isinstance(n_components, Iterable) else range(1, n_components + 1)
    )
    for k in candidates or [0]:
        integer(1).check("n_components", k, "select_n_components")
    sizes = np.unique(candidates)

    def of_split(rows: tuple[Array, Array], rng: np.random.Generator) -> Any:
        parts = [(X[part], None if y is None else y[part]) for part in rows]
        if earlier is not None:
            fitted = clone(earlier).fit(*parts[0])
            parts = [(resampleable(fitted.transform(part)), target) for part, target in parts]
        return criterion(Split(last, parts[0], parts[1], rng), sizes)

    scores = np.array(
        repeat("select_n_components", of_split, splits, n_jobs, random_state, verbose)
    )
    # Differences from the best, split by split, leave out how hard each split is.
    shortfall = scores[:, [scores.mean(axis=0).argmax()]] - scores
    error = shortfall.std(axis=0) / np.sqrt(max(len(splits) - 1, 1)) + 1e-10 * np.abs(scores).max(
        axis=0
    )
    chosen = int(sizes[np.argmax(shortfall.mean(axis=0) <= error)])
    return Bunch(
        n_components=chosen,
        candidates=sizes,
        scores=scores.mean(axis=0),
        split_scores=scores,
        criterion=name,
    )

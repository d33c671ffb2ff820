"""Running many independent refits, each with a random stream of its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.parallel import Parallel, delayed

from ca_learn._base.parameters import COMMON_RULES, RandomState, generator
from ca_learn._base.progress import progress_bar
from ca_learn._base.validation import as_matrix
from ca_learn._core.backend import is_dask, on_device


def repeat(
    title: str,
    function: Callable[[Any, np.random.Generator], Any],
    items: Sequence[Any],
    n_jobs: int | None,
    random_state: RandomState,
    verbose: bool,
) -> list[Any]:
    COMMON_RULES["random_state"].check("random_state", random_state, title)
    seeds, results = generator(random_state).integers(2**63, size=len(items)), []
    jobs = (
        delayed(function)(item, np.random.default_rng(seed))
        for item, seed in zip(items, seeds, strict=True)
    )
    with progress_bar(title, verbose, len(items)) as show:
        for result in Parallel(n_jobs, return_as="generator")(jobs):
            results.append(result)
            show(len(results), f"{len(results)} of {len(items)}")
    return results


def resampleable(X: Any, allow_sparse: bool = True) -> Any:
    """X as an array whose rows can be picked."""
    if is_dask(X) or on_device(X) or (sparse.issparse(X) and not allow_sparse):
        raise TypeError(
            "Resampling needs X as a dense array or frame in memory. Convert a sample of it."
        )
    return as_matrix(X)

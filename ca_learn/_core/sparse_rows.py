"""Work on CSR arrays that SciPy lacks, or does slowly."""

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse


def as_csr(X: Any) -> sparse.csr_array:
    """In floats, sharing what it can. SciPy's own cast would sort each row."""
    X = sparse.csr_array(X)
    return X if X.dtype in (np.float32, np.float64) else with_values(X, X.data.astype(float))


def canonical_csr(X: Any) -> sparse.csr_array:
    """With each row's columns sorted, and none repeated."""
    if X.format == "csr" and X.has_canonical_format:
        X = as_csr(X)
        X.has_canonical_format = True  # or it would be checked again
        return X
    shared, X = X.format == "csr", as_csr(X)
    if shared:  # two transpositions sort it sooner, unless the columns outnumber the entries
        X = X.tocsc().tocsr() if X.nnz > X.shape[1] else X.copy()
    X.sum_duplicates()
    return X


def with_values(X: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    """Other values at X's positions, which are shared."""
    result = copy(X)  # SciPy's constructor would check them again
    result.data = values
    return result


def run_of_rows(X: sparse.csr_array, rows: slice) -> sparse.csr_array:
    """A view, where SciPy's slicing and its constructor would copy."""
    ends = X.indptr[rows.start : rows.stop + 1]
    run, stored = sparse.csr_array((len(ends) - 1, X.shape[1])), slice(ends[0], ends[-1])
    run.data, run.indices, run.indptr = X.data[stored], X.indices[stored], ends - ends[0]
    return run


def sums_by_label(
    X: sparse.csr_array, labels: np.ndarray, n_groups: int, weights: np.ndarray | None
) -> np.ndarray:
    """The weighted sum of each group's rows, dense and in float64."""
    lengths, d = np.diff(X.indptr), X.shape[1]
    values = X.data if weights is None else X.data * weights.repeat(lengths)
    places = (labels * np.intp(d)).repeat(lengths)
    places += X.indices
    return np.bincount(places, values, n_groups * d).astype(float, copy=False).reshape(n_groups, d)


def shift_distant_columns(
    X: sparse.csr_array, mean: np.ndarray, spare: float
) -> tuple[sparse.csr_array, np.ndarray]:
    """Y and `rest` such that X - mean = Y - rest.

    Subtracting `rest` after a product cancels digits only where the squared mean is over `spare`
    times the spread. Such a column is nearly full, so shifting it takes little more memory.
    """
    n, d = X.shape
    if not mean.any() or not (distant := _nearness(X, mean) > 1 - 1 / spare).any():
        return X, mean
    X = canonical_csr(X)
    shifts = (mean * distant).take(X.indices)
    if np.count_nonzero(shifts) == n * np.count_nonzero(distant):  # no zero has to be filled
        return with_values(X, np.subtract(X.data, shifts, out=shifts)), mean * ~distant
    distant &= np.bincount(X.indices, minlength=d) > n / 2
    ones = sparse.csr_array(np.ones((n, 1), X.dtype))
    shifted = X - ones @ sparse.csr_array(mean[None] * distant)
    shifted.sum_duplicates()
    return shifted, mean * ~distant


def _nearness(X: sparse.csr_array, mean: np.ndarray) -> np.ndarray:
    """For each column, 1 - (x / mean - 1)^2 averaged over some rows. A zero counts for 0."""
    rows = np.arange(0, X.shape[0], X.shape[0] // 32 + 1)
    starts, lengths = X.indptr[rows], X.indptr[rows + 1] - X.indptr[rows]
    stored = np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)
    columns = X.indices[stored]
    with np.errstate(all="ignore"):  # nothing is near a mean of zero
        shares = (1 - (X.data[stored] / mean[columns] - 1) ** 2) / len(rows)
    return np.bincount(columns, shares, X.shape[1])

"""Work on CSR arrays that SciPy lacks, or does slowly."""

from copy import copy

import numpy as np
from scipy import sparse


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

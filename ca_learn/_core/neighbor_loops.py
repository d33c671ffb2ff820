"""The compiled loops of the search for neighbours among the points themselves."""

import numpy as np

from ca_learn._core.compiled import compiled


@compiled
def _insert(squares: np.ndarray, indices: np.ndarray, i: int, square: float, index: int) -> float:
    """Put a candidate in row i's ascending list, dropping the last; return the new last."""
    at = squares.shape[1] - 1
    while at > 0 and squares[i, at - 1] > square:
        squares[i, at], indices[i, at] = squares[i, at - 1], indices[i, at - 1]
        at -= 1
    squares[i, at], indices[i, at] = square, index
    return squares[i, -1]


@compiled
def keep_nearest(
    products: np.ndarray,
    top: int,
    left: int,
    norms: np.ndarray,
    squares: np.ndarray,
    indices: np.ndarray,
) -> None:
    """Offer a tile of the Gram matrix to the lists of its rows and, off the diagonal, columns."""
    height, width = products.shape
    across, limits = norms[left:], np.empty(width, squares.dtype)
    for j in range(width):
        limits[j] = squares[left + j, -1] if top != left else -np.inf
    # Few entries are near enough for either list. They are flagged by a vectorised loop,
    # and the flags are read eight at a time.
    flags = np.zeros(width + -width % 8, np.uint8)
    words = flags.view(np.uint64)
    for i in range(height):
        row, own, limit = products[i], norms[top + i], squares[top + i, -1]
        for j in range(width):
            row[j] = own + across[j] - row[j] - row[j]
            flags[j] = (row[j] < limit) | (row[j] < limits[j])
        for word in range(len(words)):
            if words[word]:
                for j in range(8 * word, min(8 * word + 8, width)):
                    if flags[j]:
                        if row[j] < limit:
                            limit = _insert(squares, indices, top + i, row[j], left + j)
                        if row[j] < limits[j]:
                            limits[j] = _insert(squares, indices, left + j, row[j], top + i)


@compiled
def squares_to(queries: np.ndarray, points: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """From each query to each of its candidates, by plain differences."""
    squares = np.empty(candidates.shape)
    for i in range(len(queries)):
        for j in range(candidates.shape[1]):
            query, point, total = queries[i], points[candidates[i, j]], 0.0
            for f in range(len(query)):
                total += (query[f] - point[f]) ** 2
            squares[i, j] = total
    return squares
